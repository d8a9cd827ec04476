// tinyprof-run --files and --compiler-traces, seen through the Perfetto export.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "tests/exports/trace.h"

namespace tinyprof::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// The opens and renames inside the sandbox, with its path cut off.
std::vector<std::string> file_use(const Sandbox& box, const Trace& trace) {
  const std::string prefix = canonical(box.path()) / "";
  std::vector<std::string> lines;
  for (const Trace::Slice& slice : trace.slices) {
    const std::string path = slice.arguments.value(slice.name == "open" ? "path" : "from", "");
    if (!path.starts_with(prefix)) continue;
    lines.push_back(path.substr(prefix.size()));
    if (slice.name == "rename") lines.back() += " -> " + slice.arguments.value("to", "").substr(prefix.size());
  }
  return lines;
}

std::multiset<std::string> lines_of(const std::string& text) {
  std::multiset<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.insert(line);
  return lines;
}

// How many processes have a phase of this name.
size_t processes_with(const Trace& trace, const std::string& backend, const std::string& phase) {
  std::set<int> pids;
  for (const Trace::Slice& slice : trace.of("compiler")) {
    if (slice.name == phase && slice.arguments.at("backend") == backend) pids.emplace(slice.arguments.at("owner_pid"));
  }
  return pids.size();
}

class Files : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(WithAndWithoutTheHeap, Files, testing::Values("", "--preload"));

TEST_P(Files, RecordsEachWayToOpenAndRenameAndOnlySuccesses) {
  const Sandbox box;
  box.must(R"(cc -w -pthread "$FIXTURES/exports/opens.c" -o opens)");
  box.must(std::string("tinyprof-run --files -o rec ") + GetParam() + " -- ./opens");
  const Trace trace = export_trace(box, "rec");

  EXPECT_THAT(file_use(box, trace), ElementsAre("sub", "open", "sub/openat", "sub/creat", "fopen", "fopen", "sub",
                                                "syscall", "sub/openat2", "open -> renamed", "sub/openat -> renamed_at",
                                                "sub/creat -> sub/renamed_at2", "spawned", "forked"));
  std::map<std::string, Trace::Slice> by_name;
  for (const auto& slice : trace.of("process")) by_name[slice.name] = slice;
  for (const auto& slice : trace.of("file"))
    by_name[std::filesystem::path(slice.arguments.at("path")).filename()] = slice;
  EXPECT_EQ(by_name.at("open").arguments.at("flags"), O_WRONLY | O_CREAT);
  EXPECT_EQ(by_name.at("open").arguments.at("fd"), by_name.at("syscall").arguments.at("fd"));
  EXPECT_EQ(by_name.at("open").arguments.at("owner_pid"), by_name.at("opens").arguments.at("pid"));
  EXPECT_EQ(by_name.at("spawned").arguments.at("owner_pid"), by_name.at("true").arguments.at("pid"));
  EXPECT_EQ(by_name.at("forked").arguments.at("owner_pid"), by_name.at("fork:opens").arguments.at("pid"));
  EXPECT_LT(by_name.at("open").start, by_name.at("forked").start);
  EXPECT_LT(by_name.at("forked").start, by_name.at("opens").end);

  EXPECT_EQ(trace.attributes.at("tinyprof.file_events"), 1);
  EXPECT_EQ(trace.attributes.at("tinyprof.compiler_traces"), 0);
  EXPECT_EQ(trace.dumps.empty(), *GetParam() == '\0');
}

TEST(FileNames, StayTextAndAProgramThatBypassesLibcIsReported) {
  const Sandbox box;
  box.must(R"sh(tinyprof-run --files -o rec -- touch "$(printf '<img>;\n\033\377')")sh");
  EXPECT_THAT(file_use(box, export_trace(box, "rec")), ElementsAre("<img>;\n\x1b\xef\xbf\xbd"));

  box.write("go.c",
            R"(asm(".section .note.go.buildid, \"a\", @note; .balign 4; .long 4, 4, 4; .ascii \"Go\\0\\0abcd\"; .text");
    int main(void) {})");
  box.must("cc go.c -o go && tinyprof-run --files -o unseen -- ./go");
  EXPECT_THAT(export_trace(box, "unseen").attributes.value("tinyprof.reasons", ""),
              HasSubstr("opens and renames of go were not observed"));
}

// Temporary files have random names.
std::multiset<std::string> without_chance(const Sandbox& box, const std::string& file) {
  return lines_of(box.must(R"(sed -E 's/(\.tmp|-)[0-9a-f]{6,8}\b/\1*/g; s#(^/proc/|GMfifo)[0-9]+#\1*#' )" + file));
}

