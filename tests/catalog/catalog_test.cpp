#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Plans : public testing::Test, protected Sandbox {
 protected:
  Plans() { must("cp $FIXTURES/catalog/monorepo.toml tinyprof.toml"); }
  std::string plan(const std::string& flags, const std::string& variables = "") {
    return must("env -u TINY_PROFILE_ZIG " + variables + " tinyprof-run --dry-run --workload " + flags);
  }
  const std::string zig = "zig build -fno-incremental ";
  const std::string symbols = " -Dproduct-strip-binaries=false -Dtool-strip-binaries=false";
};

TEST_F(Plans, ArgumentsAreForwardedOnlyToAWorkloadThatTakesThem) {
  EXPECT_EQ(plan("choir.compiler -- --test-filter x"),
            zig + "choir-compiler-bench -Doptimize=fast" + symbols + " -- --test-filter x\n");
  const Outcome dropped = run("tinyprof-run --dry-run --workload gpalloc.allocator -- --test-filter x");
  EXPECT_THAT(dropped.out, EndsWith("gpalloc-bench -Doptimize=fast" + symbols + "\n"));
  EXPECT_THAT(dropped.err, HasSubstr("is not given --test-filter x"));
}

TEST_F(Plans, PackageOptionsGoOnlyToBuildsInThePackage) {
  EXPECT_EQ(plan("gpalloc.driver --mode safe"), "(cd lib/gpalloc && " + zig + "bench-driver -Doptimize=safe)\n");
  EXPECT_EQ(plan("tldr.linker"), zig + "tldr-bench -Doptimize=fast" + symbols + "\n");
  EXPECT_EQ(plan("tldr.linker --scope binary"),
            "(cd lib/tldr && " + zig + "bench-bin -Doptimize=fast -Dprofiling=true && zig-out/bin/tldr-bench)\n");
  EXPECT_EQ(plan("gpalloc.allocator --scope binary"),
            "(cd lib/gpalloc && " + zig + "bench-bin -Doptimize=fast && zig-out/bin/gpalloc-bench)\n");
  must("sed -i 's/^fast = .*/fast = []/' tinyprof.toml");
  EXPECT_EQ(plan("tldr.local"), "(cd lib/tldr && " + zig + "bench -Dprofiling=true)\n");
  EXPECT_EQ(plan("mprompt.smoke --scope binary"),
            "(cd lib/mprompt && " + zig + "bench-bin && zig-out/bin/mprompt-bench --workers 128)\n");
}

TEST_F(Plans, ABinaryIsBuiltFirstInItsOwnFolder) {
  EXPECT_EQ(
      plan("example.bench --scope binary --build-option=-Dcpu=x86_64_v3 -- --fast", "TINY_PROFILE_ZIG=/opt/zig/zig"),
      "(cd lib/example && /opt/zig/" + zig +
          "bench-bin -Doptimize=fast -Dcpu=x86_64_v3 && zig-out/bin/example-bench --count --fast)\n");
  EXPECT_EQ(plan("example.bench"), zig + "example-bench -Doptimize=fast" + symbols + "\n");
  EXPECT_EQ(plan("example.rooted --scope binary --mode small"),
            "(" + zig + "example-bench-bin -Doptimize=small" + symbols + " && zig-out/bin/example-bench)\n");
}

TEST_F(Plans, WithNoBinaryTheStepIsMeasuredWithANotice) {
  const Outcome outcome = run("tinyprof-run --dry-run --workload example.nobin --scope binary");
  EXPECT_THAT(outcome.out, EndsWith("example-bench -Doptimize=fast" + symbols + "\n"));
  EXPECT_THAT(outcome.err, HasSubstr("names no binary"));
}

TEST_F(Plans, MixedRunsTheBinaryOnlyOfAWorkloadThatNeedsIt) {
  EXPECT_EQ(plan("mprompt.smoke --scope mixed"), plan("mprompt.smoke --scope step"));
  EXPECT_THAT(plan("configured --scope mixed"), EndsWith(" && env FIXTURE_DIRECT=1 zig-out/bin/fixture)\n"));
  EXPECT_EQ(run("tinyprof-run --dry-run --workload configured --scope whole-step").status, 125);
}

