// The peak of RSS, of one image and of a tree: from made-up samples, and from recordings.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "shared/ledger/files/open.h"
#include "shared/metrics/rss_history.h"
#include "tests/ledger/transcript.h"
#include "tests/support/sandbox.h"

namespace tinyprof::ledger {
namespace {

class RssPeak : public testing::Test {
 protected:
  static constexpr uint64_t mib = 1 << 20;
  static constexpr uint64_t second = 1'000'000'000;

  RssHistory& begin(Origin origin = Origin::exec) {
    ProcessNote process;
    process.image = images.size() + 1;
    process.parent_image = images.empty() ? 0 : 1;
    process.origin = origin;
    images.emplace_back().add(process);
    return images.back();
  }

  // The program's anonymous memory now and at most so far, in MiB. The profiler adds 2 MiB to each.
  static SampleNote sample(uint64_t now, uint64_t most = 0) {
    SampleNote note;
    note.rss = (now + 2) * mib;
    note.peak_rss = (std::max(now, most) + 2) * mib;
    note.anonymous = (now + 1) * mib;
    note.shared = mib;
    note.profiler = {mib, mib};
    return note;
  }

  static SampleNote sample_of_fork(uint64_t now, uint64_t shared) {
    SampleNote note = sample(now);
    note.shared_anonymous = shared * mib;
    return note;
  }

  void read_recording(const std::filesystem::path& folder) {
    struct Notes : test::EventSink {
      void events(std::span<const Event> events) override {
        for (const Event& event : events) {
          if (event.detail != nullptr) history.add(event.time_ns, event.detail->note);
        }
      }
      RssHistory history;
    };
    images.clear();
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      if (file.path().extension() != ".ledger") continue;
      Notes notes;
      ASSERT_TRUE(open_reader(file.path())->read(notes));
      images.push_back(notes.history);
    }
  }

  [[nodiscard]] PeakRss peak() const {
    std::vector<const RssHistory*> all;
    all.reserve(images.size());
    for (const RssHistory& image : images) all.push_back(&image);
    return peak_rss(all).value_or(PeakRss{});
  }

  [[nodiscard]] double peak_mib() const { return static_cast<double>(peak().bytes) / mib; }

  std::deque<RssHistory> images;
};

TEST_F(RssPeak, ASpikeBetweenSamplesCountsWithoutTheProfilersOwn) {
  RssHistory& image = begin();
  image.add(1 * second, sample(10));
  image.add(2 * second, sample(10, 70));
  image.add(3 * second, sample(20, 70));
  EXPECT_EQ(peak(), (PeakRss{70 * mib, 2 * second, 2 * mib}));
}

TEST_F(RssPeak, ASpikeBeforeAnAttachOrAWindowDoesNotCount) {
  begin(Origin::attach).add(second, sample(10, 70));
  EXPECT_EQ(peak_mib(), 10);
  images.clear();
  begin().exclude_sample();
  images[0].add(second, sample(10, 70));
  EXPECT_EQ(peak_mib(), 10);
}

TEST_F(RssPeak, ItIsNeverAfterTheImagesEnd) {
  begin().add(2 * second, sample(10));
  images[0].end(second);
  EXPECT_EQ(peak().time_ns, second);
  begin().add(2 * second, sample(10));
  images[1].end(second);
  EXPECT_LE(peak().time_ns, second);
}

TEST_F(RssPeak, OnlyImagesThatLiveAtOneMomentAddUp) {
  for (const auto [life, expected] : {std::pair<uint64_t, double>{1, 50}, {3, 100}, {20, 300}}) {
    images.clear();
    for (uint64_t start = 0; start < 12; start += 2) {
      begin().add(start * second, sample(50));
      images.back().end((start + life) * second);
    }
    EXPECT_EQ(peak_mib(), expected);
  }
}

TEST_F(RssPeak, PagesThatForksShareCountOnceAlsoAfterTheParentHasEnded) {
  begin().add(0, sample(100));
  for (int child = 0; child < 3; ++child) begin(Origin::fork).add(second, sample_of_fork(110, 100));
  EXPECT_EQ(peak_mib(), 130);
  images[0].end(2 * second);
  images[1].add(3 * second, sample_of_fork(110, 60));
  EXPECT_EQ(peak_mib(), 170);
}

TEST_F(RssPeak, AFileCountsOnceWhereItsResidentRangesOverlap) {
  for (const auto [second_start, expected] : {std::pair<uint64_t, double>{0, 40}, {30, 70}, {100, 80}}) {
    images.clear();
    for (const uint64_t start : {uint64_t{0}, second_start}) {
      SampleNote note = sample(0);
      note.rss = note.peak_rss = 42 * mib;
      note.files = {{7, start * mib, (start + 40) * mib, 40 * mib}};
      begin().add(second, note_of(note));
    }
    EXPECT_EQ(peak_mib(), expected);
  }
}

TEST_F(RssPeak, ALongRunKeepsTheOneMomentAtWhichTwoImagesWereHigh) {
  for (const uint64_t other_high : {1000, 4000}) {
    RssHistory& image = begin();
    for (uint64_t time = 0; time < 5000; ++time) {
      image.add(time * second, sample(time == 2500 ? 80 : time == other_high ? 100 : 10 + time % 3));
    }
  }
  EXPECT_EQ(peak(), (PeakRss{160 * mib, 2500 * second, 4 * mib}));
}

// Code, stacks and the like add 1 to 2 MiB.
TEST_F(RssPeak, RecordedWorkersCountTheirParentsPagesOnlyWhenTheyCopyThem) {
  const test::Sandbox sandbox;
  for (const auto& [name, expected] : {std::pair<std::string, double>{"sharing", 80}, {"copying", 176}}) {
    sandbox.must(fmt::format("tinyprof-run --preload -o {0} -- $BUILD/tests/known_rss {0}_workers", name));
    read_recording(sandbox.path() / name);
    EXPECT_NEAR(peak_mib(), expected + 2, 2) << name;
  }
}

TEST_F(RssPeak, ManyThreadsHaveThePeakThatTheyHaveWithoutTheProfiler) {
  const test::Sandbox sandbox;
  const double alone = std::stod(sandbox.must("$BUILD/tests/known_rss idle_threads")) / mib;
  sandbox.must("tinyprof-run --preload -o r -- $BUILD/tests/known_rss idle_threads");
  read_recording(sandbox.path() / "r");
  EXPECT_NEAR(peak_mib(), alone, 2);
  EXPECT_GT(peak().profiler_bytes, 3 * mib);
}

// Under this limit the rings are in a System V segment.
TEST_F(RssPeak, TheRingsAreTheProfilersUnderALimitOnFileSizeToo) {
  const test::Sandbox sandbox;
  const double alone = std::stod(sandbox.must("$BUILD/tests/known_rss idle_threads")) / mib;
  sandbox.must("ulimit -f 1000000; tinyprof-run --preload -o r -- $BUILD/tests/known_rss idle_threads");
  read_recording(sandbox.path() / "r");
  EXPECT_NEAR(peak_mib(), alone, 2);
  EXPECT_GT(peak().profiler_bytes, 3 * mib);
}

// sample.c holds 150,000 chunks of 48 bytes, which are 6.9 MiB.
TEST_F(RssPeak, ARecordingOfTheFirstFormatHasOne) {
  read_recording(test::source_dir() / "fixtures/formats/v1/recording");
  EXPECT_NEAR(peak_mib(), 6.9 + 3, 2);
  EXPECT_GT(peak().profiler_bytes, mib);
}

}  // namespace
}  // namespace tinyprof::ledger
