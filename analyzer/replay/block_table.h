// A map from the keys of live blocks to a small value, built for allocation ids, which rise and mostly die young.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "shared/arch/arch.h"

namespace tinyprof::analyzer {

// Keys are taken in pages of 64 neighbours. A block is in one of three places:
//   young   the newest pages, in full, in a ring that fits the processor's cache;
//   packed  pages that left the ring with many survivors: their values in a row, and no keys;
//   loose   all others, hashed one by one.
// Programs free what they keep in about the order, or the reverse order, of its birth, so they walk the packed pages.
template <class Value>
class BlockTable {
 public:
  // The pointer lasts until the next insert or erase.
  Value* find(uint64_t key) {
    if (young(key).holds(key)) return &young_value(key);
    return key > highest_old_ ? nullptr : find_old(key);
  }

  Value& insert(uint64_t key, const Value& value) { return insert(key) = value; }
  // The caller sets the value.
  Value& insert(uint64_t key) {
    assert(find(key) == nullptr);
    YoungPage& page = young(key);
    if (page.number != key / page_keys) make_young(key);
    page.live |= bit_of(key);
    return young_value(key);
  }

  void erase(uint64_t key) {
    assert(find(key) != nullptr);
    YoungPage& page = young(key);
    if (!page.holds(key)) return erase_old(key);
    page.live &= ~bit_of(key);
  }

  // Whether the old blocks are too many for the processor's cache.
  [[nodiscard]] bool is_large() const { return packed_.size() > 1024 || loose_[0].size() > 512; }

  void prefetch_young(uint64_t key) const { arch::prefetch(young_values_.data() + (key & (young_values_.size() - 1))); }
  // Finding an old block takes two loads, one after the other. These start them early, first one and then the other.
  // They must be inlined whole, since a compiler drops a call whose only effect is one of Abseil's prefetches.
  [[gnu::always_inline, gnu::flatten]] void prefetch_page(uint64_t key) {
    if (key > highest_old_ || key / page_keys == last_number_) return;
    packed_.prefetch(key / page_keys);
  }
  [[gnu::always_inline, gnu::flatten]] void prefetch_value(uint64_t key) {
    const uint64_t number = key / page_keys;
    // The last page used, or one beside it: the processor foresees such a sweep by itself.
    const bool in_sweep = number - last_number_ + 1 <= 2 && last_page_ != nullptr;
    if (key > highest_old_ || in_sweep) return;
    // Not through packed(), which would forget the last page.
    if (const auto found = packed_.find(number); found != packed_.end()) {
      return arch::prefetch(found->second.place_of(key));
    }
    loose(key).prefetch(key);
  }

