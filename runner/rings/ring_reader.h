// The consumer's end of one ring. The program can write anything there, at any moment, so a record's first word is
// read once and checked, and nothing else in the ring decides where the reader goes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shared/protocol/layout.h"
#include "shared/protocol/records.h"

namespace tinyprof::runner {

// Valid until its ring's next advance().
struct Record {
  protocol::Head head{};
  uint32_t ring = 0;  // Its number among the image's.
  uint64_t stamp = 0;
  const uint64_t* words = nullptr;
  const uint64_t* end = nullptr;

  template <class Fixed>
  [[nodiscard]] Fixed fixed() const {
    Fixed value;
    memcpy(static_cast<void*>(&value), words + 2, sizeof value);
    return value;
  }
  [[nodiscard]] std::span<const uint64_t> extra() const { return {end - head.extra, end}; }
  // Of a message. There are at least `least`: empty ones stand in for those that are missing.
  [[nodiscard]] std::vector<std::string> texts(size_t least) const;
  // Of a message that has one in place of texts. It is cut to what the record holds.
  [[nodiscard]] std::string_view payload(uint32_t bytes) const {
    return std::string_view(reinterpret_cast<const char*>(extra().data()), extra().size_bytes()).substr(0, bytes);
  }
};

// A message of messages.h that has texts.
template <class Typed>
class Received : public Typed {
  std::vector<std::string> strings_;

 public:
  explicit Received(const Record& record)
      : Typed(record.fixed<Typed>()), strings_(record.texts(protocol::text_count<Typed>)) {
    std::array<const char*, protocol::text_count<Typed>> pointers{};
    for (size_t index = 0; index < pointers.size(); ++index) pointers[index] = strings_[index].c_str();
    texts = std::bit_cast<typename Typed::Texts>(pointers);
  }
  Received(const Received&) = delete;

  typename Typed::Texts texts;
  // The strings that follow the texts.
  [[nodiscard]] std::vector<std::string> list() const {
    return {strings_.begin() + protocol::text_count<Typed>, strings_.end()};
  }
};

class RingReader {
 public:
  // The ring may say that it has up to `room` bytes.
  RingReader(protocol::RingHeader* ring, uint32_t number, uint64_t room);

  // A round is look(), open(), any number of advance(), and release(). This gives the newest stamp so far.
  uint64_t look();
  // These two are true if there is a record().
  bool open();
  [[gnu::always_inline]] bool advance() {
    position_ += record_.end - record_.words;
    record_.words = record_.end;
    return decode();
  }
  // The quick way through what most records are: heap calls with known stacks. Gives those that follow record() to
  // take(const Record&), up to `most` of them and up to the stamp `bound`, and returns how many. Then comes advance().
  [[gnu::always_inline]] uint64_t take_known_calls(uint64_t bound, uint64_t most, auto take) {
    using protocol::words_in;
    const uint64_t* last = record_.words;
    const uint64_t* words = record_.end;
    const uint64_t* const stop = stop_ - words_in<protocol::Reallocate>;
    const uint64_t known_stacks = known_stacks_;
    uint64_t count = 0;
    for (; count != most && words <= stop; ++count) {
      const uint64_t first = __atomic_load_n(words, __ATOMIC_RELAXED);
      const uint64_t kind = (first & 0xff) - static_cast<uint64_t>(protocol::Type::allocate);
      const uint64_t call = first >> 8 & 0xff;
      const uint64_t stamp = words[1];
      // The upper half is `keep` and `extra`.
      if ((first >> 32) - protocol::known_stack >= known_stacks || kind > 2 || call >= call_count ||
          (shapes[first & 0xff].calls >> call & 1) == 0 || stamp > bound) {
        break;
      }
      constexpr uint64_t sizes =
          words_in<protocol::Allocate> | words_in<protocol::Free> << 4 | words_in<protocol::Reallocate> << 8;
      last = std::exchange(words, words + (sizes >> 4 * kind & 15));
      arch::prefetch(words + prefetch_words);
      take(Record{std::bit_cast<protocol::Head>(first), 0, stamp, last, words});
    }
    position_ += last - record_.words;
    record_.words = last;
    record_.end = words;
    return count;
  }
  [[nodiscard]] const Record& record() const { return record_; }
  // The record is left for a later round, because its stamp is too new.
  void postpone();
  // Publishes `tail`. That frees the room of the records before this one, and tells the agent that they are processed.
  void release();

