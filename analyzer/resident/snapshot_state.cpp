// Gives every resident page of a snapshot to one part.
#include "analyzer/resident/snapshot_state.h"

#include <fmt/core.h>

#include "analyzer/resident/heap_attribution.h"
#include "shared/base/spans.h"
#include "shared/base/units.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Snapshot;
using Region = Snapshot::Region;

constexpr Part some_heap = Part::heap_unsplit;

// What a range of anonymous memory is for.
struct MemoryUse {
  Part part = Part::unexplained;
  AnonymousKind kind = AnonymousKind::anonymous;
  StackIndex stack = 0;                     // If there is one, it is the cause, and not `kind`.
  std::optional<Allocator> allocator = {};  // Whose it is if it is heap, where that is known.
};

MemoryUse use_of(const PageOwner& owner, HeapPages pages) {
  switch (pages.is_allocators_own ? PageOwner::Use::heap : owner.use) {
    case PageOwner::Use::heap: return {some_heap, AnonymousKind::heap, 0, pages.allocator};
    case PageOwner::Use::stack: return {Part::stacks, AnonymousKind::stack, owner.stack};
    default: return {Part::mappings, AnonymousKind::anonymous, owner.stack, pages.allocator};
  }
}

// Later assignments overwrite earlier ones, so the sources are applied from the least certain to the most.
RangeMap<MemoryUse> uses_of(const SnapshotState& state) {
  const Snapshot& snapshot = state.snapshot;
  RangeMap<MemoryUse> uses;
  const auto assign = [&](Span span, const MemoryUse& use) { uses.assign(span.start, span.size(), use); };
  const auto assign_all = [&](std::span<const Span> spans, const MemoryUse& use) {
    for (const Span span : spans) assign(span, use);
  };
  const auto assign_heap = [&](Span span, Allocator allocator) {
    assign(span, {some_heap, AnonymousKind::heap, 0, allocator});
    if (state.joined_late)
      each_within(snapshot.initial, span,
                  [&](Span old) { assign(old, {Part::inherited, AnonymousKind::heap, 0, allocator}); });
  };

  for (const Region& region : snapshot.regions) assign(region.span, {});
  assign_all(snapshot.initial,
             state.joined_late ? MemoryUse{Part::inherited} : MemoryUse{Part::static_data, AnonymousKind::loader});
  for (const Region& region : snapshot.regions) {
    if (region.kind == MappingKind::heap) assign_heap(region.span, state.allocator);
  }
  for (const Snapshot::ArenaHeap& heap : snapshot.arena_heaps) assign_heap(heap.span, Allocator::glibc);
  assign_all(snapshot.stacks, {Part::stacks, AnonymousKind::thread_stack});
  for (const auto& [start, range] : state.owners.ranges())
    assign({start, range.end}, use_of(range.value, state.heap_pages.at(start)));
  assign_all(snapshot.statics, {Part::static_data, AnonymousKind::bss});
  each_within(snapshot.statics, state.static_heap, [&](Span span) { assign_heap(span, Allocator::other); });
  for (const Region& region : snapshot.regions) {
    if (region.kind == MappingKind::stack) assign(region.span, {Part::stacks, AnonymousKind::stack});
  }
  assign_all(snapshot.profiler, {Part::profiler, AnonymousKind::anonymous});
  return uses;
}

void add(Share& share, uint64_t bytes, AnonymousKind kind, StackIndex stack = 0, std::string_view path = {}) {
  if (bytes == 0) return;
  share.bytes += bytes;
  if (stack != 0) {
    share.stacks.push_back({.stack = stack, .value = bytes});
  } else {
    share.mappings.push_back({name_of(kind), std::string(path), bytes});
  }
}

class RssAttribution {
 public:
  RssAttribution(const SnapshotState& state, Breakdown& breakdown)
      : state_(state),
        snapshot_(state.snapshot),
        breakdown_(breakdown),
        uses_(uses_of(state)),
        may_be_copied_(state.most_copied) {}

  void run() {
    for (const Region& region : snapshot_.regions) {
      if (region.is_anonymous()) {
        add_anonymous(region);
      } else {
        add_file(region);
      }
    }
    if (state_.heap_recorded) add_inherited(attribute_heap(state_, areas_, breakdown_));
    // The kernel gives anonymous memory from its pool of huge pages this name.
    if (state_.glibc && std::ranges::count(snapshot_.regions, "/anon_hugepage", &Region::path) != 0)
      breakdown_.missing.emplace_back("RSS does not count pages of hugetlbfs, so what lies in them is in no part");
    if (unlocated_ == 0) return;
    breakdown_.missing.push_back(
        fmt::format("the page map did not tell where {} lies, so it goes to the largest user of each mapping",
                    format_bytes(unlocated_)));
  }

