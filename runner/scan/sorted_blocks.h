// The live blocks in order of address, and the question that a scan asks of every word: which block does it point into?
#pragma once

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runner/events/block_index.h"
#include "shared/base/page_array.h"
#include "shared/freestanding/span.h"

namespace tinyprof::runner {

// A block's place in that order.
using BlockNumber = uint32_t;
inline constexpr BlockNumber no_block = UINT32_MAX;

class SortedBlocks {
 public:
  // `cookie_stacks` are those that have made an array of 8 or 16 bytes with new[]. Throws std::bad_alloc.
  SortedBlocks(const BlockIndex& index, absl::flat_hash_set<uint32_t> cookie_stacks);

  [[nodiscard]] BlockNumber count() const { return count_; }
  [[nodiscard]] Span span(BlockNumber block) const { return spans_[block]; }
  [[nodiscard]] uint64_t id(BlockNumber block) const { return ids_[block]; }
  [[nodiscard]] uint32_t stack(BlockNumber block) const { return stacks_[block]; }
  // No lookup is possible afterwards.
  void drop_index() { PageArray<BlockNumber>(0).swap(cells_); }
  // Nor is anything but count() and stack().
  PageArray<uint64_t> reduce_to_sizes();

  // new[] may put the number of elements in front of them. With no element, the program's pointer is the block's end.
  [[nodiscard]] bool may_be_only_cookie(BlockNumber block) const {
    const uint64_t size = spans_[block].size();
    return !cookie_stacks_.empty() && (size == 8 || size == 16) && cookie_stacks_.contains(stacks_[block]);
  }
  void mark_as_empty_array(BlockNumber block) {
    is_empty_array_.resize(count_);
    is_empty_array_[block] = true;
  }

  // The blocks that a later one begins in. A block is live until its free is recorded, and by then another thread may
  // have been given a part of it.
  [[nodiscard]] const std::vector<BlockNumber>& overlapped() const { return overlapped_; }

  // The first block that begins at or after the address, or count().
  [[nodiscard]] BlockNumber first_from(uint64_t address) const;

  // False for most words that are no pointer. It has no branch, which would often be mispredicted.
  [[nodiscard, gnu::always_inline]] bool may_be_in_block(uint64_t address) const {
    return (static_cast<uint8_t>(address >= lowest_) & used_zones_[address >> zone_bits]) != 0;
  }

  // For such an address, a lookup in three steps. Each starts to load what the next needs, so that many can wait for
  // memory at once.
  struct Lookup {
    uint64_t address;
    const BlockNumber* cell;
  };
  [[nodiscard, gnu::always_inline]] Lookup begin_lookup(uint64_t address) const {
    const Lookup lookup{address, cell_of(address)};
    arch::prefetch(lookup.cell);
    return lookup;
  }
  [[gnu::always_inline]] void prefetch(Lookup lookup) const {
    arch::prefetch(&spans_[lookup.cell[0]]);
    arch::prefetch(&spans_[lookup.cell[1]]);
  }
  // Calls visit(BlockNumber) for each block that the word points into.
  [[gnu::always_inline]] void each_target(Lookup lookup, auto&& visit) const {
    const uint64_t address = lookup.address;
    const BlockNumber block = last_up_to(lookup);
    const Span span = spans_[block];
    if (address < span.end || address == span.start) visit(block);
    if (!is_empty_array_.empty()) {
      if (address == span.end && is_empty_array_[block]) visit(block);
      if (address == span.start && block != 0 && is_empty_array_[block - 1] && spans_[block - 1].end == address)
        visit(block - 1);
    }
    for (const BlockNumber outer : overlapped_) {
      if (spans_[outer].contains(address) || spans_[outer].start == address) visit(outer);
    }
  }

 private:
  static constexpr unsigned zone_bits = 32;

  // A run of blocks with no wide gap between their starts. It is cut into about as many cells as it has blocks.
  struct Region {
    uint64_t start;
    uint64_t end;  // Where the next begins.
    uint64_t first_cell;
    uint64_t last_cell;  // Counted from the first.
    unsigned cell_bits;
  };

  void add_region(BlockNumber first, BlockNumber end);

  [[nodiscard, gnu::always_inline]] const BlockNumber* cell_of(uint64_t address) const {
    if (address - recent_->start >= recent_->end - recent_->start) [[unlikely]] {
      recent_ = &*std::ranges::upper_bound(regions_, address, {}, &Region::end);
    }
    return &cells_[recent_->first_cell +
                   std::min((address - recent_->start) >> recent_->cell_bits, recent_->last_cell)];
  }

  // The last block that begins at or before the address.
  [[nodiscard, gnu::always_inline]] BlockNumber last_up_to(Lookup lookup) const {
    BlockNumber block = lookup.cell[0];
    for (BlockNumber left = lookup.cell[1] - block + 1; left > 1; left -= left / 2) {
      block += spans_[block + left / 2].start <= lookup.address ? left / 2 : 0;
    }
    return block;
  }

  BlockNumber count_ = 0;
  PageArray<Span> spans_;
  PageArray<uint64_t> ids_;
  PageArray<uint32_t> stacks_;
  absl::flat_hash_set<uint32_t> cookie_stacks_;
  std::vector<bool> is_empty_array_;  // Empty if no block is one.
  std::vector<BlockNumber> overlapped_;

  uint64_t lowest_ = UINT64_MAX;
  PageArray<uint8_t> used_zones_{arch::address_limit >> zone_bits};
  std::vector<Region> regions_;
  mutable const Region* recent_ = nullptr;
  PageArray<BlockNumber> cells_;  // The last block that begins at or before each cell. A region has one to spare.
  uint64_t cells_used_ = 0;
};

}  // namespace tinyprof::runner
