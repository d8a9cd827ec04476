#include "analyzer/resident/heap_attribution.h"

#include <cassert>
#include <map>

#include "analyzer/costs/sampling.h"
#include "shared/base/spans.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::analyzer {
namespace {

using ledger::page_bytes;
using ledger::page_ceil;
using ledger::page_floor;

// A free chunk opens with its size and four links, which malloc_trim leaves in place.
constexpr uint64_t free_chunk_header = 40;
constexpr uint64_t least_mapped_chunk = 16 << 10;
// A small heap whose rounding is not known does not keep the figures of a large one from being given.
constexpr uint64_t negligible_one_in = 100;

uint64_t overlap(Span one, Span other) {
  const uint64_t start = std::max(one.start, other.start);
  return std::max(start, std::min(one.end, other.end)) - start;
}

// The blocks that start in a span.
std::span<const PlacedBlock> blocks_in(const SnapshotState& state, Span span) {
  const auto from = [&](uint64_t address) {
    return std::ranges::lower_bound(state.blocks, address, {}, &PlacedBlock::address);
  };
  return {from(span.start), from(span.end)};
}

// An operator new of the program's own may pass each call on to malloc, or carve its blocks from larger chunks, of
// which the ledger knows nothing. It carves if its blocks lie where malloc's cannot.
bool own_new_carves_chunks(const SnapshotState& state, std::span<const HeapArea> areas) {
  constexpr uint64_t alignment = 16;
  for (const HeapArea& area : areas) {
    const bool glibc = area.allocator == Allocator::glibc;
    const auto blocks = blocks_in(state, area.span);
    for (size_t index = 0; index + 1 < blocks.size(); ++index) {
      const PlacedBlock& block = blocks[index];
      const uint64_t distance = blocks[index + 1].address - block.address;
      // At less than its length, one of the two was being freed.
      if (!block.from_own_new || distance < std::max<uint64_t>(block.len, 1)) continue;
      if (distance < room_for(area.allocator, block.len, state.jemalloc_quantum)) return true;
      const bool shares_mapped_chunk = !area.arena && distance < page_bytes / 2;
      if (glibc && (block.address % alignment != 0 || shares_mapped_chunk)) return true;
    }
  }
  return false;
}

// Which allocator's size classes a block has.
class Rounding {
 public:
  Rounding(const SnapshotState& state, std::span<const HeapArea> areas)
      : quantum_(state.jemalloc_quantum), carves_chunks_(own_new_carves_chunks(state, areas)) {}

  [[nodiscard]] bool carves_chunks() const { return carves_chunks_; }
  [[nodiscard]] Allocator allocator_of(const PlacedBlock& block, const HeapArea& area) const {
    if (block.from_pymalloc) return Allocator::pymalloc;
    return block.from_own_new && carves_chunks_ ? Allocator::other : area.allocator;
  }
  [[nodiscard]] uint64_t room(Allocator allocator, uint64_t len) const { return room_for(allocator, len, quantum_); }

 private:
  uint64_t quantum_;
  bool carves_chunks_;
};

void declare_unknown_rounding(Breakdown& breakdown) {
  breakdown.missing.emplace_back(
      "an allocator's size classes are not known, so its rounding is not told from free heap");
}

class StackSums {
 public:
  void add(const StackSums& other) {
    for (const auto& [stack, charge] : other.sums_) add(stack, charge.value, charge.blocks);
  }

  void add(StackIndex stack, uint64_t bytes, uint64_t blocks) {
    if (bytes == 0) return;
    Charge& charge = sums_[stack];
    charge.stack = stack;
    charge.value += bytes;
    charge.blocks += blocks;
    total_ += bytes;
  }

  [[nodiscard]] uint64_t total() const { return total_; }

  [[nodiscard]] Share share() const {
    Share share{.bytes = total_, .stacks = {}, .mappings = {}};
    for (const auto& [stack, charge] : sums_) share.stacks.push_back(charge);
    std::ranges::sort(share.stacks, {}, &Charge::stack);
    return share;
  }

