// A stretch of a packed ledger that is not encoded, on its way from one thread to another.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "shared/ledger/model/sink.h"

namespace tinyprof::ledger::packed {

// Frames that the tree gains, in order.
using NewFrames = std::span<const FrameNode>;

// Where in its file a reader has found what follows.
struct ChunkStart {
  std::string place;
  double progress = 0;
};

// It is filled through add(), and gives the same arguments back in order.
class Slice {
 public:
  // Enough that handing one over costs little beside its work, and few enough for the second-level cache.
  static constexpr size_t full_items = 16 << 10;
  // The most that may be added at once, or asked of room_for_calls(), while it is not full.
  static constexpr size_t most_calls_at_once = 1 << 10;
  // How far ahead its calls are prefetched, as the other thread's cache has them.
  static constexpr size_t prefetch_calls = 48;

  void add(const Digest& executable) { parts_.emplace_back(executable); }
  void add(const Coverage& coverage) { parts_.emplace_back(coverage); }
  void add(const Stack& stack) { parts_.emplace_back(stack); }
  void add(ChunkStart chunk) { parts_.emplace_back(std::move(chunk)); }
  void add(NewFrames frames);
  void add(std::span<const Event> events);
  // Its calls are copied, unless they were made in room_for_calls().
  void add(const CallRun& run);
  CompactCall* room_for_calls();

  // Each call, frame or other record is an item, and an event is several.
  [[nodiscard]] size_t items() const { return call_count_ + frames_.size() + parts_.size() + event_items_; }
  // The second takes back what has been added since the first.
  void commit() { committed_parts_ = parts_.size(); }
  void roll_back() { parts_.resize(committed_parts_); }
  void clear();

  // Calls target.add() for each part.
  void give_to(auto& target) const {
    for (const Part& part : parts_) std::visit([&](const auto& held) { target.add(view_of(held)); }, part);
  }

 private:
  struct FrameRange {
    size_t first, count;
  };
  struct EventRange {
    size_t first, count;
  };
  using Part = std::variant<Stack, CallRun, FrameRange, EventRange, Digest, Coverage, ChunkStart>;

  template <class Whole>
  [[nodiscard]] Whole view_of(const Whole& part) const {
    return part;
  }
  [[nodiscard]] NewFrames view_of(FrameRange range) const { return {frames_.data() + range.first, range.count}; }
  [[nodiscard]] std::span<const Event> view_of(EventRange range) const {
    return {events_.data() + range.first, range.count};
  }

  std::vector<Part> parts_;
  size_t committed_parts_ = 0;
  std::unique_ptr<CompactCall[]> calls_;
  size_t call_count_ = 0;
  std::vector<FrameNode> frames_;
  std::vector<Event> events_;
  std::deque<Detail> details_;
  size_t event_items_ = 0;
};

}  // namespace tinyprof::ledger::packed
