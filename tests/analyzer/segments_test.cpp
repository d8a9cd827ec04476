// Checkpoints and --max-size: what is read through the index equals a full replay, and what is dropped leaves the
// totals.
#include <fmt/format.h>

#include <fstream>
#include <random>

#include "analyzer/costs/accumulator.h"
#include "analyzer/recording/analysis.h"
#include "shared/base/file.h"
#include "shared/checkpoint/checkpoint.h"
#include "shared/ledger/packed/checkpoints.h"
#include "shared/ledger/packed/packed.h"
#include "tests/support/analyzing.h"

namespace tinyprof {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

constexpr uint64_t spike_bytes = 8 << 20;

class Segments : public test::Analyzing {
 protected:
  Segments() { box.must("cc -O1 -g -pthread -I$SOURCE/include $FIXTURES/time/random_heap.c -o random_heap"); }

  // The program's own count of calls, bytes, its peak and what it left.
  std::array<uint64_t, 4> record(const std::string& flags, const std::string& arguments) const {
    std::istringstream printed(box.must("TINYPROF_SAMPLE_SEED=1 tinyprof-run --preload --force -o r " + flags +
                                        " -- ./random_heap " + arguments));
    std::array<uint64_t, 4> own{};
    for (uint64_t& figure : own) printed >> figure;
    return own;
  }

  [[nodiscard]] fs::path ledger_of(const std::string& recording) const {
    return box.path() / recording / json::parse(box.read(recording + "/run.json"))["processes"][0]["ledger"];
  }

  struct Answer {
    std::vector<json> rows;
    bool has_skipped = false;
    bool is_refused = false;
  };
  [[nodiscard]] Answer answer(const std::string& question) const {
    const test::Outcome outcome = analyze(question + " --format jsonl");
    Answer result{.rows = {}, .is_refused = outcome.err.find("DroppedEvents") != std::string::npos};
    for (json& row : test::json_lines(outcome.out)) {
      result.has_skipped |= row["kind"] == "checked";
      // What a pool took, and the pages at the peak, are not in a checkpoint.
      const bool is_of_checkpoints = row["kind"] == "checked" || row["kind"] == "dropped" ||
                                     row["kind"] == "overview_allocator" || row["kind"] == "overview_resident";
      if (!is_of_checkpoints) result.rows.push_back(std::move(row));
    }
    return result;
  }