 private:
  absl::flat_hash_map<StackIndex, Charge> sums_;
  uint64_t total_ = 0;
};

// For a ledger that has every block: walks the blocks and the gaps between them, in order of address.
class ExactHeapAttribution {
 public:
  ExactHeapAttribution(const SnapshotState& state, std::span<const HeapArea> areas)
      : state_(state), present_(state.snapshot.present), areas_(areas), rounding_(state, areas) {
    find_untrimmable();
    for (const HeapArea& area : areas) attribute_area(area);
    finish_page();
  }

  InheritedHeap fill_in(Breakdown& breakdown) const {
    breakdown[Part::heap_live] = live_.share();
    breakdown[Part::heap_overhead] = overhead_.share();
    breakdown.untouched_heap = untouched_.share();
    list_arenas_and_heaps(breakdown);
    FreeHeap free;
    for (const AllocatorHeap& heap : breakdown.heaps) free += heap.free;
    breakdown.rounding_known =
        !has_unknown_rounding_ || (has_known_rounding_ && beside_.total() <= pinned_.total() / negligible_one_in);
    StackSums beside = beside_;
    if (breakdown.rounding_known) {
      breakdown[Part::heap_free] = pinned_.share();
      breakdown.free = {free.pinned - beside.total(), free.returnable, free.retained};
    } else {
      beside.add(pinned_);
    }
    breakdown[Part::heap_beside_blocks] = beside.share();
    breakdown[Part::heap_free].bytes = free.total() - beside.total();
    if (!breakdown.rounding_known || beside.total() != 0) declare_unknown_rounding(breakdown);
    if (own_new_uses_malloc_ && free.returnable != 0) {
      breakdown.missing.emplace_back(
          "the program's own operator new takes memory from malloc; what it keeps for later counts as returnable");
    }
    if (state_.glibc) breakdown.retained_by_caches = retained_by_caches_;
    if (state_.glibc && !state_.glibc->cache_count && state_.allocator == Allocator::glibc && free.returnable != 0) {
      breakdown.missing.emplace_back(
          "the settings of glibc's thread caches could not be read; what is returnable assumes the defaults");
    }
    return inherited_;
  }

 private:
  // The page that the walk is in, while it may still meet more blocks or free bytes there.
  struct Page {
    struct Occupant {
      StackIndex stack;
      bool starts_here;
      bool rounding_known;
    };
    uint64_t address = 0;
    uint64_t free = 0;
    std::vector<Occupant> occupants;
  };

  void list_arenas_and_heaps(Breakdown& breakdown) const {
    for (const auto& [key, arena] : arenas_) {
      const auto [owner, address] = key;
      if (address) breakdown.arenas.push_back({*address, arena.live, arena.overhead, arena.free});
      // Free pages among carved chunks may be either allocator's, so no advice on glibc's applies.
      const Allocator allocator = owner == Allocator::glibc && rounding_.carves_chunks() ? Allocator::other : owner;
      auto heap = std::ranges::find(breakdown.heaps, allocator, &AllocatorHeap::allocator);
      if (heap == breakdown.heaps.end()) heap = breakdown.heaps.insert(heap, {allocator, 0, 0, {}});
      heap->live += arena.live;
      heap->overhead += arena.overhead;
      heap->free += arena.free;
    }
    std::erase_if(breakdown.heaps, [](const AllocatorHeap& heap) { return heap.total() == 0; });
    std::ranges::stable_sort(breakdown.heaps, std::greater<>(), &AllocatorHeap::total);
    std::ranges::stable_sort(breakdown.arenas, std::greater<>(),
                             [](const Arena& arena) { return arena.live + arena.overhead + arena.free.total(); });
  }

