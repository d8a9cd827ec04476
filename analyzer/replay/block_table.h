// A map from the keys of live blocks to a small value, built for allocation ids, which rise and mostly die young.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

namespace tinyprof::analyzer {

// New keys go to an array that fits the processor's cache. Those that outlive a lap of it move to hash maps, of
// which there are many so that growing one never holds two copies of everything. Key 0 is not allowed.
template <class Value>
class BlockTable {
 public:
  // The pointer lasts until the next insert or erase.
  Value* find(uint64_t key) {
    Slot& slot = young(key);
    if (slot.key == key) return &slot.value;
    if (key > highest_old_) return nullptr;
    Map& map = old(key);
    const auto found = map.find(key);
    return found == map.end() ? nullptr : &found->second;
  }

  // The key must not be in the table.
  Value& insert(uint64_t key, const Value& value) {
    Slot& slot = young(key);
    if (slot.key != 0) retire(slot);
    slot.key = key;
    return slot.value = value;
  }

  // The key must be in the table.
  void erase(uint64_t key) {
    Slot& slot = young(key);
    if (slot.key == key) {
      slot.key = 0;
    } else {
      old(key).erase(key);
    }
  }

  // Starts to load the memory that an operation on this key will need.
  void prefetch(uint64_t key) {
    const uint64_t present = young(key).key;
    const uint64_t far = key <= highest_old_ ? key : present;
    if (far != 0 && present != key) old(far).prefetch(far);
  }

  // Calls visit(key, value) for each entry, in no particular order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : young_) {
      if (slot.key != 0) visit(slot.key, slot.value);
    }
    for (const Map& map : old_) {
      for (const auto& [key, value] : map) visit(key, value);
    }
  }

 private:
  struct Slot {
    uint64_t key = 0;
    Value value{};
  };
  using Map = absl::flat_hash_map<uint64_t, Value>;
  static constexpr size_t young_size = 8192;

  Slot& young(uint64_t key) { return young_[key % young_size]; }

  // Squaring gives the maps unequal shares, so that they double at different times and are never all half empty.
  Map& old(uint64_t key) {
    const uint64_t spread = 256 + ((key * 0x9e3779b97f4a7c15) >> 56);
    return old_[((spread * spread) >> 12) - 16];
  }

  [[gnu::noinline]] void retire(const Slot& slot) {
    highest_old_ = std::max(highest_old_, slot.key);
    old(slot.key).emplace(slot.key, slot.value);
  }

  std::vector<Slot> young_{young_size};
  std::array<Map, 48> old_;
  uint64_t highest_old_ = 0;
};

}  // namespace tinyprof::analyzer
