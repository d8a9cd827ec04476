// tinyprof.h, through the examples.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/agent/recording.h"
#include "tests/support/json_lines.h"

namespace tinyprof::test {
namespace {

class Example : public testing::Test {
 protected:
  // Counts the ledger's operations by "PRODUCER KIND", and their edges by "PRODUCER KIND > PRODUCER KIND".
  std::map<std::string, int> record(const std::string& name) {
    EXPECT_EQ(sandbox.must("tinyprof-run --preload -o r -- $BUILD/examples/" + name),
              sandbox.must("$BUILD/examples/" + name));
    EXPECT_EQ(sandbox.run("tinyprof-analyze validate --strict r").status, 0);
    std::map<uint64_t, std::string> names;
    std::map<std::string, int> counts;
    const std::vector<nlohmann::json> lines = recording.lines();
    for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
      if (!line->contains("operation_id")) continue;
      const std::string own = line->value("producer", "malloc") + " " + line->value("kind", "");
      names.emplace((*line)["operation_id"], own);
      ++counts[own];
      if (line->contains("parent_operation_id")) ++counts[names.at((*line)["parent_operation_id"]) + " > " + own];
    }
    return counts;
  }

  Sandbox sandbox;
  Recording recording{sandbox, "r"};
};

TEST_F(Example, AnArenaIsTheParentOfItsMallocsAndNoByteCountsTwice) {
  auto counts = record("arena");
  EXPECT_EQ(counts["arena alloc"], 3000);
  EXPECT_EQ(counts["arena release"], 3000);
  // 131 fields fit a chunk, so a request needs 8, and the later two begin with one.
  EXPECT_EQ(counts["arena alloc > malloc alloc"], 8 + 7 + 7);
  EXPECT_EQ(counts["arena lifecycle > malloc free"], 8 + 7 + 7);
  EXPECT_GT(counts["malloc alloc > sys_memory map"], 0);
  EXPECT_EQ(recording.under("arena_allocate", "peak"), 8 * 65536);
  EXPECT_EQ(recording.under("arena_allocate", "leaked"), 0);
}

TEST_F(Example, APoolIsTheParentOfItsMappings) {
  auto counts = record("pool");
  EXPECT_EQ(counts["pool alloc"], 100);
  EXPECT_EQ(counts["pool free"], 90);
  EXPECT_EQ(counts["pool alloc > sys_memory map"], 2);
}

TEST_F(Example, AMemoryResourceReportsItsBlocksAndItsUpstreamCalls) {
  auto counts = record("memory_resource");
  EXPECT_EQ(counts["bump alloc"], 100);
  EXPECT_EQ(counts["bump free"], 100);
  EXPECT_EQ(counts["bump lifecycle"], 6);
  EXPECT_GE(counts["bump alloc > process alloc"], 5);
  EXPECT_EQ(counts["bump lifecycle > process free"], counts["bump alloc > process alloc"]);
}

TEST_F(Example, ScopesNestAndMarksDivideTime) {
  record("scopes");
  const auto calls = [&](const std::string& window) {
    return json_lines(sandbox.must("tinyprof-analyze overview r --format jsonl " + window)).at(0)["calls"];
  };
  EXPECT_EQ(calls("--scope root/load/parse"), 502);  // The vector, its 500 strings and their pattern.
  EXPECT_EQ(calls("--scope root/load"), 503);
  EXPECT_EQ(calls("--since loaded"), 2);  // The index, and the buffer of standard output.
}

TEST_F(Example, TheHeaderWorksInOldCAndWithoutPositionIndependence) {
  for (const char* compiler : {"cc -std=c99 -Wall -Wextra -pedantic -Werror -O2 -fno-pie -no-pie",
                               "clang -O2 -fuse-ld=lld", "clang -O2 -fno-pie -no-pie -fuse-ld=lld"}) {
    EXPECT_EQ(sandbox.must(std::string(compiler) + R"( -I$SOURCE/include $SOURCE/examples/arena.c -o arena && ./arena &&
                           tinyprof-run --preload --force -o e.jsonl -- ./arena && grep -c '"kind":"release"' e.jsonl)"),
              "3 requests\n3 requests\n3000\n")
        << compiler;
  }
}

}  // namespace
}  // namespace tinyprof::test