 private:
  template <class Visit>
  void each_use(Span bounds, Visit visit) const {
    for (auto range = uses_.first_ending_after(bounds.start);
         range != uses_.ranges().end() && range->first < bounds.end; ++range) {
      const Span span{std::max(range->first, bounds.start), std::min(range->second.end, bounds.end)};
      if (span.start < span.end) visit(span, range->second.value);
    }
  }

  [[nodiscard]] const PlacedBlock* first_block_in(Span span) const {
    const auto block = std::ranges::lower_bound(state_.blocks, span.start, {}, &PlacedBlock::address);
    return block != state_.blocks.end() && block->address < span.end ? &*block : nullptr;
  }
  [[nodiscard]] bool holds_a_block(Span span) const { return first_block_in(span) != nullptr; }

  [[nodiscard]] Allocator allocator_of(Span span, const MemoryUse& use) const {
    const PlacedBlock* block = first_block_in(span);
    // pymalloc maps its arenas, and takes them from malloc only where it cannot.
    if (block != nullptr && block->from_pymalloc && (use.allocator != Allocator::glibc || use.part == Part::mappings))
      return Allocator::pymalloc;
    return use.allocator.value_or(state_.of_unseen_pages);
  }

  // An allocator also maps memory outside the calls that are hooked: as it starts, or on a thread of its own.
  [[nodiscard]] MemoryUse corrected(Span span, const MemoryUse& use) const {
    const bool doubtful =
        use.part == Part::unexplained || use.part == Part::mappings || use.kind == AnonymousKind::loader;
    return doubtful && holds_a_block(span) ? MemoryUse{some_heap, AnonymousKind::heap, 0, use.allocator} : use;
  }

  [[nodiscard]] std::optional<uint64_t> arena_at(const Region& region, uint64_t address) const {
    if (region.kind == MappingKind::heap) return 0;
    const auto heap = std::ranges::upper_bound(snapshot_.arena_heaps, address, {},
                                               [](const Snapshot::ArenaHeap& each) { return each.span.end; });
    if (heap == snapshot_.arena_heaps.end() || heap->span.start > address) return std::nullopt;
    return heap->arena;
  }

  // The kernel and the ledger both join neighbours, so one use may hold several heaps.
  void add_area(const Region& region, Span span, Allocator allocator, bool inherited) {
    const auto& heaps = snapshot_.arena_heaps;
    auto heap = std::ranges::upper_bound(heaps, span.start, {}, [](const auto& each) { return each.span.end; });
    while (span.start < span.end) {
      uint64_t end = span.end;
      if (heap != heaps.end())
        end = std::min(end, heap->span.start > span.start ? heap->span.start : (heap++)->span.end);
      const auto arena = allocator == Allocator::glibc ? arena_at(region, span.start) : std::nullopt;
      if (end > span.start) areas_.push_back({{span.start, end}, allocator, arena, inherited});
      span.start = end;
    }
  }

  // The kernel may have joined the mappings of several calls, which then share its bytes by their sizes.
  void add_file_pages(Part part, const Region& region, uint64_t bytes) {
    if (bytes == 0) return;
    Share& share = breakdown_[part];
    share.bytes += bytes;
    uint64_t size = region.span.size();
    each_use(region.span, [&](Span span, const MemoryUse& use) {
      const auto piece = static_cast<uint64_t>(static_cast<unsigned __int128>(bytes) * span.size() / size);
      const StackIndex stack = use.part == Part::mappings ? use.stack : 0;
      if (piece != 0) share.mappings.push_back({name_of(region.kind), region.path, piece, stack});
      bytes -= piece;
      size -= span.size();
    });
  }

  void add_file(const Region& region) {
    breakdown_.rss += region.resident;
    if (contains(snapshot_.profiler, region.span.start)) {
      breakdown_[Part::profiler].bytes += region.resident;
      if (region.resident != 0)
        breakdown_[Part::profiler].mappings.push_back({name_of(region.kind), region.path, region.resident});
      return;
    }
    add_file_pages(Part::files, region, region.resident - region.written);
    add_file_pages(Part::written_files, region, region.written);
    if (!region.path.empty()) last_file_ = region.path;
  }

