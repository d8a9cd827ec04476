#include "runner/events/block_index.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace tinyprof::runner {

uint32_t BlockIndex::wide_context_of(uint32_t stack, uint32_t scope, uint64_t size) {
  const WideContext wide{stack, scope, size >> BlockBucket::Slot::size_bits};
  const auto [entry, added] =
      wide_context_numbers_.try_emplace({wide.stack, wide.scope, wide.high_size}, wide_contexts_.size());
  if (entry->second >= first_wide_context) throw std::bad_alloc();  // The tables have gigabytes by then.
  if (added) wide_contexts_.push_back(wide);
  return first_wide_context + entry->second;
}

void BlockIndex::add_slowly(uint64_t address, BlockBucket::Slot slot, uint64_t stamp) {
  const uint64_t number = number_of(address);
  if (entry_for(number).number == 0) {
    if (entries_ >= directory_.size() / 2) make_room();
    entry_for(number).number = number;
    ++entries_;
  }
  BlockBucket& bucket = entry_for(number).bucket;
  slots_ -= bucket.slots();
  if (!bucket.is_open()) bucket.open(block_of(slot, address).size, entry_for(number - 1).bucket);
  if (!bucket.add_directly(slot)) {
    if (const BlockBucket::Slot old = bucket.add(slot, compact()); !old.empty())
      displaced_.push_back({address, old, stamp});
  }
  slots_ += bucket.slots();
}

BlockBucket::Slot BlockIndex::take_displaced(uint64_t address, uint64_t release_stamp) {
  const auto found = std::ranges::find_if(
      displaced_, [&](const Displaced& entry) { return entry.address == address && release_stamp < entry.until; });
  if (found == displaced_.end()) return {};
  const BlockBucket::Slot slot = found->slot;
  displaced_.erase(found);
  return slot;
}

size_t BlockIndex::count() const {
  size_t count = displaced_.size();
  for (const Entry& entry : directory_) count += entry.bucket.count();
  return count;
}

HeapBlock BlockIndex::take_oldest_displaced() {
  const HeapBlock block = block_of(displaced_.front().slot, displaced_.front().address);
  displaced_.erase(displaced_.begin());
  return block;
}

// The last bucket to be emptied keeps its table, since a temporary at the heap's top empties one again and again.
void BlockIndex::emptied(uint64_t number) {
  if (number == last_emptied_) return;
  BlockBucket& bucket = entry_for(std::exchange(last_emptied_, number)).bucket;
  if (bucket.count() != 0) return;
  slots_ -= bucket.slots();
  bucket = {};
}

// Leaves out the empty buckets.
void BlockIndex::make_room() {
  entries_ = std::ranges::count_if(directory_, [](const Entry& entry) { return entry.bucket.count() != 0; });
  const size_t size = std::max(directory_.size(), std::bit_ceil(3 * entries_));
  shift_ = 64 - std::countr_zero(size);
  for (Entry& entry : std::exchange(directory_, std::vector<Entry>(size))) {
    if (entry.bucket.count() == 0) {
      slots_ -= entry.bucket.slots();
    } else {
      entry_for(entry.number) = std::move(entry);
    }
  }
}

}  // namespace tinyprof::runner
