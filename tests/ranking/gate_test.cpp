// `check` passes only what it measured, and passes every rerun.
#include <fmt/core.h>

#include <csignal>

#include "tests/support/analyzing.h"

namespace tinyprof {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

class Gate : public test::Analyzing {
 protected:
  void expect_pass(const std::string& arguments) const {
    const test::Outcome outcome = analyze("check " + arguments);
    EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.out << outcome.err;
  }

  void expect_failure(const std::string& arguments, const std::string& regex) const {
    const test::Outcome outcome = analyze("check " + arguments);
    EXPECT_EQ(outcome.status, 1) << arguments << "\n" << outcome.err;
    EXPECT_THAT(outcome.out, ContainsRegex(regex));
  }

  void expect_reruns_to_pass(const std::string& command, int reruns) const {
    record_as("first", command);
    for (int rerun = 0; rerun < reruns; ++rerun) {
      record_as("again", command);
      expect_pass("again --baseline first");
    }
  }
};

TEST_F(Gate, FailsACommandThatDiedTimedOutOrExitedOtherwise) {
  build("ends");
  record_as("good", "./ends 0 8");
  record_as("died", "./ends abort 1");
  record_as("late", "./ends hang 1", "--preload --timeout 500ms");
  record_as("three", "./ends 3 8");
  record_as("shell", "./ends 134 8");

  expect_failure("died --baseline good", "FAIL  the command died of SIGABRT");
  expect_failure("good --baseline died --tolerance 900%", "FAIL  in the baseline, the command died");
  expect_failure("died --baseline died", "FAIL  the command died of SIGABRT");
  expect_failure("late --max-peak 1GiB", "FAIL  the command timed out");
  expect_failure("late --max-peak 1GiB --allow-exit 0", "FAIL  the command timed out");
  expect_failure("three --max-peak 1GiB", "FAIL  the command exited with status 3");
  expect_failure("three --baseline good", "status 3, and the baseline's with 0");
  expect_failure("good --baseline three", "status 0, and the baseline's with 3");
  expect_pass("three --baseline three");
  expect_pass("three --baseline good --allow-exit 3");
  expect_pass("died --baseline good --allow-exit 134");
  expect_pass("died --max-peak 1GiB --allow-exit SIGABRT");
  expect_pass("late --max-peak 1GiB --allow-exit timeout");
  expect_refusal("check died --max-peak 1GiB --allow-exit sometimes", "--allow-exit takes");
  EXPECT_EQ(overview("died")["signal"], SIGABRT);
  EXPECT_EQ(overview("shell")["signal"], nullptr);
}

TEST_F(Gate, EveryReportBeginsWithTheSignalOrTheTimeout) {
  build("ends");
  record_as("died", "./ends abort 8");
  record_as("late", "./ends hang 8", "--preload --timeout 500ms");
  for (const auto& [name, words] : {std::pair("died", "SIGABRT"), std::pair("late", "timed out")}) {
    for (const char* report : {"overview {0}", "top {0}", "processes {0}", "validate {0}", "diff {0} {0}",
                               "check {0} --max-peak 1GiB", "roots {0} --format tree"}) {
      const std::string out = analyze(fmt::format(fmt::runtime(report), name)).out;
      EXPECT_THAT(out.substr(0, out.find('\n')), HasSubstr(words)) << report;
    }
    for (const char* report :
         {"roots {}", "allocations {}", "operations {}", "operation {} 1", "export {} --to folded -o -"}) {
      const test::Outcome outcome = analyze(fmt::format(fmt::runtime(report), name));
      EXPECT_THAT(outcome.err, HasSubstr(words)) << report;
      EXPECT_THAT(outcome.out, testing::Not(HasSubstr(words))) << report;
    }
  }
  EXPECT_THAT(analyze("resident late").out, testing::StartsWith("timeout: "));
}

TEST_F(Gate, FailsADeathThatNobodySawTheSignalOf) {
  build("ends");
  box.must(R"(TINY_PROFILE_ALLOCATIONS_PATH=alone LD_PRELOAD="$BUILD/lib/tinyprof/libtinyprof.so" ./ends kill 1 || true
              timeout 60 sh -c 'until grep -q exited alone/run.json; do sleep 0.1; done')");
  expect_failure("alone --max-peak 1GiB", "FAIL  the command ended without exiting");
  expect_pass("alone --max-peak 1GiB --allow-exit killed");
}

TEST_F(Gate, ComparesPeakRssAndNamesTheMapping) {
  build("mapper");
  record_as("small", "./mapper 1");
  record_as("large", "./mapper 65");
  expect_failure("large --baseline small", "FAIL  peak RSS is 6[5-8].*\n +\\+64.0 MiB  map_table  mapper.c:10");
  expect_failure("large --max-rss 60MiB", "FAIL  peak RSS is 6[5-8].*\n +65.0 MiB  map_table  mapper.c:10");
  expect_pass("large --max-rss 70MiB");
  expect_pass("small --baseline large");
  EXPECT_THAT(analyze("diff small large").out,
              AllOf(ContainsRegex("RSS .* \\+6[34]\\.[0-9] MiB"), ContainsRegex("\\+64.0 MiB +map_table")));

  // RSS needs no agent.
  record_as("plain", "./mapper 65", "");
  expect_failure("plain --max-rss 60MiB", "FAIL  peak RSS is 6[5-8]");
  expect_pass("plain --max-rss 70MiB");
}

TEST_F(Gate, AllowsForPagesOfFilesThatAWarmCacheAdds) {
  box.write("read.c", R"(#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
int main(int, char** argv) {
  const long size = atol(argv[1]) << 20;
  const volatile char* file = mmap(0, size, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY), 0);
  for (long at = 0; at < size; at += 4096) (void)file[at];
})");
  box.must("cc read.c -o read; head -c 64M /dev/zero > data");
  for (const std::string mib : {"32", "44", "64"}) record_as(mib, "./read " + mib);
  expect_pass("44 --baseline 32");
  expect_failure("64 --baseline 32", "FAIL  peak RSS.*\\+32.0 MiB  main");
}

