// Records the system's Python, as an executable and embedded.
#include "tests/attach/session.h"
#include "tests/support/analyzing.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Python : public Analyzing {
 protected:
  // Records job.py as `r`. The script ends with its objects alive.
  void record_job(const std::string& script, const std::string& flags = "") const {
    box.write("job.py", script + "\nimport os; os._exit(0)\n");
    box.must("tinyprof-run --preload --force -o r " + flags + " -- /usr/bin/python3 job.py >out");
  }

  [[nodiscard]] json first_site(const std::string& flags = "--by leaked") const {
    return rows("top r " + flags, "top_site").at(0);
  }

  // With its list comprehensions, which were functions of their own before Python 3.12.
  [[nodiscard]] uint64_t cost_of(const std::string& function, const std::string& flags = "--by leaked") const {
    uint64_t sum = 0;
    for (const auto& [name, value] : values("top r --top 1000 " + flags))
      sum += name == function || name == function + ".<locals>.<listcomp>" ? value : 0;
    return sum;
  }

  [[nodiscard]] std::string folded(const std::string& cost) const {
    return box.must("tinyprof-analyze export r --to folded -o - --cost " + cost);
  }
};

TEST_F(Python, TheSiteIsTheUsersLineAndNamesThePackageThatItCalled) {
  record_job(R"(import numpy
def features(values):
    return numpy.outer(values, values).sum()
features(numpy.arange(2000.0)))");
  const json site = first_site("--by peak");
  EXPECT_EQ(site["function"], "features");
  EXPECT_EQ(site["file"], (box.path() / "job.py").string());
  EXPECT_EQ(site["line"], 3);
  EXPECT_EQ(site["via"], "numpy.outer");
  EXPECT_NEAR(site["value"], 2000 * 2000 * 8, 200'000);
  EXPECT_THAT(analyze("r").out, ContainsRegex("features +job.py:3"));
  EXPECT_THAT(folded("peak"), ContainsRegex(";<module>;features;[^ ]*outer;_multiarray_umath"));
  EXPECT_THAT(folded("calls"), Not(HasSubstr("_PyEval_EvalFrameDefault")));
  EXPECT_THAT(box.must("tinyprof-analyze export r --to pprof -o - | gunzip | strings"),
              AllOf(HasSubstr("features"), HasSubstr("/job.py")));
  box.must("tinyprof-analyze export r --to jsonl -o ledger.jsonl");
  EXPECT_EQ(rows("top ledger.jsonl --by peak", "top_site").at(0), site);
}

TEST_F(Python, NativeFramesLieBetweenItsOwnAndTheUsersCIsASite) {
  box.write("own.c", R"(#include <stdlib.h>
void* volatile sink;
void lose(void) { sink = malloc(5000000); sink = malloc(4000000); sink = 0; }
void call_back(void (*function)(void)) { function(); sink = 0; })");
  box.must("cc -g -shared -fPIC own.c -o own.so");
  record_job(R"(import ctypes
own = ctypes.CDLL("./own.so")
def inner(): own.lose()
def outer(): own.call_back(ctypes.CFUNCTYPE(None)(inner))
outer())");
  EXPECT_THAT(folded("leaked"),
              ContainsRegex(";<module>;outer;_ctypes[^ ]*;call_back;[^ ]*;inner;_ctypes[^ ]*;lose 5000000"
                            "|;inner;_ctypes[^ ]*;lose 9000000"));
  EXPECT_EQ(cost_of("lose"), 9'000'000);
  EXPECT_EQ(rows("top r --by leaked", "top_caller").at(0)["function"], "inner");
}

TEST_F(Python, EachByteCountsOnceWhicheverAllocatorServesIt) {
  for (const std::string allocator : {"", "malloc", "pymalloc_debug", "malloc_debug"}) {
    SCOPED_TRACE(allocator);
    const json expected =
        json::parse(box.must("PYTHONMALLOC=" + allocator +
                             " tinyprof-run --preload --force -o r -- /usr/bin/python3 $FIXTURES/python/sizes.py"));
    // malloc is also asked for the debugging hooks' 24 bytes, twice. The rest is for objects on Python's free lists.
    const double slack = allocator.ends_with("debug") ? 48 * 400 : 0;
    EXPECT_NEAR(cost_of("make_objects"), expected["objects"].get<double>() + slack / 2, slack / 2 + 200);
    EXPECT_NEAR(cost_of("resize_blocks"), expected["resized"].get<double>() + slack, slack + 1000);
    EXPECT_EQ(overview("r")["integrity"], "complete");
  }
}

const char* const many_small_objects = R"(
def keep(count):
    return [b"x" * size for size in [63] * count]
kept = keep(400_000))";  // Each of 96 bytes, and 8 in the list.

