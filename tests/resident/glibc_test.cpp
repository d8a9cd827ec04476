// What differs between versions of glibc. The layouts and rules here are those of malloc/malloc.c in each.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analyzer/resident/snapshot_state.h"
#include "runner/glibc/malloc_settings.h"

namespace tinyprof {
namespace {

using ledger::GlibcNote;
using testing::ElementsAre;

GlibcNote settings_in(const char* version, std::vector<uint64_t> middle, const std::vector<uint64_t>& cache) {
  // The end of an unused main arena, then the thresholds, arena_test and arena_max.
  std::vector<uint64_t> data{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 128 << 10, 128 << 10, 128 << 10, 8, 0};
  middle.resize(middle.size() + 3);  // The counts of mapped bytes, and sbrk_base.
  data.insert(data.end(), middle.begin(), middle.end());
  data.insert(data.end(), cache.begin(), cache.end());
  GlibcNote note{version, {}, {}, {}};
  runner::find_malloc_settings(data, note);
  return note;
}

TEST(GlibcSettings, AreFoundInEachVersionsLayout) {
  constexpr uint64_t mmap_max = 65536;
  const auto figures = [](const GlibcNote& note) {
    return std::vector<uint64_t>{note.cache_count.value_or(0), note.cache_chunk_bytes.value_or(0),
                                 note.trim_step_bytes.value_or(0)};
  };
  EXPECT_THAT(figures(settings_in("", {mmap_max << 32, 0}, {64, 1032, 7, 0})), ElementsAre(7, 1040, 4096));
  EXPECT_THAT(figures(settings_in("2.41", {2 << 20, 0, 0, mmap_max, 0}, {12, 200, 3, 0})),
              ElementsAre(3, 208, 2 << 20));
  EXPECT_THAT(figures(settings_in("2.42", {0, 0, 0, mmap_max, 0}, {64, 1032, 7, 0})), ElementsAre(7, 1024, 4096));
  EXPECT_THAT(figures(settings_in("2.43", {3, 0, 0, 0, mmap_max, 0}, {64, 1041, 16, 0})), ElementsAre(16, 1040, 4096));
  EXPECT_THAT(figures(settings_in("2.43", {3, 0, 0, 0, mmap_max, 0}, {64, 65553, 16, 0})),
              ElementsAre(16, 65552, 4096));
  EXPECT_FALSE(settings_in("2.50", {3, 0, 0, 0, mmap_max, 0}, {1041, 16, 0, 0}).cache_count);
}

class GlibcCaches : public testing::Test {
 protected:
  void use(const GlibcNote& glibc) {
    caches = {};
    caches.configure(glibc);
  }
  void allocate(Call call, uint64_t address, uint64_t len = 100) {
    ledger::Event event;
    event.call = call;
    event.thread = thread;
    event.address = address;
    event.len = len;
    caches.allocated(event);
  }
  void free_blocks(uint64_t count, uint64_t len = 100, bool moved = false) {
    for (uint64_t index = 1; index <= count; ++index) caches.freed(thread, index << 20, len, moved);
  }
  [[nodiscard]] size_t cached() const { return caches.chunks({&thread, 1}).size(); }

  const uint32_t thread = 1;
  analyzer::ThreadCaches caches;
};

TEST_F(GlibcCaches, ALedgerWithNoVersionHasSevenChunksOfEachSize) {
  for (const uint64_t len : {100, 1032, 1033}) free_blocks(20, len);
  EXPECT_EQ(cached(), 14U);
}

TEST_F(GlibcCaches, EachVersionHasItsOwnRules) {
  struct Expected {
    const char* version;
    size_t before_any_malloc, after_frees, after_other_calloc, after_realloc;
  };
  for (const Expected& expected : {Expected{"", 7, 7, 7, 7}, Expected{"2.40", 7, 7, 7, 7}, Expected{"2.41", 7, 7, 0, 1},
                                   Expected{"2.42", 0, 7, 0, 0}, Expected{"2.43", 16, 16, 0, 0}}) {
    SCOPED_TRACE(expected.version);
    use({expected.version, {}, {}, {}});
    free_blocks(20);
    EXPECT_EQ(cached(), expected.before_any_malloc);
    allocate(Call::malloc, 4096);
    free_blocks(20);
    EXPECT_EQ(cached(), expected.after_frees);
    // A call that would have taken a cached chunk, and gives another, shows that the bin was empty.
    allocate(Call::calloc, 8192);
    EXPECT_EQ(cached(), expected.after_other_calloc);
    free_blocks(1, 100, true);
    EXPECT_EQ(cached(), expected.after_realloc);
  }
}

TEST_F(GlibcCaches, LargeChunksShareABinForEachDoubling) {
  use({"2.43", 16, 65552, 4096});
  for (const uint64_t len : {5000, 6000, 9000, 70000}) free_blocks(10, len);
  EXPECT_EQ(cached(), 16U + 10);
  allocate(Call::malloc, 3 << 20, 9000);
  allocate(Call::malloc, 4096, 9500);
  EXPECT_EQ(cached(), 16U + 9);
}

// glibc 2.43 allocates a thread's cache at its first free, which is no recorded block.
TEST(GlibcArena, FreePagesBelowTheRecordedTopAreReturnable) {
  using namespace analyzer;
  constexpr Span heap{64 << 20, 68 << 20};
  SnapshotState state;
  state.allocator = Allocator::glibc;
  state.heap_recorded = state.every_block = true;
  state.glibc = GlibcNote{"2.43", 16, 1040, 4096};
  state.snapshot.regions = {{heap, "rw-p", MappingKind::anonymous, "", heap.size()}};
  state.snapshot.present = {heap};
  state.snapshot.arena_heaps = {{heap, heap.start, true, heap.start + (3 << 20) + 1024}};
  Breakdown breakdown;
  attribute_rss(state, breakdown);
  EXPECT_EQ(breakdown.free.value_or(FreeHeap{}).returnable, (3U << 20) - 4096);
}

}  // namespace
}  // namespace tinyprof