  // Calls visit(key, value) for each entry, in no particular order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const YoungPage& page : young_) {
      for_each_key(page.number, page.live, [&](uint64_t key) { visit(key, young_values_[key % young_keys]); });
    }
    for (const auto& entry : packed_) {
      const PackedPage& page = entry.second;
      for_each_key(entry.first, page.live, [&](uint64_t key) { visit(key, std::as_const(*page.place_of(key))); });
    }
    for (const LooseMap& map : loose_) {
      for (const auto& [key, value] : map) visit(key, value);
    }
  }

 private:
  static constexpr uint64_t page_keys = 64;
  static constexpr size_t young_pages = 512;
  static constexpr size_t young_keys = young_pages * page_keys;
  static constexpr int min_packed = 6;  // Fewer take less memory loose.
  static constexpr uint64_t no_page = UINT64_MAX;

  static constexpr uint64_t bit_of(uint64_t key) { return uint64_t{1} << (key % page_keys); }

  struct YoungPage {
    uint64_t number = no_page;
    uint64_t live = 0;
    [[nodiscard]] bool holds(uint64_t key) const { return number == key / page_keys && (live & bit_of(key)) != 0; }
  };

  struct PackedPage {
    uint64_t stored = 0;  // The keys that have a place in `values`.
    uint64_t live = 0;
    std::unique_ptr<Value[]> values;
    int erasures_left = 0;  // Until it is packed again.
    [[nodiscard]] Value* place_of(uint64_t key) const {
      return values.get() + (stored == ~0ULL ? key % page_keys : std::popcount(stored & (bit_of(key) - 1)));
    }
  };

  using LooseMap = absl::flat_hash_map<uint64_t, Value>;

  template <class Visit>
  static void for_each_key(uint64_t number, uint64_t bits, Visit visit) {
    for (; bits != 0; bits &= bits - 1) visit(number * page_keys + std::countr_zero(bits));
  }

  YoungPage& young(uint64_t key) { return young_[key / page_keys % young_pages]; }
  Value& young_value(uint64_t key) { return young_values_[key % young_keys]; }

  PackedPage* packed(uint64_t key) {
    if (key / page_keys != last_number_) {
      last_number_ = key / page_keys;
      const auto found = packed_.find(last_number_);
      last_page_ = found == packed_.end() ? nullptr : &found->second;
    }
    return last_page_;
  }

  // There are many maps, so that growing one never holds two copies of everything. Squaring gives them unequal shares,
  // so that they double at different times and are never all half empty.
  LooseMap& loose(uint64_t key) {
    const uint64_t spread = 256 + ((key * 0x9e3779b97f4a7c15) >> 56);
    return loose_[((spread * spread) >> 12) - 16];
  }

  [[gnu::noinline]] Value* find_old(uint64_t key) {
    const PackedPage* page = packed(key);
    if (page != nullptr && (page->live & bit_of(key)) != 0) return page->place_of(key);
    LooseMap& map = loose(key);
    const auto found = map.find(key);
    return found == map.end() ? nullptr : &found->second;
  }

  [[gnu::noinline]] void erase_old(uint64_t key) {
    PackedPage* page = packed(key);
    if (page == nullptr || (page->live & bit_of(key)) == 0) {
      loose(key).erase(key);
      return;
    }
    page->live &= ~bit_of(key);
    // A page that is being swept is soon gone, and is not worth packing again until the sweep leaves it.
    --page->erasures_left;
    if (swept_ != key / page_keys) repack_if_sparse(std::exchange(swept_, key / page_keys));
  }

  // Repacks a page to free the room of its dead blocks, if there are many.
  void repack_if_sparse(uint64_t number) {
    const auto found = packed_.find(number);
    if (found == packed_.end() || found->second.erasures_left > 0) return;
    const PackedPage page = std::move(found->second);
    packed_.erase(found);
    store(number, page.live, [&](uint64_t key) { return *page.place_of(key); });
  }

  // Moves the key's page into the ring of young pages, and evicts the page that was there.
  [[gnu::noinline]] void make_young(uint64_t new_key) {
    const size_t needed = (new_key % young_keys | (page_keys - 1)) + 1;
    if (young_values_.size() < needed) young_values_.resize(std::bit_ceil(needed));
    YoungPage& page = young(new_key);
    const uint64_t number = std::exchange(page.number, new_key / page_keys);
    if (page.live == 0) return;
    highest_old_ = std::max(highest_old_, number * page_keys + (page_keys - 1));
    store(number, std::exchange(page.live, 0), [&](uint64_t key) { return young_value(key); });
  }

  template <class ValueOf>
  void store(uint64_t number, uint64_t live, ValueOf value_of) {
    last_number_ = no_page;
    const int count = std::popcount(live);
    if (count < min_packed || packed_.contains(number)) {
      return for_each_key(number, live, [&](uint64_t key) { loose(key).emplace(key, value_of(key)); });
    }
    PackedPage page{live, live, std::make_unique_for_overwrite<Value[]>(count), count * 3 / 8};
    Value* place = page.values.get();
    for_each_key(number, live, [&](uint64_t key) { *place++ = value_of(key); });
    packed_.emplace(number, std::move(page));
  }

  std::vector<YoungPage> young_{young_pages};
  // Doubles as it is used, since most processes of a tree are small.
  std::vector<Value> young_values_ = std::vector<Value>(page_keys);
  absl::flat_hash_map<uint64_t, PackedPage> packed_;  // By the page's number.
  std::array<LooseMap, 48> loose_;
  uint64_t highest_old_ = 0;
  uint64_t swept_ = no_page;        // The packed page of the last erasure.
  uint64_t last_number_ = no_page;  // What packed() last looked up, and found.
  PackedPage* last_page_ = nullptr;
};

}  // namespace tinyprof::analyzer