TEST_F(Plans, ByDefaultZigGetsWhatItsReleasesAccept) {
  write("tinyprof.toml", "[workload.a]\nstep = 'run'\nargs = [5]");
  write("build.zig", "// b.option(bool, \"strip\", \"\")");
  EXPECT_EQ(plan("a"), zig + "run -Doptimize=ReleaseFast -- 5\n");
  EXPECT_EQ(plan("a --mode debug"), zig + "run -Doptimize=Debug -- 5\n");
  EXPECT_EQ(plan("a --mode safe"), zig + "run -Doptimize=ReleaseSafe -- 5\n");
  EXPECT_THAT(run("tinyprof-run --dry-run --workload a --mode small").err, HasSubstr("Zig drops symbols"));
  write("build.zig", "const strip = b.option(\n  bool,\n  \"strip\",\n  \"Drop symbols\");");
  EXPECT_EQ(plan("a --mode small"), zig + "run -Doptimize=ReleaseSmall -Dstrip=false -- 5\n");
}

TEST_F(Plans, TheListIsInTheOrderOfTheFileAndIsFoundFromBelow) {
  EXPECT_THAT(must("mkdir -p a/b; cd a/b; tinyprof-run --list"),
              AllOf(StartsWith("choir.compiler     A step that takes arguments\n"), EndsWith("\nconfigured\n")));
  EXPECT_THAT(must("cd a/b; tinyprof-run --dry-run --workload gpalloc.driver"),
              StartsWith("(cd ../../lib/gpalloc && "));
}

TEST_F(Plans, AByteOrderMarkAndCrlfChangeNothing) {
  must(R"(printf '\xef\xbb\xbf' >saved.toml; sed 's/$/\r/' tinyprof.toml >>saved.toml)");
  EXPECT_EQ(plan("example.bench --catalog saved.toml"), plan("example.bench"));
}

TEST(Catalog, AShellRunsThePrintedPlanAsTheRunnerDoes) {
  const Sandbox box;
  box.write("it's here/.keep", "");
  box.write("tinyprof.toml", R"toml(
    [workload.odd]
    cwd = "it's here"
    setup = ["echo made >file"]
    command = ["sh", "-c", 'cat file; printf "[%s]" "$A" "${GONE-unset}" "$BENCH_FILTER" "$@"', "sh"]
    args = ["a b", "$(touch bad)", "", "two\nlines", 7]
    env = { A = "x'y\"; z" }
    unset = ["GONE"]
    forwards_args = true)toml");
  const std::string flags = "--workload odd --bench-filter 'p q' -- '*' -x";
  const std::string expected = "made\n[x'y\"; z][unset][p q][a b][$(touch bad)][][two\nlines][7][*][-x]";
  EXPECT_EQ(box.must("export GONE=1; tinyprof-run --dry-run " + flags + " | dash"), expected);
  EXPECT_EQ(box.must("rm it*/file; GONE=1 tinyprof-run " + flags), expected);
  const json plan = json::parse(box.must("tinyprof-run --dry-run --format json " + flags));
  EXPECT_EQ(plan["cwd"], canonical(box.path() / "it's here").string());
  EXPECT_EQ(plan["env"]["A"], "x'y\"; z");
  EXPECT_EQ(plan["unset"], json{"GONE"});
  EXPECT_EQ(plan["argv"].back(), "-x");
}

TEST(Catalog, ALineOfTextGetsAShellOnlyIfItNeedsOne) {
  const Sandbox box;
  box.write("tinyprof.toml", R"(
    workload.plain.command = "echo  one --two=2"
    workload.piped = { command = "echo abc | tr a", forwards_args = true }
    workload.slow = { command = "sleep 60", timeout = "50ms" })");
  EXPECT_EQ(box.must("tinyprof-run --dry-run --workload plain"), "echo one --two=2\n");
  EXPECT_THAT(box.run("tinyprof-run --workload plain --mode debug").err, HasSubstr("has no build step"));
  EXPECT_EQ(box.must("tinyprof-run --workload piped -- X"), "Xbc\n");
  EXPECT_EQ(box.run("tinyprof-run --workload slow").status, 124);
}