  // Call it after a round. Returns true if later rounds may skip this ring, because its writer will offer it again.
  bool try_unwatch(uint64_t now_ns);
  // For a ring that has been offered. True if it had been left out.
  bool wake_up();

  // What waits in the ring. The program can falsify this, so it may only guide how the work is shared out.
  [[nodiscard]] uint64_t backlog_words() const {
    return std::min(ring_->head.load(std::memory_order_relaxed) - position_, capacity_);
  }
  [[nodiscard]] bool is_nearly_full() const { return backlog_words() > capacity_ / 4 * 3; }
  [[nodiscard]] bool is_drained() const { return position_ == head_; }
  [[nodiscard]] protocol::RingHeader& header() const { return *ring_; }
  // An estimate, and at least 1 for a ring that was written over. Nothing more is read from such a ring.
  [[nodiscard]] uint64_t lost() const { return lost_; }

 private:
  struct Shape {
    uint32_t words = 0;
    uint32_t calls = 0;  // A bit for each Call that a record of this type may have.
  };
  static const std::array<Shape, 16> shapes;
  static constexpr size_t prefetch_words = 128;

  [[gnu::always_inline]] bool decode() {
    const uint64_t* words = record_.words;
    if (words == stop_) [[unlikely]] {
      return turn();
    }
    const auto head = std::bit_cast<protocol::Head>(__atomic_load_n(words, __ATOMIC_RELAXED));
    const auto type = static_cast<unsigned>(head.type);
    const auto call = static_cast<unsigned>(head.call);
    const Shape shape = shapes[type % shapes.size()];
    const uint64_t size = shape.words + head.extra;
    if (type >= shapes.size() || call >= call_count || (shape.calls >> call & 1) == 0 ||
        size > static_cast<uint64_t>(stop_ - words) || !take_stack(head)) [[unlikely]] {
      return head.type == protocol::Type::padding ? skip_padding() : give_up();
    }
    arch::prefetch(words + prefetch_words);
    record_.head = head;
    record_.stamp = words[1];
    record_.end = words + size;
    return true;
  }
  [[gnu::always_inline]] bool take_stack(protocol::Head head) {
    const uint32_t number = protocol::number_in(head.keep);
    if (head.keep > number && head.type > protocol::Type::reallocate) return false;
    if ((head.keep & protocol::known_stack) != 0) return number < known_stacks_;
    if (head.type >= protocol::Type::message) return true;
    if (head.keep > number) {
      known_stacks_ = head.keep >= protocol::first_stack_to_know ? 1 : known_stacks_ + 1;
      if (known_stacks_ > protocol::max_known_stacks) return false;
    }
    return number <= std::exchange(depth_, number + head.extra) && depth_ <= protocol::max_stack_depth;
  }
  bool find_stop();
  bool turn();
  bool skip_padding();
  bool give_up();

  Record record_;                   // With `end` equal to `words`, there is none.
  const uint64_t* stop_ = nullptr;  // The head, or the ring's end if that comes first.
  uint64_t position_ = 0;
  uint32_t depth_ = 0;  // Of the last stack.
  uint32_t known_stacks_ = 0;
  protocol::RingHeader* ring_;
  uint64_t capacity_ = 0;
  uint64_t head_ = 0;
  uint64_t looked_at_ = 0;  // The head at look().
  uint64_t newest_stamp_ = 0;
  uint64_t released_ = 0;
  uint64_t lost_ = 0;
  uint64_t head_after_last_round_ = 0;
  std::optional<uint64_t> unwatched_since_ns_;
  bool left_out_ = false;
};

}  // namespace tinyprof::runner
