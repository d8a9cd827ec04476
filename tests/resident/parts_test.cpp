// The pieces on their own: the notes, the two ways to read the page map, the schedule, and the division of the heap.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <map>
#include <random>

#include "analyzer/resident/snapshot_state.h"
#include "runner/resident/page_snapshotter.h"
#include "runner/resident/snapshot_schedule.h"
#include "shared/base/error.h"

namespace tinyprof {
namespace {

using ledger::page_bytes;
using ledger::Snapshot;
using runner::SnapshotSchedule;

constexpr uint64_t one_mib = 1 << 20;
constexpr uint64_t one_ms = 1'000'000;

TEST(ResidentNotes, ALargeSnapshotComesBackFromShortLines) {
  Snapshot snapshot;
  snapshot.cause = ledger::SnapshotCause::mark;
  snapshot.waiter = 7;
  snapshot.sharing = {1, 2, 3};
  snapshot.threads = {7, 8};
  snapshot.arena_heaps = {{{64 * one_mib, 65 * one_mib}, 64 * one_mib, true},
                          {{128 * one_mib, 129 * one_mib}, 128 * one_mib, true, 128 * one_mib + 16}};
  for (uint64_t index = 1; index <= 20'000; ++index) {
    const Span span{index * one_mib, index * one_mib + 2 * page_bytes};
    snapshot.present.push_back(span);
    if (index <= 20)
      snapshot.regions.push_back({span, "r--p", MappingKind::other_file, std::string(4096, '\1'), page_bytes});
  }
  const std::vector<ledger::Note> notes = notes_of(snapshot);
  Snapshot read;
  for (const ledger::Note& note : notes) {
    EXPECT_LT(note.json.size(), 60U << 10);
    EXPECT_EQ(add_piece(read, note), &note == &notes.back());
  }
  EXPECT_TRUE(read == snapshot);
}

TEST(ResidentNotes, SpansOutsideTheAddressSpaceAreRefused) {
  for (const char* text : {R"({"present":[[0,-1]],"more":false})", R"({"present":[[1e3,1]],"more":false})",
                           R"({"present":[[35184372088832,1]],"more":false})", R"({"present":[[1]],"more":false})",
                           R"({"regions":[[1,1,2,"rw-p","heap",""]],"more":false})", "[]"}) {
    Snapshot snapshot;
    EXPECT_THROW(add_piece(snapshot, {"memory_snapshot", text}), Error) << text;
  }
}

// Address space of this process's own, between two guards.
class OwnPages : public testing::TestWithParam<bool> {
 protected:
  void map(uint64_t bytes) {
    size = bytes;
    void* outer = mmap(nullptr, size + 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(outer, MAP_FAILED);
    memory = static_cast<char*>(outer) + page_bytes;
    ASSERT_EQ(mprotect(memory, size, PROT_READ | PROT_WRITE), 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    if (!GetParam()) survey.disable_scanning();
  }
  void TearDown() override { munmap(memory - page_bytes, size + 2 * page_bytes); }

  // As offsets.
  std::vector<Span> present(runner::Depth depth) {
    const Snapshot snapshot = survey.take(getpid(), proc::read_status(getpid()).value_or(proc::Status{}), depth)
                                  .snapshot.value_or(Snapshot{});
    const auto start = reinterpret_cast<uint64_t>(memory);
    std::vector<Span> spans;
    const auto add = [&](Span run) { spans.push_back({run.start - start, run.end - start}); };
    each_within(snapshot.present, {start, start + size}, add);
    return spans;
  }

  runner::PageSnapshotter survey{false};
  char* memory = nullptr;
  uint64_t size = 0;
};

TEST_P(OwnPages, WrittenPagesAreFoundAndPagesThatWereOnlyReadAreNot) {
  ASSERT_NO_FATAL_FAILURE(map(one_mib * one_mib));
  std::vector<Span> written;
  for (uint64_t offset = page_bytes; offset < 16 * one_mib; offset += 3 * page_bytes) {
    written.push_back({offset, offset + page_bytes});
    (void)*static_cast<volatile char*>(memory + offset + page_bytes);
  }
  written.push_back({size - page_bytes, size});
  for (const Span span : written) memory[span.start] = 1;
  EXPECT_TRUE(present(runner::Depth::pages) == written);
}

TEST_P(OwnPages, AScanOfGrowthNoticesThatPagesHaveGone) {
  map(32 * one_mib);
  memset(memory, 1, 16 * one_mib);
  EXPECT_THAT(present(runner::Depth::growth), testing::ElementsAre(Span{0, 16 * one_mib}));
  memset(memory, 1, 24 * one_mib);
  EXPECT_THAT(present(runner::Depth::growth), testing::ElementsAre(Span{0, 24 * one_mib}));
  madvise(memory, 8 * one_mib, MADV_DONTNEED);
  memset(memory + 24 * one_mib, 1, 8 * one_mib);
  EXPECT_THAT(present(runner::Depth::growth), testing::ElementsAre(Span{8 * one_mib, 32 * one_mib}));
}

INSTANTIATE_TEST_SUITE_P(, OwnPages, testing::Bool(),
                         [](const auto& test) { return test.param ? "Scanning" : "OldKernel"; });

TEST(ResidentSchedule, SteadyGrowthIsFollowedWithinATenthForAFewPercentOfTheTime) {
  SnapshotSchedule schedule(true);
  constexpr uint64_t cost = one_ms / 2;
  uint64_t best = 0;
  uint64_t spent = 0;
  for (uint64_t age = schedule.next_poll(); age < 4000 * one_ms; age = schedule.next_poll()) {
    const uint64_t rss = 2 * age;
    if (const SnapshotSchedule::Due due = schedule.polled(age, rss, 1); due != SnapshotSchedule::Due::nothing) {
      schedule.snapshot_taken(due, age, rss, cost);
      best = rss;
      spent += cost;
    }
    if (age >= 1000 * one_ms) ASSERT_GE(best, rss / 10 * 9) << age;
  }
  EXPECT_LE(spent, 4000 * one_ms / 50);
}

TEST(ResidentSchedule, AProgramThatKeepsReleasingTheSamePagesSeldomWaits) {
  SnapshotSchedule schedule(true);
  uint64_t waits = 0;
  uint64_t released = 0;
  for (uint64_t age = 0; age < 2000 * one_ms; age += one_ms / 20) {
    if (age >= schedule.next_poll()) schedule.polled(age, 4 * one_mib, 1);
    if ((released += one_mib) < schedule.release_allowance()) continue;
    released = 0;
    ++waits;
    if (schedule.before_release(age, 4 * one_mib, 4 * one_mib, one_mib))
      schedule.snapshot_taken(SnapshotSchedule::Due::before_fall, age, 4 * one_mib, 0);
  }
  EXPECT_LT(waits, 50U) << "of 40,000 releases";
}

// glibc maps 128 MiB for an arena and unmaps half. Those steps are told when its malloc returns, and by then another
// thread may have mapped a stack in that half.
TEST(PageOwners, AStackInWhatAnArenaGaveBackStaysAStack) {
  using namespace analyzer;
  const auto event = [](ledger::Kind kind, Call call, uint64_t seq, uint64_t start_mib, uint64_t size_mib) {
    ledger::Event made;
    made.kind = kind;
    made.call = call;
    made.seq = seq;
    made.address = start_mib * one_mib;
    made.len = made.old_len = size_mib * one_mib;
    return made;
  };
  const ledger::Event arena = event(ledger::Kind::map, Call::mmap, 1, 64, 128);
  const ledger::Event half = event(ledger::Kind::unmap, Call::munmap, 2, 128, 64);
  const ledger::Event stack = event(ledger::Kind::map, Call::mmap, 3, 184, 8);
  const auto change = [&](const ledger::Event& each) {
    PageChange made{.event = each};
    made.by_allocator = &each != &stack;
    made.flags = &each == &stack ? MAP_STACK : 0;
    return made;
  };
  PageOwners in_ledger;
  for (const ledger::Event* each : {&stack, &arena, &half}) in_ledger.apply(change(*each));
  PageOwners under_way;
  for (const ledger::Event* each : {&arena, &half, &stack}) under_way.fill(change(*each));
  for (const PageOwners* owners : {&in_ledger, &under_way}) {
    ASSERT_TRUE(owners->ranges().contains(stack.address));
    EXPECT_EQ(owners->ranges().at(stack.address).end, 192 * one_mib);
    EXPECT_EQ(owners->ranges().at(stack.address).value.use, PageOwner::Use::stack);
  }
}

// The oracle labels every 8 bytes of a small heap.
TEST(HeapDivision, AgreesWithALabelOnEveryWord) {
  using namespace analyzer;
  constexpr Span heap{one_mib, one_mib + 48 * page_bytes};
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    SnapshotState state;
    state.allocator = Allocator::glibc;
    state.heap_recorded = state.every_block = true;
    std::vector<char> words(heap.size() / 8, 'f');
    const auto label = [&](uint64_t address, uint64_t bytes, char what) {
      std::fill_n(&words[(address - heap.start) / 8], bytes / 8, what);
    };
    for (uint64_t address = heap.start + 16;;) {
      const uint64_t len = 8 * (random() % 8 == 0 ? random() % 1500 : random() % 30);
      const uint64_t chunk = std::max<uint64_t>(32, (len + 8 + 15) / 16 * 16);
      if (address + chunk > heap.end) break;
      if (random() % 6 == 0) {
        state.blocks.push_back({address, len, static_cast<StackIndex>(1 + random() % 3)});
        label(address - 8, chunk, 'o');
        label(address, len, 'l');
      }
      address += chunk;
    }

    std::map<char, uint64_t> expected;
    for (uint64_t page = heap.start; page < heap.end; page += page_bytes) {
      const std::span in_page(&words[(page - heap.start) / 8], page_bytes / 8);
      const auto bytes = [&](char what) { return 8 * static_cast<uint64_t>(std::ranges::count(in_page, what)); };
      if (random() % 5 == 0) {
        expected['u'] += bytes('l');
        continue;
      }
      append(state.snapshot.present, {page, page + page_bytes});
      expected['l'] += bytes('l');
      expected['o'] += bytes('o');
      expected[bytes('f') == page_bytes ? 'w' : 'p'] += bytes('f');
    }
    state.snapshot.regions.push_back(
        {heap, "rw-p", MappingKind::heap, "[heap]", bytes_within(state.snapshot.present, heap)});

    Breakdown breakdown;
    attribute_rss(state, breakdown);
    const FreeHeap free = breakdown.free.value_or(FreeHeap{});
    uint64_t blamed = 0;
    for (const Charge& charge : breakdown[Part::heap_free].stacks) blamed += charge.value;
    SCOPED_TRACE(seed);
    EXPECT_EQ(breakdown[Part::heap_live].bytes, expected['l']);
    EXPECT_EQ(breakdown[Part::heap_overhead].bytes, expected['o']);
    EXPECT_EQ(breakdown.untouched_heap.bytes, expected['u']);
    EXPECT_EQ(free.pinned, expected['p']);
    EXPECT_EQ(blamed, expected['p']);
    EXPECT_EQ(free.returnable + free.retained, expected['w']);
  }
}

}  // namespace
}  // namespace tinyprof