  // malloc_trim passes over the chunks in threads' caches, and over the top chunk of every arena that is not at the
  // program break.
  void find_untrimmable() {
    const std::vector<Span> cached = united(state_.cached_chunks);
    std::vector<Span> spans;
    spans.reserve(cached.size());
    for (const Span chunk : cached) {
      spans.push_back({page_floor(chunk.start - chunk_header), page_ceil(chunk.end + free_chunk_header)});
    }
    pages_of_cached_ = united(spans);
    const auto top_of = [&](Span heap) {
      const auto blocks = blocks_in(state_, heap);
      uint64_t top = blocks.empty() ? heap.start : blocks.back().address + blocks.back().len;
      each_within(cached, heap, [&](Span chunk) { top = std::max(top, chunk.end); });
      return std::min(top, heap.end);
    };
    for (const ledger::Snapshot::ArenaHeap& heap : state_.snapshot.arena_heaps) {
      spans.push_back({heap.span.start, heap.span.start + page_bytes});
      // From 2.43 a thread's cache is itself allocated at its first free, and so may lie above all blocks.
      if (heap.newest)
        spans.push_back({page_floor(heap.span.contains(heap.top) ? heap.top : top_of(heap.span)), heap.span.end});
    }
    // With glibc.malloc.hugetlb=1, the break moves only by whole huge pages.
    const uint64_t step = state_.glibc ? state_.glibc->trim_step_bytes.value_or(0) : 0;
    if (const Span main = main_heap(); step > page_bytes && main.size() != 0) {
      const uint64_t top = top_of(main);
      spans.push_back({page_floor(top), main.end - excess(main.end - top, free_chunk_header) / step * step});
    }
    untrimmable_ = united(std::move(spans));
  }

  // The kernel may list it in several parts.
  [[nodiscard]] Span main_heap() const {
    Span heap;
    for (const ledger::Snapshot::Region& region : state_.snapshot.regions) {
      if (region.kind == MappingKind::heap) heap = {heap.size() == 0 ? region.span.start : heap.start, region.span.end};
    }
    return heap;
  }

  [[nodiscard]] Span room_of(const PlacedBlock& block, const HeapArea& area) const {
    const Allocator allocator = rounding_.allocator_of(block, area);
    const bool glibc = allocator == Allocator::glibc;
    const uint64_t start = block.address - (glibc ? chunk_header : 0);
    const Span room{start, start + rounding_.room(allocator, block.len)};
    if (!glibc || area.arena || block.len < least_mapped_chunk) return room;
    return {page_floor(room.start), page_ceil(room.end)};
  }

  // A block may reach from one area into the next, as when a forked child's heap grows.
  void attribute_area(const HeapArea& area) {
    Arena* const arena = &arenas_[{area.allocator, area.arena}];
    if (arena_ != arena) finish_page();
    arena_ = arena;
    const auto blocks = blocks_in(state_, area.span);
    position_ = std::max(position_, area.span.start);
    for (size_t index = 0; index < blocks.size(); ++index) {
      const PlacedBlock& block = blocks[index];
      Span room = room_of(block, area);
      // Lost frees and calls under way leave blocks that overlap.
      room.end = std::min(room.end, index + 1 < blocks.size() ? blocks[index + 1].address : reach_of(area));
      room.start = std::max(room.start, position_);
      if (room.start >= room.end) continue;
      add_gap({position_, room.start}, area);
      add_block(block, room, rounding_.allocator_of(block, area) != Allocator::other);
      own_new_uses_malloc_ |= block.from_own_new && area.allocator == Allocator::glibc;
      position_ = room.end;
    }
    if (position_ < area.span.end) add_gap({position_, area.span.end}, area);
  }

  // The end of the areas that follow this one without a break.
  [[nodiscard]] uint64_t reach_of(const HeapArea& area) {
    if (area.span.end <= reach_) return reach_;
    const HeapArea* last = &area;
    while (last != &areas_.back() && (last + 1)->span.start == last->span.end) ++last;
    return reach_ = last->span.end;
  }

  // As bytes_within, for spans that mostly rise.
  uint64_t resident(Span span) {
    if (span.start >= run_.start && span.end <= run_.end) return span.size();
    uint64_t bytes = 0;
    each_within(present_, span, [&](Span piece) { bytes += piece.size(); });
    const auto run = std::ranges::upper_bound(present_, span.end, {}, &Span::end);
    if (run != present_.end()) run_ = *run;
    return bytes;
  }

