// The live blocks that begin in one 32 KiB stretch of addresses.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace tinyprof::runner {

// An open-addressing hash table. A block's home slot is its offset in granules, modulo the table's size. The granule is
// small enough that no two blocks start in the same one. So neighbours in the heap are neighbours here, and a table
// with a slot for every granule has no collisions. A smaller table resolves them by Robin Hood probing.
class BlockBucket {
 public:
  static constexpr unsigned offset_bits = 15;

  //   bit 63  61 | 60  17 | 16  15 | 14    0        bit 63  25 | 24         0
  //   context    | id     | maker  | offset         size       | context >> 3
  struct Slot {
    static constexpr unsigned context_bits = 28;
    static constexpr unsigned size_bits = 39;

    uint64_t low = 0;  // 0: it is empty.
    uint64_t high = 0;

    static Slot of(uint64_t address, uint64_t id, uint64_t maker, uint64_t size, uint64_t context) {
      return {offset_of(address) | maker << 15 | id << 20 >> 3 | context << 61, size << 25 | context >> 3};
    }
    [[nodiscard]] uint64_t id() const { return low << 3 >> 20; }
    [[nodiscard]] uint8_t maker() const { return low >> 15 & 3; }
    [[nodiscard]] uint64_t size() const { return high >> 25; }
    [[nodiscard]] uint32_t context() const { return static_cast<uint32_t>(low >> 61 | high << 39 >> 36); }
    [[nodiscard]] bool empty() const { return low == 0; }
    [[nodiscard]] uint32_t offset() const { return offset_of(low); }
  };

  static constexpr uint32_t offset_of(uint64_t address) { return address % (1U << offset_bits); }

  // Makes the table, for a first block of this size. The allocator is likely to fill it as it did the bucket before.
  void open(uint64_t size, const BlockBucket& before);
  [[nodiscard]] bool is_open() const { return slots_ != nullptr; }

  [[nodiscard]] const Slot* first_choice(uint32_t offset) const { return slots_.get() + home(offset); }

  // False, having done nothing, if the block's first choice is taken.
  [[gnu::always_inline]] bool add_directly(Slot slot) {
    Slot& place = slots_[home(slot.offset())];
    if (!place.empty()) return false;
    place = slot;
    ++count_;
    return true;
  }
  // Gives what was at that offset before. With `compact`, the table grows only when it is crowded.
  Slot add(Slot slot, bool compact);

  // Empty if there is no such block.
  [[gnu::always_inline]] Slot take(uint32_t offset) {
    const uint32_t place = home(offset);
    const Slot slot = slots_[place];
    if (colliding_ != 0 || slot.offset() != offset || slot.empty()) return take_anywhere(offset);
    slots_[place].low = 0;
    --count_;
    return slot;
  }

  // With the empty ones.
  [[nodiscard]] std::span<const Slot> table() const { return {slots_.get(), slots()}; }
  // Without them, by offset.
  void copy_in_order(std::vector<Slot>& slots) const;
  [[nodiscard]] uint32_t count() const { return count_; }
  [[nodiscard]] uint32_t slots() const { return is_open() ? mask_ + 1 : 0; }

 private:
  [[nodiscard]] uint32_t home(uint32_t offset) const { return offset >> granule_bits_ & mask_; }
  [[nodiscard]] uint32_t after(uint32_t place) const { return (place + 1) & mask_; }
  [[nodiscard]] uint32_t distance(uint32_t place) const { return (place - home(slots_[place].offset())) & mask_; }
  Slot* find_granule(uint32_t offset);
  uint32_t insert(Slot slot);
  Slot take_anywhere(uint32_t offset);
  void rebuild(uint32_t slots, unsigned granule_bits);

  std::unique_ptr<Slot[]> slots_;
  uint16_t mask_ = 0;
  uint16_t count_ = 0;
  uint16_t colliding_ = 0;  // How many are not at their first choice.
  uint8_t granule_bits_ = 0;
};

}  // namespace tinyprof::runner