TEST(Build, HasEveryCompilerAndLinkerRunWithStracesOpensAndTheSameOutputs) {
  const Sandbox box;
  box.must(R"sh(
    export TMPDIR=$PWD/tmp LC_ALL=C
    mkdir tmp
    build() { cp -r "$FIXTURES/exports/project" work; (cd work; "$@" make -j2 2>&1 | sort >log); }
    build strace -ff -y -z -qq -e trace=%file,set_tid_address -o ../calls
    mv work plain
    build tinyprof-run --quiet --files --compiler-traces -o ../rec --
    diff -r plain work >&2
    rmdir tmp
    test ! -e rec/compiler-traces
    # The loader has opened its libraries by the time it calls set_tid_address.
    sed -snE '/^execve/,/^set_tid_address/d; s/^(open|creat).* = [0-9]+<(.*)>$/\2/p' calls.* >strace.txt
  )sh");
  const Trace trace = export_trace(box, "rec");

  std::string opens;
  for (const auto& open : trace.of("file")) opens += open.arguments.value("path", "") + "\n";
  box.write("ours.txt", opens);
  EXPECT_EQ(without_chance(box, "ours.txt"), without_chance(box, "strace.txt"));
  EXPECT_THAT(file_use(box, trace), Contains("work/words.h").Times(6));
  EXPECT_EQ(trace.of("rename").size(), lines_of(box.must("grep -h ^rename calls.*")).size());
  EXPECT_THAT(file_use(box, trace), Contains(testing::EndsWith(" -> work/greet")));

  const auto executed = [](const Trace::Slice& image) { return image.arguments.at("execed") == true; };
  EXPECT_EQ(std::ranges::count_if(trace.of("process"), executed), lines_of(box.must("grep -h ^execve calls.*")).size());
  EXPECT_EQ(processes_with(trace, "Clang", "ExecuteCompiler"), 6U);
  EXPECT_EQ(processes_with(trace, "LLD", "ExecuteLinker"), 2U);
  EXPECT_EQ(trace.attributes.at("tinyprof.compiler_traces"), 1);
  EXPECT_EQ(trace.attributes.at("tinyprof.untraced_compilers"), 0);

  std::map<int, uint64_t> starts;
  for (const auto& image : trace.of("process")) starts.emplace(image.arguments.at("pid"), image.start);
  for (const auto& phase : trace.of("compiler")) {
    EXPECT_GT(phase.start, starts.at(phase.arguments.at("owner_pid")));
    EXPECT_LT(phase.end, trace.of("process").at(0).end);
    EXPECT_THAT(phase.name, Not(testing::StartsWith("Total ")));
  }
}

TEST(CompilerTraces, ReadTheUsersOwnTraceAndLeaveOtherFilesAlone) {
  const Sandbox box;
  box.write("a.c", "int main(void) {}\n");
  box.write("b.c", "int broken(\n");
  box.write("script", R"sh(
    echo mine >a.json; echo mine >b.json; echo mine >a.out.time-trace
    ln -s "$(command -v clang)" cc
    ./cc -c a.c && ./cc -fuse-ld=lld a.o && ./cc -E a.c >/dev/null && ! ./cc -c b.c || exit
    clang -ftime-trace -c a.c -o own.o
  )sh");
  box.must("tinyprof-run --compiler-traces -o rec -- sh script");
  EXPECT_EQ(box.must("cat a.json b.json a.out.time-trace; ls -A | grep -c json"), "mine\nmine\nmine\n3\n");
  EXPECT_THAT(box.read("own.json"), HasSubstr("traceEvents"));

  const Trace trace = export_trace(box, "rec");
  EXPECT_EQ(processes_with(trace, "Clang", "ExecuteCompiler"), 4U);
  EXPECT_EQ(processes_with(trace, "LLD", "ExecuteLinker"), 1U);
  EXPECT_THAT(trace.of("file"), IsEmpty());
  EXPECT_EQ(trace.attributes.at("tinyprof.file_events"), 0);
}

TEST(CompilerTraces, AreNotAskedOfACompilerThatWouldWriteTheOptionIntoItsOutput) {
  const Sandbox box;
  box.write("a.c", "int main(void) {}\n");
  box.write("outer.rsp", "\xef\xbb\xbf@inner.rsp\r\n");
  box.write("inner.rsp", "-g\r\n  \"-grecord\"-command-line\r\n");
  box.must(R"(
    clang @outer.rsp -c a.c && mv a.o plain.o
    tinyprof-run --compiler-traces -o rec -- clang @outer.rsp -c a.c
    cmp a.o plain.o)");
  const Trace trace = export_trace(box, "rec");
  EXPECT_THAT(trace.of("compiler"), IsEmpty());
  EXPECT_EQ(trace.attributes.at("tinyprof.untraced_compilers"), 1);
  EXPECT_THAT(trace.of("process").at(0).arguments.value("detail", ""), HasSubstr("command line"));
}

}  // namespace
}  // namespace tinyprof::test
