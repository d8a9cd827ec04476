// The live heap blocks of an image, by address. It is a directory of small hash tables (BlockBucket), so that growing
// one stays within the processor's cache.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "runner/events/block_bucket.h"
#include "shared/arch/arch.h"

namespace tinyprof::runner {

struct HeapBlock {
  enum Maker : uint8_t {  // The odd ones are operators.
    malloc,
    new_on_malloc,  // Its `malloc` has the id before this one.
    pymalloc,
    new_alone,  // An allocator's own operator.
  };
  uint64_t address;
  uint64_t id;  // From 1.
  uint32_t scope;
  uint64_t size;
  Maker maker;
  uint32_t stack;  // The id of the stack that last sized it.

  static constexpr bool is_operator(Maker maker) { return maker % 2 != 0; }
};

// A call that frees is recorded when it has returned, and by then another thread may have been given the address. The
// older block is then displaced, and the stamp that was taken before the call tells which of the two it freed.
class BlockIndex {
 public:
  // Probes only the bucket's first choice of directory entry. After a collision the prefetch is wasted, which is
  // harmless.
  [[gnu::always_inline]] void prefetch(uint64_t address) const {
    if (slots_ * sizeof(BlockBucket::Slot) < 64 << 10) return;
    arch::prefetch(directory_[home(number_of(address))].bucket.first_choice(BlockBucket::offset_of(address)));
  }

  [[gnu::always_inline]] void add(const HeapBlock& block, uint64_t stamp) {
    BlockBucket::Slot slot = BlockBucket::Slot::of(block.address, block.id, block.maker, block.size, context_of(block));
    BlockBucket& bucket = entry_for(number_of(block.address)).bucket;
    if (!bucket.is_open() || !bucket.add_directly(slot)) [[unlikely]] {
      add_slowly(block.address, slot, stamp);
    }
  }

  // Removes the block that a call with this stamp gave up. If there is none, the result has the id 0.
  [[gnu::always_inline]] HeapBlock take(uint64_t address, uint64_t release_stamp) {
    BlockBucket::Slot slot;
    if (!displaced_.empty()) [[unlikely]] {
      slot = take_displaced(address, release_stamp);
    }
    if (BlockBucket& bucket = entry_for(number_of(address)).bucket; slot.empty() && bucket.is_open()) [[likely]] {
      slot = bucket.take(BlockBucket::offset_of(address));
      if (compact() && bucket.count() == 0) emptied(number_of(address));
    }
    return block_of(slot, address);
  }

  // Calls visit(const HeapBlock&) for each that is not displaced.
  void for_each(auto visit) const {
    for (const auto& [number, bucket] : directory_) {
      for (const BlockBucket::Slot& slot : bucket.table()) {
        if (!slot.empty()) visit(block_of(slot, (number - 1) << BlockBucket::offset_bits | slot.offset()));
      }
    }
  }

  // These two include the displaced blocks.
  [[nodiscard]] size_t count() const;
  void for_each_by_address(auto visit) const {
    std::vector<const Entry*> entries;
    for (const Entry& entry : directory_) {
      if (entry.bucket.count() != 0) entries.push_back(&entry);
    }
    std::ranges::sort(entries, {}, &Entry::number);
    std::vector<Displaced> displaced = displaced_;
    std::ranges::sort(displaced, std::greater(), &Displaced::address);
    const auto visit_displaced_up_to = [&](uint64_t address) {
      for (; !displaced.empty() && displaced.back().address <= address; displaced.pop_back()) {
        visit(block_of(displaced.back().slot, displaced.back().address));
      }
    };
    std::vector<BlockBucket::Slot> slots;
    for (const Entry* entry : entries) {
      entry->bucket.copy_in_order(slots);
      for (const BlockBucket::Slot slot : slots) {
        const uint64_t address = (entry->number - 1) << BlockBucket::offset_bits | slot.offset();
        visit_displaced_up_to(address);
        visit(block_of(slot, address));
      }
    }
    visit_displaced_up_to(UINT64_MAX);
  }

  [[nodiscard]] size_t displaced() const { return displaced_.size(); }
  // Gives up waiting for the free of the block that was displaced first.
  HeapBlock take_oldest_displaced();

 private:
  struct Entry {
    uint64_t number = 0;  // 0: the place is empty.
    BlockBucket bucket;
  };
  struct Displaced {
    uint64_t address;
    BlockBucket::Slot slot;
    uint64_t until;  // The stamp of the block that took its address.
  };

  // A slot has no room for a scope or a huge size. Its context is the stack's id, or else stands for one of these.
  struct WideContext {
    uint32_t stack;
    uint32_t scope;
    uint64_t high_size;  // The bits that the slot lacks.
  };
  static constexpr uint32_t first_wide_context = 1 << (BlockBucket::Slot::context_bits - 1);

  [[gnu::always_inline]] uint32_t context_of(const HeapBlock& block) {
    const bool fits =
        (block.scope | block.size >> BlockBucket::Slot::size_bits | block.stack / first_wide_context) == 0;
    return __builtin_expect(fits, 1) ? block.stack : wide_context_of(block.stack, block.scope, block.size);
  }
  [[nodiscard, gnu::always_inline]] HeapBlock block_of(BlockBucket::Slot slot, uint64_t address) const {
    WideContext context{slot.context(), 0, 0};
    if (context.stack >= first_wide_context) [[unlikely]] {
      context = wide_contexts_[context.stack - first_wide_context];
    }
    return {address,
            slot.id(),
            context.scope,
            slot.size() | context.high_size << BlockBucket::Slot::size_bits,
            static_cast<HeapBlock::Maker>(slot.maker()),
            context.stack};
  }
  uint32_t wide_context_of(uint32_t stack, uint32_t scope, uint64_t size);

  static uint64_t number_of(uint64_t address) { return (address >> BlockBucket::offset_bits) + 1; }
  [[nodiscard]] size_t home(uint64_t number) const { return number * 0x9e3779b97f4a7c15 >> shift_; }
  // The entry that has the bucket, or the empty one where it belongs.
  [[gnu::always_inline]] Entry& entry_for(uint64_t number) {
    size_t place = home(number);
    while (__builtin_expect(directory_[place].number != number && directory_[place].number != 0, 0)) {
      place = (place + 1) & (directory_.size() - 1);
    }
    return directory_[place];
  }
  // Until the tables take 16 MiB, speed comes first: any collision doubles one, and an empty one stays.
  [[nodiscard]] bool compact() const { return slots_ * sizeof(BlockBucket::Slot) > 16 << 20; }

  void add_slowly(uint64_t address, BlockBucket::Slot slot, uint64_t stamp);
  BlockBucket::Slot take_displaced(uint64_t address, uint64_t release_stamp);
  void emptied(uint64_t number);
  void make_room();

  unsigned shift_ = 64 - 6;  // Takes a hash to a place.
  std::vector<Entry> directory_ = std::vector<Entry>(64);
  size_t slots_ = 0;  // Of all buckets.
  size_t entries_ = 0;
  uint64_t last_emptied_ = 0;
  std::vector<Displaced> displaced_;  // Oldest first.
  std::vector<WideContext> wide_contexts_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint64_t>, uint32_t> wide_context_numbers_;
};

}  // namespace tinyprof::runner
