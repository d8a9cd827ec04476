// Holds recordings to what arithmetic, valgrind, strace and libunwind say of the same programs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include "tests/agent/recording.h"
#include "tests/support/json_lines.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;

TEST(Exactness, AKnownHeapIsExactToTheByte) {
  const Sandbox sandbox;
  sandbox.must("c++ -O1 -g $FIXTURES/recording/known_heap.cpp -o known && tinyprof-run --preload -o r -- ./known");
  Recording recording(sandbox, "r");
  EXPECT_EQ(recording.under("main", "calls"), 1001);
  EXPECT_EQ(recording.under("main", "bytes"), 1'008'000);
  EXPECT_EQ(recording.under("main", "peak"), 1'000'000);
  EXPECT_EQ(recording.under("main", "leaked"), 8000);
  const json overview = recording.overview();
  const json process = recording.receipt()["processes"][0];
  for (const char* key : {"calls", "peak_bytes", "leaked_bytes"}) EXPECT_EQ(process[key], overview[key]) << key;
}

TEST(Exactness, NewMallocAndBrkFormOneTree) {
  const Sandbox sandbox;
  sandbox.must("c++ -O1 -g $FIXTURES/recording/known_heap.cpp -o known && tinyprof-run --preload -o r -- ./known");
  std::map<uint64_t, json> operations;
  for (const json& line : Recording(sandbox, "r").lines()) {
    if (line.contains("operation_id")) operations[line["operation_id"]] = line;
  }
  int trees = 0;
  for (const auto& [id, page] : operations) {
    if (page["kind"] != "map" || !page.contains("parent_operation_id")) continue;
    const json& backing = operations.at(page["parent_operation_id"]);
    if (!backing.contains("parent_operation_id")) continue;
    const json& root = operations.at(backing["parent_operation_id"]);
    EXPECT_EQ(page["producer"], "sys_memory");
    EXPECT_EQ(backing.value("layer", "backing_boundary"), "backing_boundary");
    EXPECT_EQ(root["layer"], "logical_allocator");
    EXPECT_EQ(root["len"], 1000);
    EXPECT_FALSE(root.contains("parent_operation_id"));
    ++trees;
  }
  EXPECT_NEAR(trees, 7.5, 0.5);  // A megabyte, in glibc's steps of 132 KiB.
}

// The C++ library's constructor allocates under the loader's entry, which has no unwind information and no caller.
TEST(Exactness, OnlyAStackThatHasLostCallersIsCountedAsCutShort) {
  const Sandbox sandbox;
  sandbox.must(R"(echo 'int main() { delete new int; }' >once.cpp
      c++ once.cpp -o whole && tinyprof-run --preload -o w -- ./whole
      c++ -fno-exceptions -fno-asynchronous-unwind-tables -fomit-frame-pointer once.cpp -o cut
      tinyprof-run --preload -o c -- ./cut)");
  EXPECT_EQ(Recording(sandbox, "w").overview()["stacks_without_unwind_info"], 0);
  EXPECT_EQ(Recording(sandbox, "c").overview()["stacks_without_unwind_info"], 2);
}

class AgainstValgrind : public testing::TestWithParam<const char*> {};

TEST_P(AgainstValgrind, CallsBytesAndPeakAgreeWithDhat) {
  const Sandbox sandbox;
  const std::string command = GetParam();
  sandbox.must("tinyprof-run --preload -o r -- " + command);
  const std::string dhat =
      sandbox.must("valgrind --tool=dhat --run-libc-freeres=no --run-cxx-freeres=no " + command + " 2>&1 | tr -d ,");
  std::smatch total;
  std::smatch peak;
  ASSERT_TRUE(std::regex_search(dhat, total, std::regex(R"(Total: +(\d+) bytes in (\d+) blocks)"))) << dhat;
  ASSERT_TRUE(std::regex_search(dhat, peak, std::regex(R"(At t-gmax: +(\d+) bytes)")));
  const json overview = Recording(sandbox, "r").overview();
  EXPECT_EQ(overview["integrity"], "complete");
  for (const auto& [key, text] : {std::pair{"bytes", total[1].str()}, {"calls", total[2]}, {"peak_bytes", peak[1]}}) {
    EXPECT_NEAR(overview[key].get<double>(), std::stod(text), std::stod(text) * 0.002) << key;
  }
}