  void add_block(const PlacedBlock& block, Span room, bool rounding_known) {
    const uint64_t start = std::clamp(block.address, room.start, room.end);
    const Span data{start, start + overlap(room, {block.address, block.address + block.len})};
    const uint64_t live = resident(data);
    const uint64_t overhead = resident(room) - live;
    live_.add(block.stack, live, 1);
    overhead_.add(block.stack, overhead, 1);
    untouched_.add(block.stack, data.size() - live, 1);
    arena_->live += live;
    arena_->overhead += overhead;
    (rounding_known ? has_known_rounding_ : has_unknown_rounding_) = true;

    enter_page(room.start).occupants.push_back({block.stack, true, rounding_known});
    if (page_floor(room.end - 1) != page_.address)
      enter_page(room.end - 1).occupants.push_back({block.stack, false, rounding_known});
  }

  void add_gap(Span gap, const HeapArea& area) {
    if (gap.size() == 0) return;
    if (area.inherited) {
      inherited_.bytes += resident(gap);
      inherited_.touched += bytes_within(state_.snapshot.touched, gap);
      return;
    }
    const uint64_t first_whole = std::min(page_ceil(gap.start), gap.end);
    const Span whole{first_whole, std::max(first_whole, page_floor(gap.end))};
    if (gap.start != whole.start) enter_page(gap.start).free += resident({gap.start, whole.start});
    if (whole.size() != 0) {
      const uint64_t returnable = area.arena && !rounding_.carves_chunks() ? trimmable(gap) : 0;
      arena_->free.returnable += returnable;
      arena_->free.retained += resident(whole) - returnable;
      each_within(pages_of_cached_, whole, [&](Span pages) { retained_by_caches_ += bytes_within(present_, pages); });
    }
    if (whole.end != gap.end) enter_page(whole.end).free += resident({whole.end, gap.end});
  }

  [[nodiscard]] uint64_t trimmable(Span gap) const {
    uint64_t bytes = 0;
    each_within(present_, {page_ceil(gap.start + free_chunk_header), page_floor(gap.end - chunk_header)},
                [&](Span run) { bytes += run.size() - bytes_within(untrimmable_, run); });
    return bytes;
  }

  Page& enter_page(uint64_t address) {
    if (page_floor(address) != page_.address) finish_page();
    page_.address = page_floor(address);
    return page_;
  }

  // The blocks of a page share the blame for its free bytes equally.
  void finish_page() {
    const size_t count = page_.occupants.size();
    if (page_.free != 0) (count == 0 ? arena_->free.retained : arena_->free.pinned) += page_.free;
    for (size_t index = 0; index < count && page_.free != 0; ++index) {
      const Page::Occupant& occupant = page_.occupants[index];
      const uint64_t bytes = page_.free / count + (index < page_.free % count ? 1 : 0);
      (occupant.rounding_known ? pinned_ : beside_)
          .add(occupant.stack, bytes, occupant.starts_here || !last_page_pinned_ ? 1 : 0);
    }
    last_page_pinned_ = page_.free != 0;
    page_.free = 0;
    page_.occupants.clear();
  }

  const SnapshotState& state_;
  std::span<const Span> present_;
  std::span<const HeapArea> areas_;
  Rounding rounding_;
  std::vector<Span> untrimmable_;
  std::vector<Span> pages_of_cached_;  // A part of that.
  uint64_t retained_by_caches_ = 0;

  uint64_t position_ = 0;
  uint64_t reach_ = 0;
  Span run_;
  Page page_;
  bool last_page_pinned_ = false;  // So that a block across two pages is counted once.
  Arena* arena_ = nullptr;

  bool has_known_rounding_ = false;
  bool has_unknown_rounding_ = false;
  bool own_new_uses_malloc_ = false;

