// The live blocks that begin in one 32 KiB stretch of addresses.
#pragma once

#include <cstdint>
#include <memory>

namespace tinyprof::runner {

inline constexpr uint32_t max_scopes = 1 << 20;

struct Block {
  enum Maker : uint8_t {
    malloc,
    new_on_malloc,  // Its `malloc` has the id before this one.
    new_alone,      // An allocator's own operator.
  };
  uint64_t address;
  uint64_t id;  // From 1.
  uint32_t scope;
  uint64_t size;
  Maker maker;
};

// A block's first choice of slot is its offset in grains, modulo the table's size. The grain is so fine that no two
// blocks begin in one. So neighbours in the heap are neighbours here, and in a table that has a slot for every grain
// none collide. In a smaller one, those that collide follow in the order of their first choices (Robin Hood).
class Zone {
 public:
  static constexpr unsigned offset_bits = 15;

  //   bit 63  61 | 60  17 | 16  15 | 14    0        bit 63    17 | 16     0
  //   scope      | id     | maker  | offset         size         | scope >> 3
  struct Slot {
    uint64_t low = 0;  // 0: it is empty.
    uint64_t high = 0;

    static Slot of(const Block& block) {
      return {
          offset_of(block.address) | uint64_t{block.maker} << 15 | block.id << 20 >> 3 | uint64_t{block.scope} << 61,
          block.size << 17 | block.scope >> 3};
    }
    [[nodiscard]] Block block(uint64_t address) const {
      return {address, low << 3 >> 20, static_cast<uint32_t>(low >> 61 | high << 47 >> 44), high >> 17,
              static_cast<Block::Maker>(low >> 15 & 3)};
    }
    [[nodiscard]] bool empty() const { return low == 0; }
    [[nodiscard]] uint32_t offset() const { return offset_of(low); }
  };

  static constexpr uint32_t offset_of(uint64_t address) { return address % (1U << offset_bits); }

  // Makes the table, for a first block of this size. The allocator is likely to fill it as it did the zone before.
  void open(uint64_t size, const Zone& before);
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
  // Gives what was at that offset before. `thrifty`: the table is to grow only when it is crowded.
  Slot add(Slot slot, bool thrifty);

  // Empty if there is no such block.
  [[gnu::always_inline]] Slot take(uint32_t offset) {
    const uint32_t place = home(offset);
    const Slot slot = slots_[place];
    if (colliding_ != 0 || slot.offset() != offset || slot.empty()) return take_anywhere(offset);
    slots_[place].low = 0;
    --count_;
    return slot;
  }

  [[nodiscard]] uint32_t count() const { return count_; }
  [[nodiscard]] uint32_t slots() const { return is_open() ? mask_ + 1 : 0; }

 private:
  [[nodiscard]] uint32_t home(uint32_t offset) const { return offset >> grain_bits_ & mask_; }
  [[nodiscard]] uint32_t after(uint32_t place) const { return (place + 1) & mask_; }
  [[nodiscard]] uint32_t distance(uint32_t place) const { return (place - home(slots_[place].offset())) & mask_; }
  Slot* find_grain(uint32_t offset);
  uint32_t insert(Slot slot);
  Slot take_anywhere(uint32_t offset);
  void rebuild(uint32_t slots, unsigned grain_bits);

  std::unique_ptr<Slot[]> slots_;
  uint16_t mask_ = 0;
  uint16_t count_ = 0;
  uint16_t colliding_ = 0;  // How many are not at their first choice.
  uint8_t grain_bits_ = 0;
};

}  // namespace tinyprof::runner
