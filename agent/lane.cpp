#include "agent/lane.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <span>
#include <utility>

#include "agent/connection.h"
#include "agent/image.h"
#include "agent/lane_memory.h"
#include "agent/link/imports.h"
#include "agent/seccomp.h"

namespace tinyprof::agent {
namespace {

constexpr unsigned max_nesting = 8;
constexpr uint32_t no_epoch = ~0U;       // Not 0, which is what a forked child finds in the guard.
constexpr unsigned thread_id_bits = 22;  // The kernel's limit.

std::atomic<Lane*> lanes{nullptr};
std::atomic<Lane*> next_to_probe{nullptr};
// The lane of the last thread with this place for its thread-local storage, unless another has overwritten the entry.
constexpr unsigned storage_hash_bits = 9;
std::atomic<Lane*> lanes_by_storage[1 << storage_hash_bits];

std::atomic<Lane*>& lane_of_this_storage() {
  return lanes_by_storage[reinterpret_cast<uint64_t>(&self) * 0x9e3779b97f4a7c15 >> (64 - storage_hash_bits)];
}

void forget_lanes() {
  lanes.store(nullptr);
  next_to_probe.store(nullptr);
  for (std::atomic<Lane*>& entry : lanes_by_storage) {
    if (entry.load(std::memory_order_relaxed) != nullptr) entry.store(nullptr, std::memory_order_relaxed);
  }
}

// A thread's storage address and id in one word, so that a lane changes hands in one step.
uint64_t owner_word() { return reinterpret_cast<uint64_t>(&self) >> 6 << thread_id_bits | current_thread_id(); }
uint64_t id_of(uint64_t owner) { return owner & ((1 << thread_id_bits) - 1); }

}  // namespace

// libc keeps a thread's id in its clock id.
uint64_t current_thread_id() {
  const long id = current_pid() == image.pid ? own<OwnCall::get_thread_id>() : 0;
  if (id > 0) return id;
  clockid_t clock = 0;
  return is_linked(pthread_getcpuclockid) && pthread_getcpuclockid(pthread_self(), &clock) == 0 ? ~(clock >> 3)
                                                                                                : image.pid;
}

void Lane::forget_stacks() {
  unwinder_.reset();
  known_.reset();
}

[[gnu::noinline]] uint32_t Lane::capture_anew(const HookFrame* hook, bool learn) {
  const uint32_t keep = capture(hook);
  return learn ? keep | known_.learn(unwinder_) : keep;
}

// In the checking mode every stack is walked, and one that was recognised must be the one that the walk finds.
uint32_t Lane::check_known(const HookFrame* hook, uint32_t known) {
  if (known == 0) return capture_anew(hook, true);
  const uint32_t keep = capture(hook);
  if (!known_.guessed(unwinder_)) ++image.first_ring->stacks_differing;
  return keep;
}

Lane* Lane::create() {
  const LanePlace place = take_lane_place(image.key, sizeof(Lane));
  auto* lane = static_cast<Lane*>(place.lane);
  if (lane == nullptr) return nullptr;
  lane->epoch_ = no_epoch;
  lane->writer_.open(connection.control, place.ring, place.ring_bytes, place.slot);
  lane->forget_stacks();
  return lane;
}

// Takes over the lane of a thread that has ended. A thread may allocate until its very last moment, after every
// destructor, so its end is found afterwards: its storage is ours now, or the kernel no longer knows its id.
Lane* Lane::adopt(uint64_t owner) {
  if (Lane* lane = lane_of_this_storage().load()) {
    uint64_t old = lane->owner_.load();
    if ((old ^ owner) >> thread_id_bits == 0 && lane->owner_.compare_exchange_strong(old, owner)) return lane;
  }
  if (current_pid() != image.pid) return nullptr;
  constexpr unsigned probes = 16;
  Lane* lane = next_to_probe.load();
  for (unsigned probe = 0; probe < std::min(probes, lane_count()); ++probe, lane = lane->next_) {
    if (lane == nullptr) lane = lanes.load();
    next_to_probe.store(lane->next_);
    uint64_t old = lane->owner_.load();
    if (own<OwnCall::test_thread>(image.pid, id_of(old)) == -ESRCH &&
        lane->owner_.compare_exchange_strong(old, owner)) {
      return lane;
    }
  }
  return nullptr;
}

void Lane::begin_thread(uint64_t owner, bool nested) {
  for (Lane* lane = this; lane != nullptr; lane = lane->nested_) {
    lane->user_ = 0;
    lane->forget_stacks();
    lane->unwinder_.memory() = {};
    lane->send({channel::Topic::thread, nested || lane != this ? 1U : 0U, {id_of(owner)}});
  }
}

Lane* Lane::open_first() {
  Lane* lane = create();
  if (lane == nullptr) return nullptr;
  lane->owner_.store(owner_word());
  lanes.store(lane);
  self.lane = lane;
  self.incarnation = image.incarnation;
  lane->occupy();
  return lane;
}

Lane* Lane::for_this_thread() {
  if (self.lane != nullptr && self.incarnation == image.incarnation) return self.lane;
  stamps.share(connection.settings.synchronized_tsc);
  const uint64_t owner = owner_word();
  Lane* lane = adopt(owner);
  if (lane == nullptr) {
    lane = create();
    if (lane == nullptr) return nullptr;
    lane->owner_.store(owner);
    lane->next_ = lanes.load();
    while (!lanes.compare_exchange_weak(lane->next_, lane)) {
    }
  }
  lane_of_this_storage().store(lane);
  lane->begin_thread(owner, false);
  self.lane = lane;
  self.incarnation = image.incarnation;
  return lane;
}

// Whether the lane's user is gone, as after a longjmp out of a signal handler. A handler runs below what it
// interrupted, or on the alternate stack.
bool Lane::abandoned() const {
  stack_t alternate{};
  if (own<OwnCall::get_signal_stack>(&alternate) != 0) return false;
  constexpr uint64_t least_signal_frame = 1024;
  constexpr uint64_t same_stack = 64 << 10;
  const uint64_t above = reinterpret_cast<uint64_t>(&alternate) + least_signal_frame - user_;
  return (alternate.ss_flags & SS_ONSTACK) == 0 && above < same_stack;
}

Lane* Lane::find_free() {
  Lane* lane = for_this_thread();
  for (unsigned level = 0; lane != nullptr && lane->user_ != 0; ++level) {
    if (lane->abandoned()) {
      lane->writer_.recover(stamps.next());
      lane->epoch_ = no_epoch;
      break;
    }
    if (lane->nested_ == nullptr && level < max_nesting) {
      lane->nested_ = create();
      if (lane->nested_ != nullptr) lane->nested_->begin_thread(owner_word(), true);
    }
    lane = lane->nested_;
  }
  if (lane == nullptr) return nullptr;
  const uint32_t epoch = fork_guard.epoch.load();
  if (lane->epoch_ != epoch) lane->forget_stacks();
  lane->epoch_ = epoch == 0 ? no_epoch : epoch;
  lane->occupy();
  return lane;
}

Lane* Lane::enter_slowly() {
  if (!process.connected.load()) return nullptr;
  const SignalsBlocked blocked;
  Lane* lane = nullptr;
  if (!std::exchange(self.finding_lane, true)) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (join_after_fork()) lane = find_free();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    self.finding_lane = false;
  }
  if (lane == nullptr && process.connected.load() && fork_guard.epoch.load() != 0) {
    ++image.first_ring->lost;
    note_hindrance();
  }
  return lane;
}