TEST(Catalog, AMistakeGetsItsFileItsLineAndTheNearestName) {
  std::string deep = "\na";
  for (int i = 0; i < 200'000; ++i) deep += ".a";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[workload.a]\ncommand = ['x']\ntimout = '1s'",
       ":3: InvalidCatalog: a workload has no key 'timout'; the nearest is 'timeout'"},
      {"\n[workloads.a]", ":2: InvalidCatalog: a catalog has no key 'workloads'; the nearest is 'workload'"},
      {"[build]\nmode = 'fsat'", ":2: InvalidCatalog: there is no mode 'fsat'; the nearest is 'fast'"},
      {"[workload.a]\nstep = 's'\nbinary.pth = 'x'",
       ":3: InvalidCatalog: a binary has no key 'pth'; the nearest is 'path'"},
      {"[workload.x]\nstep = 's'\n[workload.parser]\nstep = 's'",
       ":3: UnknownWorkload: there is no workload 'parsre'; the nearest is 'parser'"},
      {"[workload.a]\ncommand = 'x'\ntimeout = 5", ":3: InvalidCatalog: timeout must be a time with its unit"},
      {"[workload.a]\ncommand = 'x'\nstep = 's'",
       ":1: InvalidCatalog: the workload 'a' needs either a command or a step"},
      {"[workload.a]\ncommand = 'x'\nenv.A = '1'\nunset = ['A']", ":4: InvalidCatalog: A is both set and unset"},
      {"[workload.a]\ncommand = 'x'\nenv = { 'A=B' = '1' }", ":3: InvalidCatalog: 'A=B' is not the name of a variable"},
      {"[workload.a.b]\ncommand = 'x'", R"(:1: InvalidCatalog: a name with a dot needs quotes: [workload."a.b"])"},
      {"[[workload]]\nname = 'a'", ":1: InvalidCatalog: workload must be written as [workload.NAME]"},
      {"[workload.parsre]\nstep = 's'", ":1: InvalidCatalog: the project's files do not tell its builder"},
      {"\n\n[workload.a", ":3: InvalidCatalog: "},
      {deep + " = 1", ":2: InvalidCatalog: a key has more than 32 parts"},
  };
  const Sandbox box;
  for (const auto& [text, message] : cases) {
    box.write("tinyprof.toml", text);
    const Outcome outcome = box.run("tinyprof-run --workload parsre");
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr("tinyprof.toml" + message));
  }
  EXPECT_EQ(box.must("ls"), "tinyprof.toml\n");
}

TEST(Catalog, ThisRepositoryNamesItsBenchmarks) {
  const Sandbox box;
  EXPECT_EQ(box.must("cd $SOURCE; tinyprof-run --list | cut -d' ' -f1 | sed -n 1,5p"),
            "sqlite\npython\njq\nclang\nchurn\n");
  EXPECT_EQ(box.must("cd $SOURCE; tinyprof-run --dry-run --workload python"),
            "(cd bench/workloads && env PYTHONHASHSEED=0 PYTHONMALLOC=malloc /usr/bin/python3 parse.py)\n");
}

class Artifacts : public testing::Test, protected Sandbox {
 protected:
  Artifacts() {
    write("tinyprof.toml", R"(
      [workload.show]
      command = "env | grep -E '^(BENCH_|TINY_PROFILE_|HOME=|KEPT=|STALE=)' | sed \"s|$PWD/||\" | LC_ALL=C sort"
      env = { HOME = "/fixture" }
      unset = ["STALE"]
      [workload.add]
      command = 'echo line >>"$BENCH_JSONL"')");
  }
};

TEST_F(Artifacts, WhatWasNotAskedForIsRemoved) {
  EXPECT_EQ(must("env -i PATH=\"$PATH\" HOME=/parent KEPT=yes STALE=1 BENCH_COZ_EXPERIMENTS=1 BENCH_MIN_TIME_NS=3 "
                 "BENCH_FILTER=x BENCH_TRACY_JSONL=x BENCH_TRACY_SUMMARY_JSONL=x TINY_PROFILE_ALLOCATIONS_PATH=x "
                 "tinyprof-run -o r --workload show"),
            "BENCH_COZ_ANALYSIS_JSON=r/bench.coz.analysis.json\nBENCH_COZ_JSONL=r/bench.coz.jsonl\n"
            "BENCH_JSONL=r/bench.jsonl\nHOME=/fixture\nKEPT=yes\n");
}

