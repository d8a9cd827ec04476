// The samples in fixtures/formats still open, whole.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "shared/ledger/files/open.h"
#include "tests/ledger/script.h"
#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

const std::filesystem::path version_1 = source_dir() / "fixtures/formats/v1";

TEST(FormatVersion1, EveryFieldComesBack) {
  const Transcript read = decoded_file(version_1 / "every_field.ledger");
  EXPECT_EQ(read.cause, "");
  EXPECT_TRUE(read.whole);
  EXPECT_TRUE(read.items == items_of(script(numbered_steps(2000))));
}

// The figures are those of fixtures/formats/sample.c.
TEST(FormatVersion1, ARecordingGivesItsFiguresAndNames) {
  const Sandbox sandbox;
  const std::string analyze = "cd $FIXTURES/formats/v1; tinyprof-analyze ";
  const auto whole = json_lines(sandbox.must(analyze + "recording --format jsonl")).at(0);
  EXPECT_EQ(whole["integrity"], "complete");
  EXPECT_EQ(whole["processes"], 2);
  EXPECT_EQ(whole["calls"], 150000 + 4);
  EXPECT_EQ(whole["bytes"], 150000 * 32 + 1000 + (1 << 20) + 4321 + 100);
  EXPECT_EQ(whole["peak_bytes"], 150000 * 32);
  EXPECT_EQ(whole["leaked_bytes"], 4321 + 100);
  EXPECT_THAT(sandbox.must(analyze + "export recording --to folded --cost leaked -o -"),
              testing::HasSubstr("main;leak"));
  EXPECT_EQ(json_lines(sandbox.must(analyze + "resident recording --format jsonl")).at(0)["kind"], "resident");

  const auto child = json_lines(sandbox.must(analyze + "child.jsonl.zst --format jsonl")).at(0);
  EXPECT_EQ(child["integrity"], "complete");
  EXPECT_EQ(child["leaked_bytes"], 100);
  EXPECT_EQ(decoded_file(version_1 / "child.jsonl.zst").items,
            decoded_file(version_1 / "recording/26867.2.ledger").items);
}

// 40 documents of 32 bytes were lost, each with 8 vectors of 4,096.
TEST(FormatVersion1, ScansGiveTheirLeaksAndRetainers) {
  const Sandbox sandbox;
  const std::string analyze = "cd $FIXTURES/formats/v1; tinyprof-analyze ";
  const auto leaks = json_lines(sandbox.must(analyze + "leaks scanned --format jsonl")).at(0);
  EXPECT_EQ(leaks["lost_bytes"], 40 * (32 + 8 * (24 + 4096)));
  EXPECT_EQ(leaks["indirect_bytes"], 40 * 8 * (24 + 4096));
  EXPECT_THAT(sandbox.must(analyze + "retainers scanned"),
              testing::AllOf(testing::HasSubstr("sessions (wiki.cpp:19)"), testing::HasSubstr("class Session")));
}

// fixtures/formats/sample.py keeps 1,000 objects of 100 bytes.
TEST(FormatVersion1, PythonsFramesAndTheNamesOfThreadsComeBack) {
  EXPECT_THAT(Sandbox().must("tinyprof-analyze top $FIXTURES/formats/v1/python --by leaked --thread '^python3$' "
                             "--block-size 100..100 --top 1"),
              testing::ContainsRegex("1,000 blocks +keep +sample.py:7\n.*<- <module> +sample.py:11"));
}

// No total depends on an address, so a change to the model's predictions shows only here.
TEST(FormatVersion1, EachBlockEndsWhereItBegan) {
  using namespace ledger;
  struct Heap : EventSink {
    void events(std::span<const Event> events) override {
      for (const Event& event : events) {
        if (event.layer != Layer::backing_boundary) continue;
        if (event.kind == Kind::free || event.kind == Kind::remap) {
          const auto block = live.extract(event.old_address);
          matched += block && block.mapped() == std::pair(event.allocation_id, event.old_len) ? 1 : 0;
        }
        if (event.kind == Kind::alloc || event.kind == Kind::remap)
          live[event.address] = {event.allocation_id, event.len};
      }
    }
    std::map<uint64_t, std::pair<uint64_t, uint64_t>> live;
    size_t matched = 0;
  } heap;
  EXPECT_TRUE(open_reader(version_1 / "recording/26861.1.ledger")->read(heap));
  EXPECT_EQ(heap.matched, 150000 + 2);
  EXPECT_EQ(heap.live.size(), 1);
}

// The figures of `dropped` and `tree` are those that the program printed.
TEST(FormatVersion2, CheckpointsGiveTheirFiguresAndNames) {
  const Sandbox sandbox;
  const auto first_row = [&](const std::string& arguments, const char* kind) {
    const auto rows =
        json_lines(sandbox.must("cd $FIXTURES/formats/v2; tinyprof-analyze " + arguments + " --format jsonl"));
    return *std::ranges::find(rows, kind, [](const nlohmann::json& row) { return row["kind"].get<std::string>(); });
  };
  for (const char* name : {"dropped", "tree", "regular.ledger"})
    EXPECT_EQ(first_row(std::string("validate ") + name, "validate")["integrity"], "complete") << name;

  const auto dropped = first_row("dropped", "overview");
  EXPECT_EQ(dropped["calls"], 45389);
  EXPECT_EQ(dropped["bytes"], 64617895);
  EXPECT_EQ(dropped["peak_bytes"], 9046935);
  EXPECT_EQ(dropped["leaked_bytes"], 734059);
  EXPECT_EQ(first_row("top dropped", "top_site")["function"], "spike");
  EXPECT_EQ(first_row("top dropped --pool slabs", "top_site")["via"], "use_pool");

  EXPECT_NEAR(first_row("tree", "overview")["bytes"], 353203763, 3532037);
  EXPECT_EQ(first_row("top tree", "top_site")["value"], 8 << 20);
  EXPECT_EQ(first_row("top tree", "dropped")["forgotten_processes"], 26);

  EXPECT_EQ(first_row("top regular.ledger --by calls", "top")["total"], 14010000);
  EXPECT_LT(first_row("top regular.ledger --by calls", "checked")["events"], 14000000);
}

}  // namespace
}  // namespace tinyprof::test
