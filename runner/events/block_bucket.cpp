#include "runner/events/block_bucket.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tinyprof::runner {
namespace {

constexpr unsigned usual_granule_bits = 5;  // glibc's least chunk.
// The most occupied slots that an insertion may probe before the table grows.
constexpr uint32_t longest_run = 32;
constexpr uint32_t few_blocks = 8;

constexpr unsigned floor_log2(uint64_t number) { return static_cast<uint32_t>(std::bit_width(number | 1) - 1); }

}  // namespace

void BlockBucket::open(uint64_t size, const BlockBucket& before) {
  const unsigned granule_bits = std::clamp(floor_log2(size), usual_granule_bits, offset_bits);
  if (before.count_ < few_blocks) return rebuild(2, granule_bits);
  const uint32_t slots = std::min(before.slots(), std::bit_ceil(before.count_ * 4U / 3));
  rebuild(slots, std::min<unsigned>(granule_bits, before.granule_bits_));
}

// The block that begins in the same granule, if there is one.
BlockBucket::Slot* BlockBucket::find_granule(uint32_t offset) {
  for (uint32_t place = home(offset), steps = 0; !slots_[place].empty(); place = after(place), ++steps) {
    if ((slots_[place].offset() ^ offset) >> granule_bits_ == 0) return &slots_[place];
    if (distance(place) < steps) break;
  }
  return nullptr;
}

// There must be an empty slot. Gives how far away it was.
uint32_t BlockBucket::insert(Slot slot) {
  uint32_t place = home(slot.offset());
  uint32_t run = 0;
  for (; !slots_[place].empty() && distance(place) >= run; ++run) place = after(place);
  if (run != 0) ++colliding_;
  for (; !slots_[place].empty(); place = after(place), ++run) {
    if (distance(place) == 0) ++colliding_;
    std::swap(slot, slots_[place]);
  }
  slots_[place] = slot;
  return run;
}

BlockBucket::Slot BlockBucket::add(Slot slot, bool compact) {
  if (Slot* other = find_granule(slot.offset())) {
    if (other->offset() == slot.offset()) return std::exchange(*other, slot);
    const uint32_t gap = std::max(other->offset(), slot.offset()) - std::min(other->offset(), slot.offset());
    rebuild(slots(), floor_log2(gap));
  }
  const uint32_t granules = 1U << (offset_bits - granule_bits_);
  if (slots() < granules && (!compact || count_ >= slots() * 3 / 4)) rebuild(2 * slots(), granule_bits_);
  ++count_;
  if (insert(slot) > longest_run) rebuild(2 * slots(), granule_bits_);
  return {};
}

BlockBucket::Slot BlockBucket::take_anywhere(uint32_t offset) {
  Slot* const found = find_granule(offset);
  if (found == nullptr || found->offset() != offset) return {};
  uint32_t gap = static_cast<uint32_t>(found - slots_.get());
  if (distance(gap) != 0) --colliding_;
  const Slot slot = std::exchange(*found, {});
  for (uint32_t place = after(gap); !slots_[place].empty() && distance(place) != 0; place = after(place)) {
    if (distance(place) == 1) --colliding_;
    slots_[std::exchange(gap, place)] = std::exchange(slots_[place], {});
  }
  --count_;
  return slot;
}

void BlockBucket::copy_in_order(std::vector<Slot>& slots) const {
  slots.clear();
  std::ranges::copy_if(table(), std::back_inserter(slots), [](Slot slot) { return !slot.empty(); });
  const auto offset = [](Slot slot) { return slot.offset(); };
  if (!std::ranges::is_sorted(slots, {}, offset)) std::ranges::sort(slots, {}, offset);
}

void BlockBucket::rebuild(uint32_t slots, unsigned granule_bits) {
  const std::span old(slots_.get(), this->slots());
  const std::unique_ptr<Slot[]> owner = std::exchange(slots_, std::make_unique<Slot[]>(slots));
  mask_ = static_cast<uint16_t>(slots - 1);
  granule_bits_ = static_cast<uint8_t>(granule_bits);
  colliding_ = 0;
  for (const Slot& slot : old) {
    if (!slot.empty()) insert(slot);
  }
}

}  // namespace tinyprof::runner
