#include "runner/collector/zone.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

namespace tinyprof::runner {
namespace {

constexpr unsigned usual_grain_bits = 5;  // glibc's least chunk.
constexpr uint32_t longest_run = 32;      // Of taken slots that an insertion may pass.
constexpr uint32_t few_blocks = 8;

constexpr unsigned floor_log2(uint64_t number) { return std::bit_width(number | 1) - 1; }

}  // namespace

void Zone::open(uint64_t size, const Zone& before) {
  const unsigned grain_bits = std::clamp(floor_log2(size), usual_grain_bits, offset_bits);
  if (before.count_ < few_blocks) return rebuild(2, grain_bits);
  const uint32_t slots = std::min(before.slots(), std::bit_ceil(before.count_ * 4U / 3));
  rebuild(slots, std::min<unsigned>(grain_bits, before.grain_bits_));
}

// The block that begins in the same grain, if there is one.
Zone::Slot* Zone::find_grain(uint32_t offset) {
  for (uint32_t place = home(offset), steps = 0; !slots_[place].empty(); place = after(place), ++steps) {
    if ((slots_[place].offset() ^ offset) >> grain_bits_ == 0) return &slots_[place];
    if (distance(place) < steps) break;
  }
  return nullptr;
}

// There must be an empty slot. Gives how far away it was.
uint32_t Zone::insert(Slot slot) {
  uint32_t place = home(slot.offset());
  uint32_t run = 0;
  for (; !slots_[place].empty() && distance(place) >= run; ++run) place = after(place);
  colliding_ += run != 0 ? 1 : 0;
  for (; !slots_[place].empty(); place = after(place), ++run) {
    colliding_ += distance(place) == 0 ? 1 : 0;
    std::swap(slot, slots_[place]);
  }
  slots_[place] = slot;
  return run;
}

Zone::Slot Zone::add(Slot slot, bool thrifty) {
  if (Slot* other = find_grain(slot.offset())) {
    if (other->offset() == slot.offset()) return std::exchange(*other, slot);
    const uint32_t gap = std::max(other->offset(), slot.offset()) - std::min(other->offset(), slot.offset());
    rebuild(slots(), floor_log2(gap));
  }
  const uint32_t grains = 1U << (offset_bits - grain_bits_);
  if (slots() < grains && (!thrifty || count_ >= slots() * 3 / 4)) rebuild(2 * slots(), grain_bits_);
  ++count_;
  if (insert(slot) > longest_run) rebuild(2 * slots(), grain_bits_);
  return {};
}

Zone::Slot Zone::take_anywhere(uint32_t offset) {
  Slot* const found = find_grain(offset);
  if (found == nullptr || found->offset() != offset) return {};
  uint32_t gap = found - slots_.get();
  colliding_ -= distance(gap) != 0 ? 1 : 0;
  const Slot slot = std::exchange(*found, {});
  for (uint32_t place = after(gap); !slots_[place].empty() && distance(place) != 0; place = after(place)) {
    colliding_ -= distance(place) == 1 ? 1 : 0;
    slots_[std::exchange(gap, place)] = std::exchange(slots_[place], {});
  }
  --count_;
  return slot;
}

void Zone::rebuild(uint32_t slots, unsigned grain_bits) {
  const std::span old(slots_.get(), this->slots());
  const std::unique_ptr<Slot[]> owner = std::exchange(slots_, std::make_unique<Slot[]>(slots));
  mask_ = slots - 1;
  grain_bits_ = grain_bits;
  colliding_ = 0;
  for (const Slot& slot : old) {
    if (!slot.empty()) insert(slot);
  }
}

}  // namespace tinyprof::runner
