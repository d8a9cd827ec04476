#include "agent/transport/thread_writer.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "agent/base/seccomp.h"
#include "agent/transport/connection.h"
#include "agent/transport/fork_probe.h"
#include "agent/transport/image_start.h"
#include "agent/transport/modules.h"
#include "agent/transport/thread_names.h"
#include "agent/transport/writer_memory.h"

namespace tinyprof::agent {
namespace {

constexpr unsigned max_nesting = 8;
constexpr uint32_t message_words = protocol::words_in<protocol::Message>;
constexpr uint32_t no_epoch = ~0U;       // Not 0, which is what a forked child finds in the guard.
constexpr unsigned thread_id_bits = 22;  // The kernel's limit.

std::atomic<ThreadWriter*> writers{nullptr};
std::atomic<ThreadWriter*> next_to_probe{nullptr};
// A cache, by the address of thread-local storage, of the writer that last had that address. glibc reuses the storage
// of a thread that has ended.
constexpr unsigned storage_hash_bits = 9;
std::atomic<ThreadWriter*> writers_by_storage[1 << storage_hash_bits];

std::atomic<ThreadWriter*>& writer_of_this_storage() {
  return writers_by_storage[reinterpret_cast<uint64_t>(&self) * 0x9e3779b97f4a7c15 >> (64 - storage_hash_bits)];
}

void forget_writers() {
  writers.store(nullptr);
  next_to_probe.store(nullptr);
  for (std::atomic<ThreadWriter*>& entry : writers_by_storage) {
    if (entry.load(std::memory_order_relaxed) != nullptr) entry.store(nullptr, std::memory_order_relaxed);
  }
}

// What a valid writer's epoch is. Where the agent must probe for forks it never equals the guard's, so that enter()
// always goes on to enter_slowly().
uint32_t epoch_for_writers() {
  constexpr uint32_t probing = 1U << 31;
  const uint32_t epoch = fork_guard.epoch.load();
  return epoch == 0 ? no_epoch : process.probes_for_fork ? epoch | probing : epoch;
}

uint16_t words_for(uint64_t bytes) { return static_cast<uint16_t>((bytes + 7) / 8); }

// A thread's storage address and id in one word, so that one compare-and-swap gives a writer a new owner.
uint64_t owner_word() { return reinterpret_cast<uint64_t>(&self) >> 6 << thread_id_bits | current_thread_id(); }
uint32_t id_of(uint64_t owner) { return owner & ((1 << thread_id_bits) - 1); }

}  // namespace

// libc keeps a thread's id in its clock id.
uint32_t id_of_thread(pthread_t thread) {
  clockid_t clock = 0;
  const auto get_clock = process.get_thread_clock.load();
  return get_clock != nullptr && get_clock(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

uint32_t current_thread_id() {
  const long id = current_pid() == image.pid ? guarded_syscall<Syscall::get_thread_id>() : 0;
  if (id > 0) return static_cast<uint32_t>(id);
  const uint32_t known = is_linked(pthread_self) ? id_of_thread(pthread_self()) : 0;
  return known != 0 ? known : image.pid;
}

void ThreadWriter::forget_stacks() {
  unwinder_.reset();
  known_.reset();
  python_stack_.code_epoch = 0;
}

[[gnu::noinline]] uint32_t ThreadWriter::capture_anew(const HookFrame* hook, bool learn) {
  const uint32_t keep = capture(hook);
  return learn ? keep | known_.learn(unwinder_) : keep;
}

// In the checking mode every stack is walked, and one that was recognised must be the one that the walk finds.
uint32_t ThreadWriter::check_known(const HookFrame* hook, uint32_t known) {
  if (known == 0) return capture_anew(hook, true);
  const uint32_t keep = capture(hook);
  if (!known_.guessed(unwinder_)) ++image.first_ring->stacks_differing;
  return keep;
}

ThreadWriter* ThreadWriter::create() {
  const WriterAllocation place = allocate_writer(image.key, sizeof(ThreadWriter));
  auto* writer = static_cast<ThreadWriter*>(place.writer);
  if (writer == nullptr) return nullptr;
  writer->epoch_ = no_epoch;
  writer->ring_.open(connection.control, place.ring, place.ring_bytes, place.slot);
  writer->unwinder_.observe_modules(
      [](const link_map* map, void* owner) { ensure_announced(map, *static_cast<ThreadWriter*>(owner)); }, writer);
  writer->forget_stacks();
  return writer;
}

// Takes over the writer of a thread that has ended. A thread may allocate until its very last moment, after every
// destructor, so its end is found afterwards: the calling thread now has its thread-local storage, or the kernel no
// longer knows its id.
ThreadWriter* ThreadWriter::adopt(uint64_t owner) {
  if (ThreadWriter* writer = writer_of_this_storage().load()) {
    uint64_t old = writer->owner_.load();
    if ((old ^ owner) >> thread_id_bits == 0 && writer->owner_.compare_exchange_strong(old, owner)) return writer;
  }
  if (current_pid() != image.pid) return nullptr;
  constexpr unsigned probes = 16;
  ThreadWriter* writer = next_to_probe.load();
  for (unsigned probe = 0; probe < std::min(probes, writer_count()); ++probe, writer = writer->next_) {
    if (writer == nullptr) writer = writers.load();
    next_to_probe.store(writer->next_);
    uint64_t old = writer->owner_.load();
    if (guarded_syscall<Syscall::test_thread>(image.pid, id_of(old)) == -ESRCH &&
        writer->owner_.compare_exchange_strong(old, owner)) {
      return writer;
    }
  }
  return nullptr;
}

void ThreadWriter::begin_thread(uint64_t owner, bool nested) {
  for (ThreadWriter* writer = this; writer != nullptr; writer = writer->nested_) {
    writer->user_ = 0;
    writer->forget_stacks();
    writer->unwinder_.memory() = {};
    writer->send(protocol::ThreadMessage{.nested = nested || writer != this ? 1U : 0U, .id = id_of(owner)});
  }
}

ThreadWriter* ThreadWriter::open_first() {
  ThreadWriter* writer = create();
  if (writer == nullptr) return nullptr;
  writer->owner_.store(owner_word());
  writers.store(writer);
  self.writer = writer;
  self.generation = image.generation;
  writer->occupy();
  return writer;
}

ThreadWriter* ThreadWriter::for_this_thread() {
  if (self.writer != nullptr && self.generation == image.generation) return self.writer;
  stamps.share(connection.settings.synchronized_tsc);
  const uint64_t owner = owner_word();
  ThreadWriter* writer = adopt(owner);
  if (writer == nullptr) {
    writer = create();
    if (writer == nullptr) return nullptr;
    writer->owner_.store(owner);
    writer->next_ = writers.load();
    while (!writers.compare_exchange_weak(writer->next_, writer)) {
    }
  }
  writer_of_this_storage().store(writer);
  writer->begin_thread(owner, false);
  announce_thread_name(*writer);
  self.writer = writer;
  self.generation = image.generation;
  return writer;
}

// Whether the code that entered this writer will never leave it, as after a longjmp out of a signal handler. A handler
// runs below the frame that it interrupted or on the alternate stack, so being above that frame proves it gone.
bool ThreadWriter::abandoned() const {
  stack_t alternate{};
  if (guarded_syscall<Syscall::get_signal_stack>(&alternate) != 0) return false;
  constexpr uint64_t least_signal_frame = 1024;
  constexpr uint64_t same_stack = 64 << 10;
  const uint64_t above = reinterpret_cast<uint64_t>(&alternate) + least_signal_frame - user_;
  return (alternate.ss_flags & SS_ONSTACK) == 0 && above < same_stack;
}

ThreadWriter* ThreadWriter::find_free() {
  ThreadWriter* writer = for_this_thread();
  for (unsigned level = 0; writer != nullptr && writer->user_ != 0; ++level) {
    if (writer->abandoned()) {
      writer->ring_.recover(stamps.next());
      writer->epoch_ = no_epoch;
      break;
    }
    if (writer->nested_ == nullptr && level < max_nesting) {
      writer->nested_ = create();
      if (writer->nested_ != nullptr) writer->nested_->begin_thread(owner_word(), true);
    }
    writer = writer->nested_;
  }
  if (writer == nullptr) return nullptr;
  const uint32_t epoch = epoch_for_writers();
  if (writer->epoch_ != epoch || epoch == no_epoch) writer->forget_stacks();
  writer->epoch_ = epoch;
  writer->occupy();
  return writer;
}

ThreadWriter* ThreadWriter::enter_slowly() {
  if (!process.connected.load()) return nullptr;
  if (ThreadWriter* own = self.writer; process.probes_for_fork && own != nullptr && own->user_ == 0 &&
                                       is_same_process() && own->epoch_ != no_epoch &&
                                       own->epoch_ == epoch_for_writers()) {
    own->occupy();
    return own;
  }
  const SignalsBlocked blocked;
  ThreadWriter* writer = nullptr;
  if (!std::exchange(self.finding_writer, true)) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (join_after_fork()) writer = find_free();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    self.finding_writer = false;
  }
  if (writer == nullptr && process.connected.load() && fork_guard.epoch.load() != 0) {
    ++image.first_ring->lost;
    note_seccomp_loss();
  }
  return writer;
}

// A writer's private memory stays mapped, as a thread may still point to it; its epoch then matches no more.
void ThreadWriter::discard_all() {
  forget_writers();
  for (WriterGroup* group = take_writer_groups(); group != nullptr; group = group->next) {
    const std::span members(reinterpret_cast<ThreadWriter*>(group + 1), std::min(group->used.load(), group->capacity));
    const auto [rings, bytes] = group->shared_memory();
    if (std::ranges::none_of(members, [](const ThreadWriter& writer) { return writer.user_ != 0; })) {
      guarded_syscall<Syscall::unmap>(rings, bytes);
    } else if (!failed(guarded_syscall<Syscall::map_private_over>(rings, bytes))) {
      // If a signal handler forked, the hook that it interrupted may yet finish its record.
      for (ThreadWriter& writer : members) {
        if (writer.user_ != 0) writer.ring_.open(connection.control, writer.ring(), group->ring_bytes, group->slot);
      }
    }
  }
}

void ThreadWriter::unmap_all() {
  forget_writers();
  for (WriterGroup* next = take_writer_groups(); next != nullptr;) {
    WriterGroup* const group = std::exchange(next, next->next);
    for (const ThreadWriter& writer : std::span(reinterpret_cast<ThreadWriter*>(group + 1), group->capacity)) {
      if (writer.scratch_ != nullptr) guarded_syscall<Syscall::unmap>(writer.scratch_, writer.scratch_bytes_);
    }
    for (const Range memory : {group->shared_memory(), group->private_memory()}) {
      guarded_syscall<Syscall::unmap>(memory.start, memory.size);
    }
  }
}

void ThreadWriter::collector_left() { stop_recording(); }

uint64_t ThreadWriter::send(const protocol::Message& message, std::span<const char* const> texts, char* const* list) {
  const auto each_text = [&](auto&& visit) {
    for (const char* text : texts) visit(text == nullptr ? "" : text);
    for (char* const* item = list; item != nullptr && *item != nullptr; ++item) visit(*item);
  };
  uint64_t bytes = 0;
  each_text([&](const char* text) { bytes = std::min<uint64_t>(bytes + strlen(text) + 1, protocol::max_text_bytes); });
  char* const room = static_cast<char*>(begin_message(message, bytes));
  if (room == nullptr) return 0;
  // The last word's spare bytes are not NUL, so that they are no empty strings.
  memset(room + bytes, 0xff, -bytes % sizeof(uint64_t));
  char* at = room;
  char* const end = at + bytes;
  each_text([&](const char* text) {
    if (at == end) return;
    while (*text != '\0' && at < end - 1) *at++ = *text++;
    *at++ = '\0';
  });
  return end_message(room, bytes);
}

void* ThreadWriter::begin_message(const protocol::Message& message, uint64_t extra_bytes) {
  const uint16_t extra = words_for(extra_bytes);
  uint64_t* out = ring_.reserve(message_words + extra);
  if (out == nullptr) {
    collector_left();
    return nullptr;
  }
  out[0] = std::bit_cast<uint64_t>(protocol::Head{protocol::Type::message, Call::unknown, 0, 0, 0, extra});
  memcpy(out + 2, &message, sizeof message);
  return out + message_words;
}

uint64_t ThreadWriter::end_message(void* room, uint64_t extra_bytes) {
  uint64_t* out = static_cast<uint64_t*>(room) - message_words;
  const uint64_t stamp = out[1] = stamps.next();
  ring_.commit(message_words + words_for(extra_bytes), stamp);
  return stamp;
}

protocol::DetourAnswer* ThreadWriter::send_detour_request(const protocol::DetourRequestMessage& request) {
  auto* answer =
      static_cast<protocol::DetourAnswer*>(begin_message(message_of(request), sizeof(protocol::DetourAnswer)));
  if (answer == nullptr) return nullptr;
  answer->count.store(protocol::DetourAnswer::awaited);
  end_message(answer, sizeof *answer);
  return answer;
}

void ThreadWriter::send_python_stack(uint32_t keep) {
  const uint32_t extra = (python_stack_.depth - keep) * protocol::words_in_python_frame;
  uint64_t* out = ring_.reserve(2 + extra);
  if (out == nullptr) return collector_left();
  const uint64_t stamp = stamps.next();
  out[0] = static_cast<uint64_t>(protocol::Type::python_stack) | uint64_t{keep} << 32 | uint64_t{extra} << 48;
  out[1] = stamp;
  auto* frames = reinterpret_cast<protocol::PythonFrame*>(out + 2);
  for (uint32_t index = keep; index < python_stack_.depth; ++index) *frames++ = python_stack_.sent[index];
  ring_.commit(2 + extra, stamp);
}

void ThreadWriter::await_collector() {
  constexpr uint64_t timeout_milliseconds = 10'000;
  ring_.await_collector(timeout_milliseconds);
}

void* ThreadWriter::scratch(uint64_t bytes) {
  if (bytes > scratch_bytes_) {
    if (scratch_ != nullptr) guarded_syscall<Syscall::unmap>(scratch_, scratch_bytes_);
    scratch_ = map_private(bytes);
    scratch_bytes_ = scratch_ == nullptr ? 0 : arch::page_ceil(bytes);
  }
  return scratch_;
}

const char* working_folder(char* buffer, uint64_t size) {
  if (guarded_syscall<Syscall::get_cwd>(buffer, size) < 0 || buffer[0] != '/') buffer[0] = '\0';
  return buffer;
}

}  // namespace tinyprof::agent