TEST_F(Python, SmallObjectsAreTheHeapThatIsResidentAndNoneIsLost) {
  record_job(many_small_objects);
  EXPECT_EQ(cost_of("keep", "--by leaked --block-size 96..96"), 400'000 * 96);
  EXPECT_EQ(cost_of("keep", "--by resident --at exit --block-size 96..96"), 400'000 * 96);
  EXPECT_EQ(overview("r")["lost_bytes"], 0);
  // pymalloc puts no header before a block, as glibc does.
  for (const json& part : rows("resident r --at exit", "resident_part")) {
    if (part["part"] == "heap_overhead") EXPECT_LT(part["bytes"], 400'000);
  }
}

TEST_F(Python, SmallObjectsAreSampled) {
  box.write("job.py", many_small_objects + std::string("\nkept = None; kept = keep(400_000); import os; os._exit(0)"));
  box.must("TINYPROF_SAMPLE_SEED=1 tinyprof-run --preload --sample 8K -o r -- /usr/bin/python3 job.py");
  EXPECT_NEAR(cost_of("keep", "--by leaked --block-size 96..96"), 400'000 * 96,
              4e6);  // 7 deviations.
}

TEST_F(Python, ABlockThatCCodeLosesIsALeakAtItsLine) {
  record_job(R"(import ctypes
libc = ctypes.CDLL(None)
for _ in range(100):
    libc.strdup(b"x" * 999))");
  const json leak = rows("leaks r", "leak_site").at(0);
  EXPECT_EQ(leak["line"], 4);
  EXPECT_GE(leak["direct_bytes"], 90'000);
  EXPECT_LE(overview("r")["lost_bytes"], 100'000);
}

TEST_F(Python, AForkedChildHasItsFrames) {
  record_job(R"(import os
def keep(size): return bytes(size)
kept = keep(1_000_000)
if os.fork() == 0:
    kept = keep(2_000_000)
else:
    os.wait())");
  EXPECT_NEAR(cost_of("keep"), 3'000'000, 1000);
}

TEST_F(Python, NamesOfAnyCharactersStayText) {
  record_job(R"py(class Name(str): pass
exec(compile("def größe(): return bytes(3_000_000)\nkept = größe()", "数据\x1b[2J\U0001F600\udcff.py", "exec"))
def other(): return bytes(2_000_000)
other.__code__ = other.__code__.replace(co_qualname=Name("renamed"), co_linetable=b"")
more = other())py");
  EXPECT_EQ(first_site()["function"], "größe");
  EXPECT_EQ(first_site()["file"], "数据\x1b[2J\U0001F600\uFFFD.py");
  EXPECT_THAT(analyze("top r --by leaked").out, AllOf(HasSubstr("数据\\x1b[2J"), HasSubstr("renamed")));
}

TEST_F(Python, AVeryDeepStackKeepsItsInnermostFramesAndSaysSo) {
  record_job(R"(import sys
sys.setrecursionlimit(5000)
def descend(depth): return descend(depth - 1) if depth else bytes(5_000_000)
kept = descend(2000))");
  EXPECT_EQ(first_site()["function"], "descend");
  EXPECT_THAT(box.must("tinyprof-analyze export r --to jsonl -o - | grep -c '\"truncated\":true'"), Not("0\n"));
}

TEST_F(Python, ALineFarIntoALargeModuleIsFound) {
  std::string script = "a = 1\n";
  for (int line = 2; line < 20'000; ++line) script += "a = (a + 1) % 7\n";  // A table of several messages.
  record_job(script + "kept = bytes(50_000_000)");
  EXPECT_EQ(first_site("--block-size 50000000..")["line"], 20'000);
}

TEST_F(Python, ThreadsThatAllocateWhileItFinalizesComeToNoHarm) {
  box.write("spin.c", "#include <stdlib.h>\nvoid spin(int* started) { for (*started = 1;;) free(malloc(40)); }");
  box.write("job.py", R"(import ctypes, threading
def run(depth, started): run(depth - 1, started) if depth else ctypes.CDLL("./spin.so").spin(ctypes.byref(started))
for started in ctypes.c_int(), ctypes.c_int():
    threading.Thread(target=run, args=(400, started), daemon=True).start()
    while not started.value: pass)");
  box.must(R"(cc -g -shared -fPIC -fno-builtin spin.c -o spin.so
              for turn in 1 2 3; do tinyprof-run --preload --force -o r -- /usr/bin/python3 job.py; done)");
  EXPECT_THAT(folded("calls"), ContainsRegex(";run;run;_ctypes[^ ]*;spin "));
}

TEST_F(Python, IsFoundHoweverItIsEmbedded) {
  // Each life of the interpreter makes 10,000 small objects. Debian 13's archive lacks the code of sha2.
  box.write("steps", R"sh(build() { cc -g $FIXTURES/python/embed.c $(/usr/bin/python3-config --includes) "$@"; }
      linked() { build -o p $(/usr/bin/python3-config --embed --libs) "$@"; }
      opened() { linked -shared -fPIC; mv p plugin.so; build -o p -DHOST; }
      archive() { build -o p -no-pie $(/usr/bin/python3-config --configdir)/libpython3.*[0-9].a -lm -lz -lexpat \
        -Wl,--warn-unresolved-symbols; }
      $1
      tinyprof-run --preload --force -o r -- ./p \
        $'def first(size): [0 for _ in [0] * 10000 if b"x" * size]\nfirst(67)' \
        $'def second(size): [0 for _ in [0] * 10000 if not b"x" * size]\nsecond(67)')sh");
  for (const std::string way : {"linked", "opened", "archive"}) {
    SCOPED_TRACE(way);
    box.must("bash -e steps " + way);
    for (const std::string function : {"first", "second"})
      EXPECT_EQ(cost_of(function, "--by calls --block-size 100..100"), 10'000);
    EXPECT_EQ(overview("r")["integrity"], "complete");
  }
  box.must("strip p");
  record_as("r", "./p pass");
  EXPECT_THAT(analyze("r").out, HasSubstr("p runs a Python whose symbols were stripped"));
}

TEST_F(Python, AVersionOrABuildThatIsNotKnownIsDeclaredAndLeftAlone) {
  for (const auto& [version, cause] : std::vector<std::pair<std::string, std::string>>{
           {"0x036300f0", "Python 3.99, which tinyprof does not know"},
           {"0x030e00b1", "an alpha or beta of Python 3.14,"},
           {"0x030d00f0", "a build of Python 3.13 that tinyprof does not know"}}) {
    box.must("cc -rdynamic -fno-builtin $FIXTURES/python/other_python.c -o p -DVERSION=" + version +
             "; tinyprof-run --preload --force -o r -- ./p");
    EXPECT_THAT(analyze("r").out, HasSubstr(cause));
    EXPECT_EQ(overview("r")["integrity"], "incomplete");
    EXPECT_EQ(overview("r")["calls"], 1);
  }
}

class AttachedPython : public AttachSession {
 protected:
  static constexpr char start[] = "start /usr/bin/python3 $FIXTURES/python/server.py\n";
  std::string rows_left() { return folded("leaked", "--block-size 100..100"); }
};

TEST_F(AttachedPython, EachVisitHasFramesAndSmallObjectsAndLeavesTheAllocatorAsItWas) {
  must(start + std::string(R"sh(for visit in 1 2; do attach; tell 'keep_rows()'; detach; done
                                tell 'assert allocator_name() == "pymalloc"'; finish)sh"));
  EXPECT_THAT(rows_left(),
              ContainsRegex(";<module>;<module>;keep_rows;(keep_rows.<locals>.<listcomp>;)?[^ ]* 1000000\n"));
}

TEST_F(AttachedPython, TracemallocMayStopOrStartMeanwhile) {
  must(start + std::string(R"sh(tell 'tracemalloc.start()'; attach
                                tell 'keep_rows()' 'tracemalloc.stop()' 'kept.clear()' 'keep_rows()' 'tracemalloc.start()'; detach
                                tell 'tracemalloc.stop()'
                                tell 'assert allocator_name() == "pymalloc"'; finish)sh"));
  EXPECT_THAT(rows_left(), testing::MatchesRegex("[^\n]*keep_rows[^\n]* 1000000\n"));
}

}  // namespace
}  // namespace tinyprof::test
