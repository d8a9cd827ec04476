// The part of ProcessTree that reads the rings, round by round, and shares that work out among threads.
#include <algorithm>
#include <numeric>

#include "runner/collector/process_tree.h"
#include "shared/base/clock.h"

namespace tinyprof::runner {
namespace {

// Waking other threads pays only for about this much work: some thousands of records.
constexpr uint64_t least_words_to_share = 32 << 10;
// An image's encoding goes to another thread for this long after one of its rings was nearly full.
constexpr uint64_t help_after_full_ring_ns = 100'000'000;

}  // namespace

void ProcessTree::take_offers() {
  if (channel_ == nullptr || !command_) return;
  std::vector<std::pair<uint32_t, uint32_t>> slots_by_key;
  for (const uint32_t slot : channel_->take_offers()) {
    // The offer of a process that has ended may be taken after its slot was emptied.
    const protocol::RingHeader& first = *channel_->ring(slot);
    if (slots_.contains(slot) || first.bytes.load() != 0) slots_by_key.emplace_back(first.image_key, slot);
  }
  std::ranges::sort(slots_by_key);
  for (const auto& [key, number] : slots_by_key) {
    Slot& slot = slots_[number];
    if (slot.tracked == nullptr) {
      TrackedImage*& owner = by_key_[key];
      if (owner == nullptr) (owner = &add_image())->key = key;
      owner->slots.push_back(number);
      slot = {owner, channel_->ring(number)->slot_divided != 0, {}};
    }
    Merge& merge = slot.tracked->merge;
    for (uint32_t part = 0; part < (slot.divided ? slot.rings.size() : 1); ++part) {
      protocol::RingHeader* header = channel_->ring(number, part);
      if (std::optional<uint32_t>& ring = slot.rings[part]) {
        merge.watch(*ring);
      } else if (part == 0 || header->bytes.load(std::memory_order_acquire) != 0) {
        ring = merge.add(header, slot.divided ? protocol::min_ring_bytes : protocol::slot_bytes);
      }
    }
    active_[slot.tracked->serial] = slot.tracked;
  }
}

void ProcessTree::poll_memory(TrackedImage& tracked) {
  schedule_sample(tracked, tracked.image->memory().poll(monotonic_ns(), tracked_.size()));
}

void ProcessTree::schedule_sample(TrackedImage& tracked, uint64_t due_ns) {
  samples_due_.erase({std::exchange(tracked.sample_due_ns, due_ns), &tracked});
  samples_due_.emplace(due_ns, &tracked);
}

void ProcessTree::end_round() {
  std::vector<ImageLedger*> read;
  for (const auto& [serial, tracked] : std::exchange(read_in_round_, {})) read.push_back(tracked->image.get());
  ledgers_.end_round(read, now_ns_);
}

// Ends the round in the middle of this image's records. The rest of it is one nanosecond later.
void ProcessTree::split_round(TrackedImage& tracked) {
  read_in_round_[tracked.serial] = &tracked;
  end_round();
  tracked.image->set_time(++now_ns_);
}

// The last image has no reason to make room.
void ProcessTree::prepare_for_end(TrackedImage& tracked) {
  const bool is_last = tracked_.size() == ended_.size() + 1 && execs_.size() == 0;
  if (!is_last && ledgers_.checkpoints().must_end_round_before_end(*tracked.image)) split_round(tracked);
}

uint64_t ProcessTree::collect(uint64_t now_ns) {
  if (now_ns > now_ns_) end_round();
  now_ns_ = std::max(now_ns_, now_ns);
  const std::vector<ProcessEnd> ends = std::exchange(ends_, {});
  take_offers();
  const uint64_t monotonic_now = monotonic_ns();
  for (auto due = samples_due_.begin(); due != samples_due_.end() && due->first <= monotonic_now; ++due) {
    active_[due->second->serial] = due->second;
  }
  uint64_t count = read_in_parallel(monotonic_now);
  each_image(active_, [&](TrackedImage& tracked) {
    if (std::exchange(tracked.is_read, false)) {
      tracked.merge.unwatch_idle_rings(now_ns_);
    } else {
      if (tracked.image && tracked.sample_due_ns <= monotonic_now) poll_memory(tracked);
      count += read(tracked, false);
    }
    if (tracked.image) {
      tracked.image->memory().caught_up();
      unflushed_[tracked.serial] = &tracked;
      if (tracked.image->has_grown(now_ns_)) growing_[tracked.serial] = &tracked;
    }
    if (tracked.merge.is_idle()) active_.erase(tracked.serial);
  });
  for (const ProcessEnd& process_end : ends) apply(process_end);
  for (const uint64_t serial : std::exchange(ended_, {})) tracked_.erase(serial);
  return count + ends_.size();
}

// The busiest come first. None if one thread would be as quick, or under a size limit, where any image may end a round.
std::vector<ProcessTree::TrackedImage*> ProcessTree::images_to_share_out() const {
  if (workers_.max_threads() == 0 || options_.max_bytes != 0 || active_.size() < 2) return {};
  std::multimap<uint64_t, TrackedImage*, std::greater<>> by_backlog;
  uint64_t words = 0;
  for (const auto& [serial, tracked] : active_) {
    if (!tracked->image || tracked->exiting_since_ns) continue;
    words += by_backlog.emplace(tracked->merge.backlog_words(), tracked)->first;
  }
  if (by_backlog.empty() || words - by_backlog.begin()->first < least_words_to_share) return {};
  std::vector<TrackedImage*> images;
  for (const auto& [backlog, tracked] : by_backlog) images.push_back(tracked);
  return images;
}

// Does for several images at once what poll_memory() and take_round() do. One that comes to a record which concerns
// others is left to those.
uint64_t ProcessTree::read_in_parallel(uint64_t monotonic_now) {
  const std::vector<TrackedImage*> images = images_to_share_out();
  if (images.empty()) return 0;
  std::vector<TrackedImage*> polled = images;
  std::erase_if(polled, [&](const TrackedImage* tracked) { return tracked->sample_due_ns > monotonic_now; });
  std::vector<uint64_t> due_ns(polled.size());
  workers_.for_each(polled.size(), [&](size_t index) {
    due_ns[index] = polled[index]->image->memory().poll(monotonic_ns(), tracked_.size());
  });
  for (size_t index = 0; index < polled.size(); ++index) schedule_sample(*polled[index], due_ns[index]);

  for (TrackedImage* tracked : images) tracked->merge.look();
  take_offers();
  std::vector<uint64_t> counts(images.size());
  workers_.for_each(images.size(), [&](size_t index) {
    TrackedImage& tracked = *images[index];
    open_round(tracked, false);
    tracked.is_read = tracked.image->take_own_records(tracked.merge, counts[index]);
    tracked.merge.release();
  });
  for (size_t index = 0; index < images.size(); ++index) {
    if (counts[index] != 0) read_in_round_[images[index]->serial] = images[index];
  }
  return std::reduce(counts.begin(), counts.end());
}

// While the collector keeps up, another thread would only take a core from the program.
void ProcessTree::open_round(TrackedImage& tracked, bool ended) {
  if (tracked.image) {
    if (workers_.max_threads() != 0 && options_.max_bytes == 0 && tracked.merge.is_nearly_full())
      tracked.helped_until_ns = now_ns_ + help_after_full_ring_ns;
    tracked.image->use_workers(now_ns_ < tracked.helped_until_ns ? &workers_ : nullptr);
    tracked.image->set_time(now_ns_);
  }
  tracked.merge.open(now_ns_, ended);
}

uint64_t ProcessTree::take_round(TrackedImage& tracked, bool ended) {
  Merge& merge = tracked.merge;
  merge.look();
  take_offers();
  open_round(tracked, ended);
  uint64_t count = 0;
  const std::function<void()> pause = [this, &tracked] {
    if (ledgers_.checkpoints().must_end_round(*tracked.image)) split_round(tracked);
  };
  while (const Record* record = tracked.image ? tracked.image->take_records(merge, count, pause) : merge.next()) {
    if (record->head.type == protocol::Type::message) take_message(tracked, *record);
    if (tracked.image) tracked.image->set_time(now_ns_);  // An end that the message told of may have split the round.
    ++count;
  }
  if (tracked.image && count != 0) read_in_round_[tracked.serial] = &tracked;
  return count;
}

uint64_t ProcessTree::read(TrackedImage& tracked, bool ended) {
  Merge& merge = tracked.merge;
  if (ended) merge.watch_all();
  const uint64_t count = take_round(tracked, ended);
  const bool is_held = tracked.exit_frame != 0;
  if (is_held) scan(tracked, options_.scan, ledger::ScanCause::exit);
  if (options_.before_command_exits && tracked.exiting_since_ns && tracked.image && is_command(tracked.id)) {
    declare_refusals();
    end_ledger(tracked, ledger::EndKind::exit);
    ledgers_.close_all();
    options_.before_command_exits(ledgers_.result());
  }
  if (is_held) {
    tracked.exit_frame = 0;
    channel_->control().scanned_image.store(0);
    merge.wake_writers();
  }
  merge.release();
  merge.unwatch_idle_rings(now_ns_);
  return count;
}

}  // namespace tinyprof::runner
