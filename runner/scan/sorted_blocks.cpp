#include "runner/scan/sorted_blocks.h"

#include <bit>
#include <span>

namespace tinyprof::runner {
namespace {

constexpr uint64_t widest_gap_in_region = 16 << 20;

// Some numbers are left for the roots.
size_t checked_count(const BlockIndex& index) {
  const size_t count = index.count();
  if (count > no_block / 2) throw std::bad_alloc();
  return count;
}

}  // namespace

SortedBlocks::SortedBlocks(const BlockIndex& index, absl::flat_hash_set<uint32_t> cookie_stacks)
    : spans_(checked_count(index)),
      ids_(spans_.size()),
      stacks_(spans_.size()),
      cookie_stacks_(std::move(cookie_stacks)),
      cells_(2 * spans_.size()) {
  index.for_each_by_address([&](const HeapBlock& block) {
    if (count_ != 0 && block.address < std::max(spans_[count_ - 1].end, spans_[count_ - 1].start + 1)) {
      overlapped_.push_back(count_ - 1);
    }
    spans_[count_] = {block.address, block.address + block.size};
    ids_[count_] = block.id;
    stacks_[count_++] = block.stack;
    const uint64_t last_zone = std::min(block.address + block.size, arch::address_limit - 1) >> zone_bits;
    for (uint64_t zone = block.address >> zone_bits; zone <= last_zone; ++zone) used_zones_[zone] = 1;
  });
  for (BlockNumber first = 0, next = 1; first < count_; ++next) {
    if (next < count_ && spans_[next].start - spans_[next - 1].start <= widest_gap_in_region) continue;
    add_region(std::exchange(first, next), next);
  }
  if (count_ != 0) lowest_ = spans_[0].start;
  recent_ = regions_.data();
}

void SortedBlocks::add_region(BlockNumber first, BlockNumber end) {
  const uint64_t start = spans_[first].start;
  const uint64_t extent = spans_[end - 1].start - start;
  const auto cell_bits = static_cast<unsigned>(std::bit_width(extent / (end - first)));
  const Region& region = regions_.emplace_back(
      Region{start, end < count_ ? spans_[end].start : UINT64_MAX, cells_used_, extent >> cell_bits, cell_bits});
  BlockNumber block = first;
  for (uint64_t cell = 0; cell <= region.last_cell + 1; ++cell) {
    while (block + 1 < end && spans_[block + 1].start <= start + (cell << cell_bits)) ++block;
    cells_[cells_used_++] = block;
  }
}

BlockNumber SortedBlocks::first_from(uint64_t address) const {
  return address <= lowest_ ? 0 : last_up_to({address - 1, cell_of(address - 1)}) + 1;
}

PageArray<uint64_t> SortedBlocks::reduce_to_sizes() {
  PageArray<uint64_t> sizes = std::move(ids_);
  for (BlockNumber block = 0; block < count_; ++block) sizes[block] = spans_[block].size();
  PageArray<Span>(0).swap(spans_);
  return sizes;
}

}  // namespace tinyprof::runner