TEST_F(Gate, HoldsATreeToItsSumAndItsLargestImage) {
  build("workers");
  record_as("apart", "./workers apart 20");
  record_as("together", "./workers together 20");
  record_as("larger", "./workers apart 22");
  expect_pass("apart --max-peak 20MiB --max-rss 30MiB");
  expect_failure("together --max-peak 79MiB", "FAIL  peak is 80.0 MiB.*\n +80.0 MiB  work");
  expect_failure("together --max-rss 79MiB", "FAIL  peak RSS is 8");
  expect_failure("together --baseline apart", "FAIL  peak is 80.0 MiB, and was 20.0 MiB");
  expect_failure("larger --baseline together --by peak", "FAIL  the largest image's peak is 22.0 MiB");
}

TEST_F(Gate, ThreadsThatAreNeverJoinedAreLeaks) {
  build("threads");
  for (const char* how : {"joined", "detached", "running"}) {
    record_as("r", fmt::format("./threads {} 50", how));
    expect_pass("r --max-leaked 0");
  }
  for (const int count : {1, 500}) {
    record_as("r", fmt::format("./threads unjoined {}", count));
    expect_failure("r --max-leaked 0", "main  threads.c:37");
    EXPECT_EQ(rows("top r --by leaked", "top_site").at(0)["blocks"], count);
  }
}

TEST_F(Gate, ASampledRunDoesNotPassALimitThatItCannotSee) {
  build("wrapped");
  box.must("TINYPROF_SAMPLE_SEED=1 tinyprof-run --preload --sample 1G -o r -- ./wrapped");
  ASSERT_EQ(overview("r")["leaked_bytes"], 0);
  expect_failure("r --max-leaked 0", "record without --sample");
  expect_pass("r --max-leaked 8GiB");
}

TEST_F(Gate, ABlindSpotPassesOnlyWhenItIsAllowedByName) {
  build("ends", "-static");
  record_as("r", "sh -c './ends 0 1; true'");
  const std::string code = nlohmann::json::parse(box.read("r/run.json"))["processes"].back()["blind_spots"][0]["code"];
  expect_failure("r --max-peak 1GiB", "--allow " + code + " accepts that");
  expect_failure("r --max-peak 1GiB --allow dlmopen", "lacks events");
  expect_pass("r --max-peak 1GiB --allow " + code);
  expect_failure("r --max-peak 1 --allow " + code, "FAIL  peak is");
}

TEST_F(Gate, NamesTheLineThatChangedAlsoWhenLinesHaveMoved) {
  const auto record_program = [&](const std::string& name, const std::string& gap, int second_size) {
    box.write("edited.c",
              fmt::format("#include <stdlib.h>\nvoid* volatile p;\nint main(void) {{\n{}  p = malloc(900000);\n"
                          "  p = malloc({});\n}}\n",
                          gap, second_size));
    box.must("cc -g edited.c -o edited");
    record_as(name, "./edited");
  };
  record_program("old", "", 1000);
  record_program("same", "", 200'000);
  record_program("moved", "\n", 200'000);
  EXPECT_EQ(rows("diff old same", "diff_site").at(0)["line"], 5);
  EXPECT_EQ(rows("diff old moved", "diff_site").at(0)["line"], 6);
  EXPECT_EQ(rows("check moved --baseline old --by leaked", "check_site").at(0)["line"], 6);
}

TEST_F(Gate, ThirtyRerunsOfAProgramPass) { expect_reruns_to_pass("sort -o /dev/null /etc/passwd", 30); }

TEST_F(Gate, ThirtyRerunsOfAThreadedProgramPass) {
  build("threads");
  expect_reruns_to_pass("./threads busy 4", 30);
}

TEST_F(Gate, RerunsOfAParallelBuildPass) {
  box.must("cp \"$FIXTURES\"/figures/*.c .");
  expect_reruns_to_pass("make -s -B -j2 ends.o mapper.o workers.o threads.o", 8);
}

}  // namespace
}  // namespace tinyprof
