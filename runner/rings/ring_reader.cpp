#include "runner/rings/ring_reader.h"

#include <algorithm>

namespace tinyprof::runner {
namespace {

using protocol::words_in;

constexpr uint32_t calls(Call first, Call last) {
  return (2U << static_cast<unsigned>(last)) - (1U << static_cast<unsigned>(first));
}

constexpr uint32_t resizing = calls(Call::realloc, Call::reallocarray);
constexpr uint32_t allocating = calls(Call::malloc, Call::pvalloc) |
                                calls(Call::operator_new, Call::operator_new_array) |
                                calls(Call::pymalloc, Call::pymalloc_realloc);
constexpr uint32_t freeing = resizing | calls(Call::free, Call::free) |
                             calls(Call::operator_delete, Call::operator_delete_array) |
                             calls(Call::pymalloc_realloc, Call::pymalloc_free);

}  // namespace

// By protocol::Type.
const std::array<RingReader::Shape, 16> RingReader::shapes{{
    {},
    {},
    {words_in<protocol::Allocate>, allocating},
    {words_in<protocol::Free>, freeing},
    {words_in<protocol::Reallocate>, freeing},
    {words_in<protocol::Page>, calls(Call::mmap, Call::madvise)},
    {words_in<protocol::Annotation>, calls(Call::annotated, Call::annotated)},
    {words_in<protocol::Message>, calls(Call::unknown, Call::unknown)},
    {2, calls(Call::unknown, Call::unknown)},
}};

std::vector<std::string> Record::texts(size_t least) const {
  const std::string bytes(reinterpret_cast<const char*>(extra().data()), extra().size_bytes());
  std::vector<std::string> texts;
  for (size_t start = 0, nul = 0; (nul = bytes.find('\0', start)) != std::string::npos; start = nul + 1) {
    texts.emplace_back(bytes, start, nul - start);
  }
  texts.resize(std::max(least, texts.size()));
  return texts;
}

RingReader::RingReader(protocol::RingHeader* ring, uint32_t number, uint64_t room) : ring_(ring) {
  record_.ring = number;
  record_.words = record_.end = protocol::words_of(ring);
  const uint32_t bytes = ring->bytes.load(std::memory_order_relaxed);
  if (bytes < protocol::min_ring_bytes || bytes > room) {
    give_up();
  } else {
    capacity_ = protocol::ring_words(bytes);
  }
}

uint64_t RingReader::look() {
  looked_at_ = ring_->head.load(std::memory_order_acquire);
  newest_stamp_ = ring_->newest_stamp.load(std::memory_order_acquire);
  return lost_ == 0 ? newest_stamp_ : 0;
}

bool RingReader::open() {
  const uint64_t head = ring_->head.load(std::memory_order_acquire);  // Pairs with RingWriter::commit.
  if (lost_ != 0) {
    if (head - head_ <= capacity_) lost_ += (head - head_) / words_in<protocol::Allocate>;
    position_ = head_ = head;
    return false;
  }
  if (head < head_ || head - released_ > capacity_ || ring_->tail.load(std::memory_order_relaxed) != released_) {
    return give_up();
  }
  head_ = head;
  const bool postponed = record_.end != record_.words;
  const bool any = find_stop();
  return postponed || (any && decode());
}

bool RingReader::find_stop() {
  if (position_ == head_) return false;
  const uint64_t offset = position_ % capacity_;
  if (record_.end == record_.words) record_.words = record_.end = protocol::words_of(ring_) + offset;
  stop_ = record_.words + std::min(head_ - position_, capacity_ - offset);
  return true;
}

bool RingReader::turn() { return find_stop() && decode(); }

bool RingReader::skip_padding() {
  const uint64_t rest = capacity_ - position_ % capacity_;
  if (rest > head_ - position_) return give_up();
  position_ += rest;
  return turn();
}

bool RingReader::give_up() {
  lost_ = 1 + (head_ - position_) / words_in<protocol::Allocate>;
  position_ = head_;
  record_.end = record_.words;
  return false;
}

// A record that look() covered cannot be newer than the stamp that it gave, and would hold up the ring for ever.
void RingReader::postpone() {
  if (position_ < looked_at_ && record_.stamp > newest_stamp_) give_up();
}

// The writer stores `head` and then loads `watched`, with no fence between, so it may miss the flag while we miss its
// record. A store is not delayed for long, though: the ring is read once more, well after the flag was cleared.
bool RingReader::try_unwatch(uint64_t now_ns) {
  constexpr uint64_t store_delay_ns = 500'000;
  const bool idle = std::exchange(head_after_last_round_, head_) == head_ && position_ == head_ &&
                    (lost_ != 0 || ring_->hold.load() == 0);
  if (!idle) {
    unwatched_since_ns_.reset();
  } else if (!unwatched_since_ns_) {
    ring_->watched.store(0);
    unwatched_since_ns_ = now_ns;
  } else if (now_ns - *unwatched_since_ns_ >= store_delay_ns) {
    left_out_ = true;
  }
  return left_out_;
}

bool RingReader::wake_up() {
  unwatched_since_ns_.reset();
  return std::exchange(left_out_, false);
}

void RingReader::release() {
  if (position_ == released_ && lost_ == 0) return;
  released_ = position_;
  ring_->tail.store(position_);  // Ordered before the load of `waiting`; the agent does the reverse.
  protocol::wake(ring_->waiting);
}

}  // namespace tinyprof::runner