// A lane's private memory stays mapped, as a thread may still point to it; its epoch then matches no more.
void Lane::discard_all() {
  forget_lanes();
  for (LaneGroup* group = take_lane_groups(); group != nullptr; group = group->next) {
    const std::span members(reinterpret_cast<Lane*>(group + 1), std::min(group->used.load(), group->capacity));
    const auto [rings, bytes] = group->shared_memory();
    if (std::ranges::none_of(members, [](const Lane& lane) { return lane.user_ != 0; })) {
      own<OwnCall::unmap>(rings, bytes);
    } else if (!failed(own<OwnCall::map_private_over>(rings, bytes))) {
      // If a signal handler forked, the hook that it interrupted may yet finish its record.
      for (Lane& lane : members) {
        if (lane.user_ != 0) lane.writer_.open(connection.control, lane.ring(), group->ring_bytes, group->slot);
      }
    }
  }
}

void Lane::unmap_all() {
  forget_lanes();
  for (LaneGroup* next = take_lane_groups(); next != nullptr;) {
    LaneGroup* const group = std::exchange(next, next->next);
    for (const Lane& lane : std::span(reinterpret_cast<Lane*>(group + 1), group->capacity)) {
      if (lane.scratch_ != nullptr) own<OwnCall::unmap>(lane.scratch_, lane.scratch_bytes_);
    }
    for (const Range memory : {group->shared_memory(), group->private_memory()}) {
      own<OwnCall::unmap>(memory.start, memory.size);
    }
  }
}

void Lane::collector_left() { stop_recording(); }

uint64_t Lane::send(const channel::Message& message, std::initializer_list<const char*> texts, char* const* list) {
  const auto each_text = [&](auto&& visit) {
    for (const char* text : texts) visit(text == nullptr ? "" : text);
    for (char* const* item = list; item != nullptr && *item != nullptr; ++item) visit(*item);
  };
  uint64_t bytes = 0;
  each_text([&](const char* text) { bytes = std::min<uint64_t>(bytes + strlen(text) + 1, channel::max_text_bytes); });
  // The last word's spare bytes are not NUL, so that they are no empty strings.
  const auto extra = static_cast<uint16_t>((bytes + 7) / 8);
  const uint32_t words = channel::words_in<channel::Message> + extra;
  uint64_t* out = writer_.reserve(words);
  if (out == nullptr) {
    collector_left();
    return 0;
  }
  out[words - 1] = ~0ULL;
  out[0] = std::bit_cast<uint64_t>(channel::Head{channel::Type::message, Call::unknown, 0, 0, 0, extra});
  memcpy(out + 2, &message, sizeof message);
  char* at = reinterpret_cast<char*>(out + channel::words_in<channel::Message>);
  char* const end = at + bytes;
  each_text([&](const char* text) {
    if (at == end) return;
    while (*text != '\0' && at < end - 1) *at++ = *text++;
    *at++ = '\0';
  });
  const uint64_t stamp = out[1] = stamps.next();
  writer_.commit(words, stamp);
  return stamp;
}

void Lane::await_collector() {
  constexpr uint64_t patience_milliseconds = 10'000;
  writer_.await_collector(patience_milliseconds);
}

void* Lane::scratch(uint64_t bytes) {
  if (bytes > scratch_bytes_) {
    if (scratch_ != nullptr) own<OwnCall::unmap>(scratch_, scratch_bytes_);
    scratch_ = map_private(bytes);
    scratch_bytes_ = scratch_ == nullptr ? 0 : channel::page_ceil(bytes);
  }
  return scratch_;
}

const char* working_folder(char* buffer, uint64_t size) {
  if (own<OwnCall::get_cwd>(buffer, size) < 0 || buffer[0] != '/') buffer[0] = '\0';
  return buffer;
}

}  // namespace tinyprof::agent