  // `r` must have all its events. --strict reads every one.
  void compare_random_questions(unsigned seed, int count) const {
    ASSERT_FALSE(exists(box.path() / "r/dropped.json"));
    ASSERT_EQ(analyze("validate r").status, 0);
    box.must("cp -r r dropped; for file in dropped/*.ledger; do test ! -e $file.1 || mv $file.1 $file; done");
    const uint64_t wall_ns = json::parse(box.read("r/run.json"))["processes"][0]["end_ns"];
    std::mt19937_64 random(seed);
    const auto one_of = [&](const std::vector<std::string>& choices) { return choices[random() % choices.size()]; };
    int skipped = 0;
    int answered_after_drop = 0;
    for (int index = 0; index < count; ++index) {
      const uint64_t time_ns = random() % wall_ns;
      const uint64_t mark = 1 + random() % 8;
      const std::string window =
          one_of({"", fmt::format("--until {}ns", time_ns), fmt::format("--since {}ns", time_ns),
                  fmt::format("--since {}ns --until {}ns", time_ns, std::min(wall_ns, time_ns + wall_ns / 20)),
                  fmt::format("--until m{}", mark + 1), fmt::format("--since m{} --until m{}", mark, mark + 1),
                  fmt::format("--from-seq {} --to-seq {}", mark * 9000, mark * 9000 + 5000)});
      const std::string cost = one_of(
          {"peak", "peak", "held", "held", "leaked", "calls", "bytes", "temporary", "growth", "mapped", "lost", "net"});
      const std::string filter =
          one_of({"", "", "", "", "--block-size 100..900", "--scope root/inner", "--pool slabs"});
      const std::string question =
          index % 6 == 0 ? "overview " + window : fmt::format("top --top 50 --by {} {} {}", cost, window, filter);
      const Answer full = answer(question + " --strict r");
      const Answer indexed = answer(question + " r");
      const Answer dropped = answer(question + " dropped");
      EXPECT_FALSE(full.has_skipped) << question;
      EXPECT_EQ(indexed.rows, full.rows) << question;
      EXPECT_EQ(dropped.rows, dropped.is_refused ? std::vector<json>() : full.rows) << question;
      skipped += indexed.has_skipped ? 1 : 0;
      answered_after_drop += dropped.rows.empty() ? 0 : 1;
    }
    const Answer timeline = answer("timeline --strict r");
    EXPECT_THAT(timeline.rows, testing::Not(testing::IsEmpty()));
    EXPECT_EQ(answer("timeline r").rows, timeline.rows);
    EXPECT_EQ(answer("timeline dropped").rows, timeline.rows);
    EXPECT_GT(skipped, 0);
    EXPECT_GT(answered_after_drop, 0);
  }
};

// These would take too long under the sanitizers.
using LongSegments = Segments;

TEST_F(LongSegments, AnyWindowThroughTheIndexEqualsAFullReplayAlsoAfterADrop) {
  record("--max-size 2M", "1 150000");
  compare_random_questions(1, 30);
}

TEST_F(LongSegments, SoItDoesForThreadsInSeveralProcesses) {
  record("--max-size 5M", "2 60000 3 2");
  compare_random_questions(2, 24);
}

TEST_F(LongSegments, SoItDoesForASampledRun) {
  record("--max-size 2M --sample 1K", "3 60000 2 1");
  compare_random_questions(3, 18);
}

TEST_F(LongSegments, TheTotalsThePeakAndTheLiveBlocksOutliveTheirEvents) {
  const auto [calls, bytes, peak, live] = record("--max-size 600K", "4 400000");
  const json summary = overview("r");
  EXPECT_EQ(summary["integrity"], "complete");
  EXPECT_EQ(summary["calls"], calls);
  EXPECT_EQ(summary["bytes"], bytes);
  EXPECT_EQ(summary["peak_bytes"], peak);
  EXPECT_EQ(summary["leaked_bytes"], live);
  EXPECT_THAT(values("top r --by peak"), Contains(Pair("spike", spike_bytes)));
  EXPECT_EQ(analyze(fmt::format("check r --max-peak {}", peak)).status, 0);
  EXPECT_EQ(analyze(fmt::format("check r --max-peak {}", peak - 1)).status, 1);
  for (const char* format : {"html", "pprof", "folded", "perfetto"}) {
    const test::Outcome exported = analyze(fmt::format("export r --to {} -o exported", format));
    EXPECT_EQ(exported.status, 0) << exported.err;
    EXPECT_THAT(exported.err, HasSubstr("it has events from"));
  }

  const uint64_t from_ns = rows("top r", "dropped").at(0)["events_from_ns"];
  EXPECT_GT(from_ns, summary["peak_time_ns"].get<uint64_t>());
  const std::string earliest =
      fmt::format("{}.{:03}s", (from_ns / 1'000'000 + 1) / 1000, (from_ns / 1'000'000 + 1) % 1000);
  for (const char* question : {"top r --at m1", "top r --since 1ms", "top r --group thread", "top r --histogram",
                               "top r --by calls --block-size 1K..", "resident r --at m1", "roots r", "allocations r",
                               "export r --to jsonl -o r.jsonl"}) {
    expect_refusal(question, "the earliest time that is left is " + earliest);
  }
  EXPECT_EQ(analyze("top r --group thread --since " + earliest).status, 0);
}

// The runner is stopped for each look, so that the files are seen at one moment.
TEST_F(LongSegments, TheFolderStaysBelowTheLimitAndHalfOfItIsEvents) {
  const std::string sizes = box.must(R"(
    tinyprof-run --preload --max-size 2M -o r -- ./random_heap 5 1500000 >/dev/null & runner=$!
    while kill -STOP $runner 2>/dev/null && ! grep -qs '^State:.Z' /proc/$runner/status; do
      while grep -qs '^State:.[RSD]' /proc/$runner/task/*/status; do :; done
      test ! -d r || du -sB1 r | cut -f1; kill -CONT $runner || true; sleep 0.01
    done
    wait $runner; du -sB1 r | cut -f1)");
  for (const json& size : test::json_lines(sizes)) EXPECT_LE(size, 2 << 20);
  EXPECT_FALSE(rows("validate r", "dropped").empty());
  uint64_t event_bytes = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(box.path() / "r")) {
    if (file.path().native().find(".ledger") == std::string::npos) continue;
    const std::string bytes = read_file(file, UINT64_MAX);
    ledger::packed::CheckpointHeader header;
    bytes.copy(reinterpret_cast<char*>(&header), sizeof header, ledger::packed::file_header_bytes);
    event_bytes += bytes.size() - header.body_bytes;
  }
  EXPECT_GE(event_bytes, 1 << 20);
}

TEST_F(LongSegments, EndedProcessesAreDroppedTooAndStayInTheTotals) {
  box.write("many.sh", "./random_heap 6 80000; for i in $(seq 70); do ./random_heap $i 20; done");
  box.must(
      "tinyprof-run --preload --max-size 400K -o r -- sh many.sh >own; "
      "tinyprof-run --preload -o whole -- sh many.sh >/dev/null");
  EXPECT_LE(std::stoull(box.must("du -sB1 r")), 400 << 10);
  EXPECT_GT(rows("top r", "dropped").at(0)["forgotten_processes"], 20);
  const json kept = overview("r");
  const json whole = overview("whole");
  for (const char* key : {"integrity", "processes", "calls", "bytes", "peak_bytes", "leaked_bytes", "runtime_bytes",
                          "lost_bytes", "temporary"})
    EXPECT_EQ(kept[key], whole[key]) << key;
  EXPECT_EQ(values("top r --by peak"), values("top whole --by peak"));
  EXPECT_EQ(rows("top r --by calls", "top").at(0)["matched"], whole["calls"]);
  EXPECT_EQ(rows("top r --by net", "top").at(0)["total"], rows("top whole --by net", "top").at(0)["total"]);
  EXPECT_TRUE(rows("top r --by peak", "runtime_blocks").empty());
  expect_refusal("top r --process random_heap", "DroppedEvents");
}

TEST_F(LongSegments, ALimitThatCannotHoldTheLiveBlocksIsAnErrorAndTheProgramRunsOn) {
  box.write("hold.c",
            "#include <stdlib.h>\n#include <stdio.h>\nint main(void) { for (int i = 0; i < 400000; ++i) "
            "if (!malloc(1 + rand() % 300)) return 1; puts(\"done\"); }");
  const test::Outcome outcome = box.run("cc hold.c -o hold && tinyprof-run --preload --max-size 300K -o r -- ./hold");
  EXPECT_EQ(outcome.out, "done\n");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("--max-size 300.0 KiB is too small for the live blocks"));
  EXPECT_LE(std::stoull(box.must("du -sB1 r")), 300 << 10);
  EXPECT_EQ(overview("r")["integrity"], "incomplete");
  EXPECT_THAT(box.run("tinyprof-run --preload --max-size 1K -- true").err, HasSubstr("too small"));
  EXPECT_THAT(box.run("tinyprof-run --preload --max-size 1M -o r.jsonl -- true").err, HasSubstr("must be a folder"));
}

TEST_F(LongSegments, AServiceGetsTheLimitFromItsEnvironment) {
  box.must(
      R"sh(LD_PRELOAD=$BUILD/lib/tinyprof/libtinyprof.so TINY_PROFILE_ALLOCATIONS_PATH=$PWD/r TINYPROF_OPTIONS='--max-size 400K' \
                ./random_heap 8 150000)sh");
  EXPECT_LE(std::stoull(box.must("du -sB1 r")), 400 << 10);
  EXPECT_FALSE(rows("top r", "dropped").empty());
}

// A drop is one rename, so a kill can only cut the newest file short.
TEST_F(Segments, AKillAtAnyByteOfACheckpointLeavesALedgerThatOpens) {
  const fs::path sample = test::source_dir() / "fixtures/formats/v2/dropped";
  fs::copy(sample, box.path() / "r");
  const fs::path ledger = ledger_of("r");
  const fs::path newest = box.must("ls -v $PWD/r/*.ledger.* | tail -1 | tr -d '\\n'");
  const auto replayed = [&] {
    analyzer::CostAccumulator costs;
    const analyzer::ReplayResult result = analyzer::replay(ledger, {}, {&costs});
    EXPECT_FALSE(result.complete());
    return std::pair(result.events, costs.take().totals);
  };
  const std::string bytes = read_file(newest, UINT64_MAX);
  ledger::packed::CheckpointHeader header;
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header, ledger::packed::file_header_bytes);
  const uint64_t end = ledger::packed::file_header_bytes + sizeof header + header.body_bytes;
  resize_file(newest, end);
  const auto from_checkpoint = replayed();
  EXPECT_EQ(from_checkpoint.first, header.seq);
  // Within the body, one byte is like the next.
  for (uint64_t size = end; size-- > 0; size -= size > 200 && size < end - 20 ? 19 : 0) {
    resize_file(newest, size);
    ASSERT_TRUE(replayed() == from_checkpoint) << size;
  }
}

TEST_F(Segments, ALedgerThatIsDroppedDuringAReportIsOnlyMissing) {
  fs::copy(test::source_dir() / "fixtures/formats/v2/tree", box.path() / "r");
  analyzer::RecordingRequest request;
  request.path = box.path() / "r";
  analyzer::Analysis analysis(request);
  fs::remove(analysis.images().back().ledger);
  for (const analyzer::RecordedImage& image : analysis.images()) analysis.replay(image, {});
  EXPECT_THAT(analysis.reason_lines(), testing::ElementsAre(HasSubstr("MissingLedger")));
}

TEST_F(Segments, ValidateFindsWhatAQuestionAboutTheEndDoesNotRead) {
  record("--max-size 2M", "9 150000");
  box.must("cp -r r flipped");
  box.must("printf 'damage' | dd of=" + ledger_of("flipped").string() + " bs=1 seek=50000 conv=notrunc");
  EXPECT_THAT(analyze("top flipped --at m9 --pool slabs").out, AllOf(HasSubstr("checked: "), HasSubstr("use_pool")));
  expect_refusal("validate flipped", "DamagedLedger");
  expect_refusal("top flipped --at m9 --strict", "DamagedLedger");
}

// Rewrites the ledger as one file, with a change to each checkpoint.
void rewrite(const fs::path& from, const fs::path& to, const std::function<void(ledger::Checkpoint&)>& change) {
  const auto overwrite = [&](uint64_t offset, std::string_view bytes) {
    std::fstream(to).seekp(static_cast<std::streamoff>(offset)) << bytes;
  };
  const auto writer = ledger::packed::make_writer(ledger::FileOutput(to), {overwrite, {}});
  const auto opened = ledger::open_reader(from);
  auto& reader = dynamic_cast<ledger::SegmentReader&>(*opened);
  while (reader.read_segment(*writer) == ledger::SegmentReader::Stop::checkpoint) {
    const ledger::CheckpointPlace place = reader.checkpoint();
    ledger::CheckpointContent content = reader.content(place);
    ledger::Checkpoint state = ledger::decode_checkpoint(content.state);
    change(state);
    content.state = encode(state);
    writer->add_checkpoint(place.seq, place.time_ns, content, ledger::SegmentWriter::Placement::always);
  }
  writer->flush();
}

TEST_F(Segments, ValidateComparesEachCheckpointWithTheEventsBeforeIt) {
  record("--max-size 1M", "10 70000");
  const auto verdict = [&](const std::function<void(ledger::Checkpoint&)>& change) {
    rewrite(ledger_of("r"), box.path() / "one.ledger", change);
    return analyze("validate one.ledger").err;
  };
  EXPECT_EQ(verdict([](ledger::Checkpoint&) {}), "");
  EXPECT_EQ(answer("top one.ledger --at m8").rows, answer("top r --at m8 --strict").rows);
  EXPECT_EQ(box.must("cat one.ledger | tinyprof-analyze validate -"), analyze("validate r").out);
  EXPECT_THAT(verdict([](ledger::Checkpoint& state) { ++state.heaps[0].stacks.back().bytes; }),
              AllOf(HasSubstr("CheckpointMismatch"), HasSubstr("the sums of stack")));
  EXPECT_THAT(verdict([](ledger::Checkpoint& state) { --state.heaps[0].blocks.count; }),
              AllOf(HasSubstr("CheckpointMismatch"), HasSubstr("the live block")));
}

TEST_F(LongSegments, ALongRunHasSmallCheckpointsInItsOneFileThoughItsEventsTakeNoRoom) {
  box.must("cc -O1 -g $FIXTURES/formats/regular.c -o regular && tinyprof-run --preload -o r -- ./regular");
  EXPECT_EQ(box.must("ls r | wc -l"), "2\n");
  EXPECT_EQ(rows("top r --by calls", "top").at(0)["total"], 14010000);
  EXPECT_LT(rows("top r --by calls", "checked").at(0)["events"], 14000000);
  EXPECT_EQ(analyze("validate r").status, 0);
}

}  // namespace
}  // namespace tinyprof