  // What lies outside glibc's arenas counts as one arena of its allocator.
  std::map<std::pair<Allocator, std::optional<uint64_t>>, Arena> arenas_;
  StackSums live_;
  StackSums overhead_;
  StackSums pinned_;
  StackSums beside_;  // What would be pinned, but may be rounding.
  StackSums untouched_;
  InheritedHeap inherited_;
};

// For a ledger that has only some blocks: they are weighted to stand for the rest, and what they leave of the heap's
// pages is free.
InheritedHeap estimate(const SnapshotState& state, std::span<const HeapArea> areas, Breakdown& breakdown) {
  StackSums live;
  StackSums untouched;
  const Rounding rounding(state, areas);
  std::map<Allocator, uint64_t> present_by_allocator;
  uint64_t overhead = state.small_blocks.pymalloc_overhead;
  uint64_t unknown_rounding = 0;  // The bytes of such blocks.
  uint64_t own = 0;
  uint64_t inherited = 0;
  uint64_t older = 0;  // Resident since before the ledger.
  for (const HeapArea& area : areas) {
    const uint64_t present = bytes_within(state.snapshot.present, area.span);
    (area.inherited ? inherited : own) += present;
    if (area.allocator != Allocator::pymalloc) present_by_allocator[area.allocator] += present;
    if (area.inherited) older += excess(present, bytes_within(state.snapshot.touched, area.span));
    for (const PlacedBlock& block : blocks_in(state, area.span)) {
      const double weight = sample_weight(block.len, state.sample_bytes);
      const auto weighed = [weight](uint64_t bytes) {
        return static_cast<uint64_t>(weight * static_cast<double>(bytes));
      };
      const uint64_t resident = bytes_within(state.snapshot.present, {block.address, block.address + block.len});
      live.add(block.stack, weighed(resident), 0);
      untouched.add(block.stack, weighed(block.len - resident), 0);
      const Allocator allocator = rounding.allocator_of(block, area);
      if (allocator == Allocator::other) unknown_rounding += weighed(resident);
      if (block.len < least_mapped_chunk) overhead += weighed(rounding.room(allocator, block.len) - block.len);
    }
  }
  // Where the small blocks lie is not known, so they are taken to be the largest heap's.
  const auto largest = std::ranges::max_element(present_by_allocator, {}, [](const auto& each) { return each.second; });
  const Allocator of_small_blocks = largest == present_by_allocator.end() ? state.allocator : largest->first;
  for (uint64_t len = 0; len < state.small_blocks.count_by_len.size(); ++len)
    overhead += state.small_blocks.count_by_len[len] * (rounding.room(of_small_blocks, len) - len);
  if (of_small_blocks == Allocator::other) unknown_rounding += state.small_blocks.bytes;
  breakdown.rounding_known = unknown_rounding <= (live.total() + state.small_blocks.bytes) / negligible_one_in;
  if (!breakdown.rounding_known) declare_unknown_rounding(breakdown);
  breakdown.estimated = true;
  breakdown.untouched_heap = untouched.share();
  breakdown[Part::heap_live] = live.share();
  uint64_t left = own + inherited;
  const auto take = [&left](uint64_t wanted) {
    const uint64_t taken = std::min(left, wanted);
    left -= taken;
    return taken;
  };
  breakdown[Part::heap_live].bytes = take(live.total() + state.small_blocks.bytes);
  breakdown[Part::heap_overhead].bytes = take(overhead);
  inherited = take(inherited);
  breakdown[Part::heap_free].bytes = left;
  return {inherited, excess(inherited, older)};
}

}  // namespace

InheritedHeap attribute_heap(const SnapshotState& state, std::span<const HeapArea> areas, Breakdown& breakdown) {
  assert(std::ranges::is_sorted(areas, {}, [](const HeapArea& area) { return area.span.start; }));
  return state.every_block ? ExactHeapAttribution(state, areas).fill_in(breakdown) : estimate(state, areas, breakdown);
}

}  // namespace tinyprof::analyzer