TEST_F(Artifacts, WhatWasAskedForIsSet) {
  EXPECT_EQ(
      must("env -i PATH=\"$PATH\" tinyprof-run -o r --workload show --causal --tracy --trace-allocations "
           "--bench-min-time 30s --bench-filter 'small alloc' --unset HOME"),
      "BENCH_COZ_ANALYSIS_JSON=r/bench.coz.analysis.json\nBENCH_COZ_EXPERIMENTS=1\n"
      "BENCH_COZ_JSONL=r/bench.coz.jsonl\nBENCH_FILTER=small alloc\nBENCH_JSONL=r/bench.jsonl\n"
      "BENCH_MIN_TIME_NS=30000000000\nBENCH_TRACY_JSONL=r/bench.tracy.jsonl\n"
      "BENCH_TRACY_SUMMARY_JSONL=r/bench.tracy.summary.jsonl\nTINY_PROFILE_ALLOCATIONS_PATH=r/allocations.jsonl\n");
}

TEST_F(Artifacts, FilesAreResetBeforeARun) {
  must("tinyprof-run -o r --workload add; echo old >r/bench.tracy.jsonl; tinyprof-run -o r --force --workload add");
  EXPECT_EQ(read("r/bench.jsonl"), "line\n");
  EXPECT_EQ(read("r/bench.tracy.jsonl"), "");
}

TEST_F(Artifacts, AProgramsOwnLedgerStandsBesideTheAgents) {
  must(R"(cc $FIXTURES/catalog/cmake_project/blocks.c -DNDEBUG -o blocks
          tinyprof-run --preload -o own.jsonl -- ./blocks 3
          tinyprof-run --preload --trace-allocations -o r -- sh -c 'cat own.jsonl >>$TINY_PROFILE_ALLOCATIONS_PATH; exec ./blocks 50'
          cmp own.jsonl r/allocations.jsonl)");
  EXPECT_EQ(json_lines(must("tinyprof-analyze r/allocations.jsonl --format jsonl"))[0]["leaked_bytes"], 3000);
  EXPECT_EQ(json::parse(read("r/run.json"))["processes"].back()["leaked_bytes"], 50'000);
}

TEST(CMakeProject, IsBuiltUnmeasuredWithSymbolsAndThenMeasured) {
  const Sandbox box;
  box.must("cp -r $FIXTURES/catalog/cmake_project/. .; tinyprof-run --preload -o r --workload blocks -- 40");
  const json receipt = json::parse(box.read("r/run.json"));
  EXPECT_EQ(receipt["argv"], (json{"build/tinyprof-fast/blocks", "40"}));
  ASSERT_EQ(receipt["processes"].size(), 1);
  EXPECT_EQ(receipt["processes"][0]["leaked_bytes"], 40'000);
  EXPECT_THAT(box.must("tinyprof-analyze r"), HasSubstr("blocks.c:11"));

  box.must("tinyprof-run -o step --workload blocks --scope step");
  EXPECT_EQ(json::parse(box.read("step/run.json"))["argv"],
            (json{"cmake", "--build", "build/tinyprof-fast", "--target", "blocks"}));
  EXPECT_EQ(box.run("tinyprof-run --workload blocks --mode safe").status, 3);
}

TEST(CMakeProject, AFailedSetUpStopsTheRunAndKeepsItsOutput) {
  const Sandbox box;
  const Outcome outcome = box.run(
      "cp -r $FIXTURES/catalog/cmake_project/. .; tinyprof-run -o r --workload blocks --build-option=-DBROKEN=ON");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("r/setup.txt"));
  EXPECT_THAT(box.read("r/setup.txt"), HasSubstr("asked to be broken"));
  EXPECT_TRUE(json::parse(box.read("r/run.json"))["pid"].is_null());
  // The option must not stay in the cache of the next build.
  EXPECT_THAT(box.must("tinyprof-run --dry-run --workload blocks"),
              Not(HasSubstr(box.must("printf %s build/tinyprof-*"))));
}

}  // namespace
}  // namespace tinyprof::test