  void add_anonymous(const Region& region) {
    const uint64_t located = bytes_within(snapshot_.present, region.span);
    uint64_t unlocated = region.resident - std::min(region.resident, located);
    breakdown_.rss += located + unlocated;
    unlocated_ += unlocated;
    const bool whole = unlocated == 0;
    const bool usable = !region.permissions.starts_with("---");
    if (!usable) breakdown_.reserved += region.span.size() - located - unlocated;

    uint64_t unshared = unshared_older_bytes(region);
    uint64_t largest = 0;
    if (!whole) each_use(region.span, [&](Span span, const MemoryUse&) { largest = std::max(largest, span.size()); });
    each_use(region.span, [&](Span span, const MemoryUse& assigned) {
      const MemoryUse use = corrected(span, assigned);
      uint64_t resident =
          bytes_within(snapshot_.present, span) + (span.size() == largest ? std::exchange(unlocated, 0) : 0);
      const bool may_hold_blocks = use.part == some_heap || (use.part == Part::inherited && holds_a_block(span));
      const uint64_t older = older_bytes(span, use);
      const uint64_t own = std::min(unshared, older);
      unshared -= own;
      if (may_hold_blocks && state_.heap_recorded && whole) {
        older_heap_ += older;
        unshared_heap_ += own;
        return add_area(region, span, allocator_of(span, assigned), use.part == Part::inherited);
      }

      const std::string_view path = use.kind == AnonymousKind::bss ? last_file_ : region.path;
      resident -= add_copied(own, use.kind, path);
      if (use.part == Part::inherited) {
        const uint64_t touched = bytes_within(snapshot_.present, span) - older;
        add(breakdown_[Part::touched_since], touched, use.kind, 0, path);
        resident -= touched;
      }
      add(breakdown_[use.part], resident, use.kind, use.stack, path);
      if (use.part == Part::mappings && usable) {
        add(breakdown_.untouched_mappings, span.size() - std::min(span.size(), resident), use.kind, use.stack);
      }
    });
  }

  // Resident since before the fork or the attach.
  [[nodiscard]] uint64_t older_bytes(Span span, const MemoryUse& use) const {
    if (use.part != Part::inherited && use.kind != AnonymousKind::bss) return 0;
    return excess(bytes_within(snapshot_.present, span), bytes_within(snapshot_.touched, span));
  }

  // The kernel counts shared pages only for a whole mapping, but none that is newer than the fork can be one.
  [[nodiscard]] uint64_t unshared_older_bytes(const Region& region) const {
    if (may_be_copied_ == 0 || region.permissions.ends_with('s')) return 0;
    uint64_t older = 0;
    each_use(region.span, [&](Span span, const MemoryUse& use) { older += older_bytes(span, use); });
    return excess(older, region.shared);
  }

  // A page also stops being shared when the parent exits. So no more count as copied than the faults account for.
  uint64_t add_copied(uint64_t unshared, AnonymousKind kind, std::string_view path = {}) {
    const uint64_t bytes = std::min(unshared, may_be_copied_);
    may_be_copied_ -= bytes;
    add(breakdown_[Part::copied], bytes, kind, 0, path);
    return bytes;
  }

  void add_inherited(InheritedHeap heap) {
    const uint64_t touched = std::min(heap.touched, heap.bytes);
    const uint64_t older = heap.bytes - touched;
    // The child's own blocks in the older pages have made those unshared too, and are counted already.
    const uint64_t copied =
        add_copied(std::min(older, excess(unshared_heap_, excess(older_heap_, older))), AnonymousKind::heap);
    add(breakdown_[Part::touched_since], touched, AnonymousKind::heap);
    add(breakdown_[Part::inherited], older - copied, AnonymousKind::heap);
  }

  const SnapshotState& state_;
  const Snapshot& snapshot_;
  Breakdown& breakdown_;
  RangeMap<MemoryUse> uses_;
  std::vector<HeapArea> areas_;
  std::string_view last_file_;
  uint64_t unlocated_ = 0;
  uint64_t may_be_copied_;
  // The pages of the inherited heap that were resident at the fork: all, and those that no other process has now.
  uint64_t older_heap_ = 0;
  uint64_t unshared_heap_ = 0;
};

}  // namespace

void attribute_rss(const SnapshotState& state, Breakdown& breakdown) {
  breakdown.heap_known = state.heap_recorded;
  breakdown.sharing = state.snapshot.sharing;
  RssAttribution(state, breakdown).run();
}

}  // namespace tinyprof::analyzer
