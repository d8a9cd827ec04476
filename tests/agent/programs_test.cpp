// Real programs, other allocators, and programs that the agent cannot enter.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

struct Program {
  const char* name;
  const char* setup;
  const char* command;
  const char* detail;  // What it is depends on the suite.
};
const auto program_name = [](const auto& program) { return program.param.name; };

// Gives the runner's messages.
std::string expect_same_as_native(const Sandbox& sandbox, const Program& program) {
  sandbox.must(program.setup);
  const Outcome native = sandbox.run(program.command);
  const Outcome recorded = sandbox.run(std::string("tinyprof-run --preload --timeout 300s -o r -- ") + program.command);
  EXPECT_EQ(recorded.status, native.status) << recorded.err;
  EXPECT_EQ(recorded.out, native.out);
  EXPECT_NE(native.out, "") << native.err;
  EXPECT_THAT(recorded.err, testing::StartsWith(native.err));
  return recorded.err;
}

class RealProgram : public testing::TestWithParam<Program> {};

TEST_P(RealProgram, RunsAsItDoesNativelyWithACompleteRecording) {
  const Sandbox sandbox;
  expect_same_as_native(sandbox, GetParam());
  const Recording recording(sandbox, "r");
  const nlohmann::json overview = recording.overview();
  EXPECT_EQ(overview["integrity"], "complete") << overview["reasons"];
  EXPECT_GT(overview["calls"], 1000);
  EXPECT_GE(overview["processes"], std::stoi(GetParam().detail));
}

// `detail` is the least number of images.
INSTANTIATE_TEST_SUITE_P(
    , RealProgram,
    testing::Values(
        Program{"make",
                R"(for n in 1 2 3 4; do echo "int f$n() { return $n; }" >$n.cpp; done
                   echo 'int f4(); int main() { return f4(); }' >0.cpp
                   printf 'run: 0.o 1.o 2.o 3.o 4.o\n\tg++ $^ -o a\n\t./a || echo status $$?\n' >Makefile)",
                "make -s -B -j4", "20"},
        Program{"python", "",
                "env PYTHONMALLOC=malloc /usr/bin/python3 -c 'import multiprocessing as m, math\n"
                "for how in \"fork\", \"spawn\", \"forkserver\":\n"
                "  with m.get_context(how).Pool(2) as pool: print(sum(pool.map(math.isqrt, range(999))))'",
                "8"},
        Program{"node", "",
                "node -e 'let n = 0; for (let i = 0; i < 1e5; i++) n += Buffer.alloc(i % 999).length; console.log(n)'",
                "1"},
        Program{"java",
                R"(echo 'class A { public static void main(String[] a) { System.out.println(
                   java.util.stream.IntStream.range(0, 99999).parallel().mapToObj(i -> "n" + i).distinct().count()); } }' >A.java)",
                "java A.java", "1"},
        Program{"through_the_loader", "", "/lib64/ld-linux-x86-64.so.2 /usr/bin/jq -n '[range(99)] | add'", "1"},
        Program{"rust", "rustc -O $FIXTURES/recording/words.rs", "./words", "1"},
        Program{"git",
                R"(git init -q g; cd g; for n in 1 2 3 4 5; do seq $n 9999 >f; git add f
                   git -c user.name=n -c user.email=n@example.org commit -qm $n; done)",
                "sh -c 'git -C g gc --aggressive -q && git -C g rev-list --count HEAD'", "5"},
        Program{"redis",
                R"(cat >serve <<'END'
                   redis-server --port 0 --unixsocket s --save '' >/dev/null & ask() { redis-cli -s s "$@"; }
                   until ask ping >/dev/null 2>&1; do sleep 0.05; done
                   redis-benchmark -s s -n 5000 -t lpush,incr -q >/dev/null & load=$!
                   ask bgsave; wait $load; ask llen mylist
                   until ask info | grep -q rdb_bgsave_in_progress:0; do sleep 0.05; done
                   ask shutdown nosave; wait; rm dump.rdb
END)",
                "sh serve", "5"}),
    program_name);

class OtherAllocator : public testing::TestWithParam<const char*> {};

TEST_P(OtherAllocator, IsKeptAndRecordedWhetherLinkedOrPreloaded) {
  const Sandbox sandbox;
  const std::string library = GetParam();
  sandbox.must(
      "c++ -O1 -g $FIXTURES/recording/known_heap.cpp -c -o k.o; c++ k.o -o plain\n"
      "c++ k.o -o linked -Wl,--no-as-needed -l:" +
      library);
  for (const std::string& command : {std::string(" -- ./linked"), " --env LD_PRELOAD=" + library + " -- ./plain"}) {
    sandbox.must("tinyprof-run --preload --force -o r" + command);
    Recording recording(sandbox, "r");
    EXPECT_EQ(recording.under("main", "calls"), 1001) << command;
    EXPECT_EQ(recording.under("main", "leaked"), 8000);
    EXPECT_EQ(recording.under("main", "mappings"), 0);  // The allocator's own are children.
    EXPECT_EQ(recording.overview()["integrity"], "complete");
    EXPECT_THAT(sandbox.must("tinyprof-analyze export r --to jsonl -o - | jq -r '.note.allocator // empty'"),
                testing::HasSubstr(library));
  }
}

INSTANTIATE_TEST_SUITE_P(, OtherAllocator,
                         testing::Values("libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"),
                         [](const auto& library) { return std::string(library.param + 3, 8); });

class Unobservable : public testing::TestWithParam<Program> {};

TEST_P(Unobservable, RunsUnharmedAndTheRunnerAndTheReportNameTheCause) {
  const Sandbox sandbox;
  sandbox.write("p.c",
                "#include <stdio.h>\n#include <stdlib.h>\nint main() { puts(malloc(9) ? \"hi\" : \"\"); return 4; }");
  EXPECT_THAT(expect_same_as_native(sandbox, GetParam()), testing::HasSubstr(GetParam().detail));
  const nlohmann::json overview = Recording(sandbox, "r").overview();
  EXPECT_EQ(overview["integrity"], "incomplete");
  EXPECT_THAT(overview["reasons"].dump(), testing::HasSubstr(GetParam().detail));
}

// `detail` is the cause.
INSTANTIATE_TEST_SUITE_P(, Unobservable,
                         testing::Values(Program{"static", "cc p.c -static -o p", "./p", "statically linked"},
                                         Program{"static_child", "cc p.c -static-pie -o p", "sh -c './p; ./p'",
                                                 "statically linked"},
                                         Program{"bits32", "cc p.c -m32 -o p", "./p", "32-bit"},
                                         Program{"bits32_child", "cc p.c -m32 -o p", "env ./p", "32-bit"},
                                         Program{"musl", "musl-gcc p.c -o p", "./p", "musl"},
                                         Program{"asan", "cc p.c -fsanitize=address -o p",
                                                 "env ASAN_OPTIONS=detect_leaks=0 ./p", "sanitizer"},
                                         Program{"clang_asan", "clang p.c -fsanitize=address -o p",
                                                 "env ASAN_OPTIONS=detect_leaks=0 ./p", "sanitizer"},
                                         Program{"setgid", "", "chage --help", "setgid"}),
                         program_name);

}  // namespace
}  // namespace tinyprof::test