INSTANTIATE_TEST_SUITE_P(, AgainstValgrind,
                         testing::Values("jq -n '[range(5000) | {a: ., b: tostring}] | group_by(.a % 7) | length'",
                                         "ninja -C $BUILD -t targets all"),
                         [](const auto& command) { return command.index == 0 ? "C" : "Cxx"; });

TEST(Exactness, PageOperationsAreThoseThatStraceSeesOutsideTheLoader) {
  const Sandbox sandbox;
  const std::string command =
      "sqlite3 :memory: 'select length(group_concat(hex(randomblob(999)))) from generate_series(1, 9000)' "
      "'create table t as select randomblob(500) from generate_series(1, 9000)'";
  sandbox.must("tinyprof-run --preload -o r -- " + command);
  // Each call has the address that it was made from, and libc's are those in its code's mapping.
  std::istringstream trace(sandbox.must("strace -i -o trace " + command + " >/dev/null; cat trace"));
  const std::regex system_call(R"(^\[(\w+)\] (mmap|munmap|mremap|brk|mprotect|madvise)\()");
  std::map<std::string, int> expected;
  uint64_t loader = 0;
  std::smatch match;
  for (std::string line; std::getline(trace, line);) {
    if (!std::regex_search(line, match, system_call)) continue;
    const uint64_t from = std::stoull(match[1], nullptr, 16);
    if (loader == 0) loader = from;
    if (std::max(from, loader) - std::min(from, loader) > 128 << 10) ++expected[match[2]];
  }
  std::map<std::string, int> recorded;
  for (const json& line : Recording(sandbox, "r").lines()) {
    if (line.value("layer", "") == "physical_page" && line.contains("call")) ++recorded[line["call"]];
  }
  EXPECT_GT(expected["brk"], 10);
  EXPECT_GT(expected["mremap"], 0);
  EXPECT_EQ(recorded, expected);
}

class AgainstLibunwind : public testing::TestWithParam<const char*> {};

TEST_P(AgainstLibunwind, EveryStackHasTheSameFrames) {
  const Sandbox sandbox;
  const std::string messages = sandbox.must(
      std::string("exec 2>&1; cp $SOURCE/tinyprof.toml .; mkdir bench; cp -r $SOURCE/bench/workloads bench\n"
                  "TINYPROF_CHECK_UNWINDER=1 tinyprof-run --preload -o r --workload ") +
      GetParam());
  const json process = Recording(sandbox, "r").receipt()["processes"].back();
  std::smatch check;
  ASSERT_TRUE(std::regex_search(messages, check, std::regex(R"((\d+) stacks checked, (\d+) differ)"))) << messages;
  EXPECT_GT(std::stoull(check[1]), process["calls"]);
  EXPECT_EQ(check[2], "0");
  EXPECT_EQ(Recording(sandbox, "r").overview()["integrity"], "complete");
}

INSTANTIATE_TEST_SUITE_P(, AgainstLibunwind, testing::Values("sqlite", "python", "jq", "clang", "churn"),
                         [](const auto& workload) { return workload.param; });

// Each site has about 2,000 samples in a run, so the mean of 20 runs has a standard error of 0.5%.
TEST(Sampling, EstimatesHaveNoBiasForAnySizeOfBlock) {
  const Sandbox sandbox;
  sandbox.must("cc -O1 -g $FIXTURES/recording/sampled.c -o sampled");
  constexpr int runs = 20;
  constexpr double total = 32 << 20;
  std::map<std::string, double> mean;
  for (int seed = 1; seed <= runs; ++seed) {
    sandbox.must("TINYPROF_SAMPLE_SEED=" + std::to_string(seed) +
                 " tinyprof-run --preload --sample 16K --force -o r -- ./sampled");
    Recording recording(sandbox, "r");
    for (const char* site : {"tiny_blocks", "kept_blocks", "large_blocks"}) {
      mean[site] += static_cast<double>(recording.in(site, "bytes")) / runs;
    }
    mean["peak"] += recording.receipt()["processes"][0]["peak_bytes"].get<double>() / runs;
  }
  for (const char* site : {"tiny_blocks", "kept_blocks", "large_blocks"})
    EXPECT_NEAR(mean[site] / total, 1, 0.015) << site;
  EXPECT_NEAR(mean["peak"] / (total * 3 / 4 + (1 << 20)), 1, 0.02);
  // A block that is not sampled writes nothing, nor does its free: 550,000 calls give some 4,000 samples.
  EXPECT_LT(Recording(sandbox, "r").overview()["events"], 12'000);
}

}  // namespace
}  // namespace tinyprof::test
