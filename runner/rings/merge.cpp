#include "runner/rings/merge.h"

#include <algorithm>

namespace tinyprof::runner {
namespace {

using protocol::Page;
using protocol::Type;

// A thread may be stopped, or killed, in the middle of its call. The others must not wait for it.
constexpr uint64_t max_hold_ns = 1'000'000'000;

bool maps_pages(const Record& record) {
  return record.head.type == Type::page && (record.head.call == Call::mmap || record.head.call == Call::mremap);
}

}  // namespace

uint32_t Merge::add(protocol::RingHeader* ring, uint64_t room) {
  const auto number = static_cast<uint32_t>(rings_.size());
  watched_.push_back(&rings_.emplace_back(ring, number, room));
  return number;
}

void Merge::watch(uint32_t ring) {
  if (rings_[ring].wake_up()) watched_.push_back(&rings_[ring]);
}

void Merge::watch_all() {
  for (uint32_t ring = 0; ring < rings_.size(); ++ring) watch(ring);
}

void Merge::unwatch_idle_rings(uint64_t now_ns) {
  std::erase_if(watched_, [&](RingReader* ring) { return ring->try_unwatch(now_ns); });
}

void Merge::look() {
  horizon_ = 0;
  for (RingReader* ring : watched_) horizon_ = std::max(horizon_, ring->look());
}

// Read the holds before the heads: a call that has released its hold has then committed its record.
uint64_t Merge::earliest_hold(uint64_t now_ns) {
  uint64_t earliest = ~0ULL;
  for (const RingReader* ring : watched_) {
    const uint64_t hold = ring->header().hold.load();
    const bool expired = hold <= hold_ && now_ns - hold_since_ns_ > max_hold_ns;
    if (hold != 0 && !expired && ring->lost() == 0) earliest = std::min(earliest, hold);
  }
  if (earliest != ~0ULL && earliest != hold_) {
    hold_ = earliest;
    hold_since_ns_ = now_ns;
  }
  return earliest;
}

void Merge::open(uint64_t now_ns, bool ended) {
  if (!ended && rings_.size() > 1) horizon_ = std::min(horizon_, earliest_hold(now_ns));
  current_ = nullptr;
  heap_.clear();
  moves_offered_ = 0;
  for (RingReader* ring : watched_) {
    if (ring->open()) offer(*ring);
  }
}

void Merge::offer(RingReader& ring) {
  if (ring.record().head.call == Call::mremap) ++moves_offered_;
  heap_.push_back({ring.record().stamp, &ring});
  std::push_heap(heap_.begin(), heap_.end());
}

// Does the work of a pop and a push in one pass.
RingReader* Merge::exchange_earliest(Waiting other) {
  RingReader* const earliest = heap_.front().ring;
  const std::span heap = heap_;
  size_t place = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * place + 1) {
    child += heap[std::min(child + 1, heap.size() - 1)].stamp < heap[child].stamp ? 1 : 0;
    if (heap[child].stamp >= other.stamp) break;
    heap[std::exchange(place, child)] = heap[child];
  }
  heap[place] = other;
  return earliest;
}

const Record* Merge::choose() {
  // With many threads at work, nearly every record is followed by one of another ring.
  if (current_ != nullptr && moves_offered_ == 0 && !heap_.empty() && heap_.front().stamp <= horizon_ &&
      heap_.front().stamp < current_->record().stamp && current_->record().head.call != Call::mremap) {
    current_ = exchange_earliest({current_->record().stamp, current_});
    bound_ = std::min(horizon_, heap_.front().stamp);
    return &current_->record();
  }
  if (current_ != nullptr) offer(*current_);
  current_ = nullptr;
  if (heap_.empty() || heap_.front().stamp > horizon_) {
    for (const Waiting& waiting : heap_) waiting.ring->postpone();
    heap_.clear();
    return nullptr;
  }
  if (moves_offered_ != 0 && maps_pages(heap_.front().ring->record()))
    current_ = earlier_move(heap_.front().ring->record());
  if (current_ == nullptr) {
    current_ = heap_.front().ring;
    std::pop_heap(heap_.begin(), heap_.end());
    heap_.pop_back();
  }
  if (current_->record().head.call == Call::mremap) --moves_offered_;
  bound_ = heap_.empty() ? horizon_ : std::min(horizon_, heap_.front().stamp);
  return &current_->record();
}

// An mremap is stamped when it ends. If it released the pages that this mapping got, it must come first despite its
// later stamp.
RingReader* Merge::earlier_move(const Record& mapping) {
  const auto mapped = mapping.fixed<Page>();
  const auto found = std::find_if(heap_.begin() + 1, heap_.end(), [&](const Waiting& other) {
    const Record& record = other.ring->record();
    if (record.head.call != Call::mremap) return false;
    const auto move = record.fixed<Page>();
    return move.release_stamp < mapping.stamp && move.old_address < mapped.address + mapped.size &&
           mapped.address < move.old_address + move.old_size;
  });
  if (found == heap_.end()) return nullptr;
  RingReader* ring = found->ring;
  heap_.erase(found);
  std::make_heap(heap_.begin(), heap_.end());
  return ring;
}

void Merge::release() {
  for (RingReader* ring : watched_) ring->release();
}

bool Merge::is_drained() const {
  return std::ranges::all_of(watched_, [](const RingReader* ring) { return ring->is_drained(); });
}

uint64_t Merge::backlog_words() const {
  uint64_t words = 0;
  for (const RingReader* ring : watched_) words += ring->backlog_words();
  return words;
}

bool Merge::is_nearly_full() const { return std::ranges::any_of(watched_, &RingReader::is_nearly_full); }

void Merge::wake_writers() const {
  for (const RingReader& ring : rings_) protocol::wake(ring.header().waiting);
}

uint64_t Merge::lost() const {
  uint64_t lost = 0;
  // The agent's own count is believed only in a ring that is sound, and never so far that the sum could wrap.
  for (const RingReader& ring : rings_) {
    lost += ring.lost() != 0 ? ring.lost() : std::min<uint64_t>(ring.header().lost.load(), 1ULL << 40);
  }
  return lost;
}

}  // namespace tinyprof::runner
