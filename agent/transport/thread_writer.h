// A ThreadWriter is a thread's ring together with its unwinder. Each thread has one, and a nested one for each signal
// handler that enters a hook while the outer writer is in use.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <climits>
#include <cstdint>
#include <span>

#include "agent/arch/arch.h"
#include "agent/base/process.h"
#include "agent/transport/ring_writer.h"
#include "agent/unwind/known_stacks.h"
#include "agent/unwind/libunwind.h"
#include "agent/unwind/unwinder.h"
#include "shared/protocol/detours.h"
#include "shared/protocol/python.h"

namespace tinyprof::agent {

// The Python frames that a ring's collector has.
struct PythonStack {
  uint64_t code_epoch;  // When they were sent. 0: the next are sent whole.
  uint32_t depth;
  protocol::PythonFrame sent[protocol::max_stack_depth];    // Outermost first.
  protocol::PythonFrame walked[protocol::max_stack_depth];  // Room for the next, innermost first.
};

class ThreadWriter {
 public:
  // This thread's writer, for use until leave(). Null if nothing can be recorded; the event then counts as lost.
  [[gnu::always_inline]] static ThreadWriter* enter() {
    ThreadWriter* writer = self.writer;
    if (writer == nullptr || writer->user_ != 0 || writer->epoch_ != fork_guard.epoch.load(std::memory_order_relaxed))
        [[unlikely]] {
      return enter_slowly();
    }
    writer->occupy();
    return writer;
  }

  [[gnu::always_inline]] void leave() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    user_ = 0;
  }

  // Takes the stack of the hook's caller, for the next write().
  [[gnu::always_inline]] uint32_t capture(const HookFrame* hook) {
    if (process.uses_libunwind) [[unlikely]]
      return capture_with_libunwind(unwinder_, hook, scratch(libunwind_scratch_bytes));
    return unwinder_.capture(hook);
  }

  // The same for a heap call, which first tries the known stacks.
  [[gnu::always_inline]] uint32_t capture_or_recognise(const HookFrame* hook) {
    if (!known_.in_use()) return capture_anew(hook, false);
    const uint32_t known = known_.find(hook->caller());
    if (process.uses_libunwind) [[unlikely]] {
      return check_known(hook, known);
    }
    return known != 0 ? known : capture_anew(hook, true);
  }

  template <class Fixed>
  [[gnu::always_inline]] void write(protocol::Head head, uint64_t stamp, const Fixed& fixed, uint32_t keep) {
    const uint32_t kept = protocol::number_in(keep);
    const uint32_t depth = (keep & protocol::known_stack) != 0 ? kept : unwinder_.depth();
    const uint32_t words = protocol::words_in<Fixed> + depth - kept;
    uint64_t* out = ring_.reserve(words);
    if (out == nullptr) [[unlikely]]
      return collector_left();
    // The callers leave `keep` and `extra` at 0. Shifts are cheaper here than stores to the fields.
    out[0] = std::bit_cast<uint64_t>(head) | uint64_t{unwinder_.end_flag()} << 16 | uint64_t{keep} << 32 |
             uint64_t{depth - kept} << 48;
    out[1] = stamp;
    __builtin_memcpy(out + 2, &fixed, sizeof fixed);
    out += protocol::words_in<Fixed>;
    for (uint32_t index = kept; index < depth; ++index) *out++ = unwinder_.address(index);
    ring_.commit(words, stamp);
  }

  // Both send a message of messages.h, and return its stamp. The texts and then the list, which ends with null, are cut
  // to protocol::max_text_bytes.
  template <class Typed>
  uint64_t send(const Typed& message, const typename Typed::Texts& texts, char* const* list = nullptr) {
    return send(message_of(message), std::bit_cast<std::array<const char*, protocol::text_count<Typed>>>(texts), list);
  }
  uint64_t send(const auto& message) { return send(message_of(message), {}, nullptr); }
  // For a message that has a payload in place of texts, of at most protocol::max_text_bytes.
  void send_with_payload(auto message, std::span<const std::byte> payload) {
    message.payload_bytes = static_cast<uint32_t>(payload.size());
    if (void* room = begin_message(message_of(message), payload.size())) {
      __builtin_memcpy(room, payload.data(), payload.size());
      end_message(room, payload.size());
    }
  }
  // Gives the place of the answer, or null.
  protocol::DetourAnswer* send_detour_request(const protocol::DetourRequestMessage& request);
  // Sends the frames of python_stack() from `keep` on.
  void send_python_stack(uint32_t keep);
  PythonStack& python_stack() { return python_stack_; }
  // Pauses until the collector has dealt with what was sent, for a bounded time.
  void await_collector();
  void await_scan() { ring_.await_scan(); }

  // Valid until the next call, and the only memory of a writer that may be used after leave(). Null if there is none.
  void* scratch(uint64_t bytes);
  // For paths.
  char (&text())[2 * PATH_MAX] { return text_; }

  // Stops the collector's merge at this stamp; 0 releases it. See RingHeader::hold.
  void hold(uint64_t stamp) { ring_.hold(stamp); }

  Unwinder& unwinder() { return unwinder_; }
  [[nodiscard]] protocol::RingHeader* ring() const { return ring_.ring(); }

  // Starts the image's first writer, for this thread, entered. Null if no ring can be had.
  static ThreadWriter* open_first();
  // Unmaps the previous image's rings: after a fork, those of the parent.
  static void discard_all();
  // For a detach. No thread uses a writer or points to one.
  static void unmap_all();

 private:
  [[gnu::always_inline]] void occupy() {
    char here;
    user_ = reinterpret_cast<uint64_t>(&here);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  static protocol::Message message_of(const auto& typed) {
    protocol::Message message{};
    static_assert(sizeof typed <= sizeof message);
    __builtin_memcpy(&message, &typed, sizeof typed);
    return message;
  }
  uint64_t send(const protocol::Message& message, std::span<const char* const> texts, char* const* list);
  // Gives the room for what follows the message, or null if the collector has left.
  void* begin_message(const protocol::Message& message, uint64_t extra_bytes);
  uint64_t end_message(void* room, uint64_t extra_bytes);

  uint32_t capture_anew(const HookFrame* hook, bool learn);
  uint32_t check_known(const HookFrame* hook, uint32_t known);
  void forget_stacks();
  static ThreadWriter* enter_slowly();
  static ThreadWriter* find_free();
  static ThreadWriter* create();
  static ThreadWriter* adopt(uint64_t owner);
  static ThreadWriter* for_this_thread();
  static void collector_left();
  [[nodiscard]] bool abandoned() const;
  void begin_thread(uint64_t owner, bool nested);

  uint64_t user_;  // While the writer is entered, an address on the stack of the code that entered it. Otherwise 0.
  uint32_t epoch_;
  RingWriter ring_;
  KnownStacks known_;
  Unwinder unwinder_;
  ThreadWriter* next_;  // In the list of the image's threads.
  ThreadWriter* nested_;
  std::atomic<uint64_t> owner_;
  void* scratch_;
  uint64_t scratch_bytes_;
  PythonStack python_stack_;
  char text_[2 * PATH_MAX];
};

// Enters the writer for one scope.
class ScopedWriter {
 public:
  [[gnu::always_inline]] ScopedWriter() : writer_(ThreadWriter::enter()) {}
  ScopedWriter(const ScopedWriter&) = delete;
  [[gnu::always_inline]] ~ScopedWriter() {
    if (writer_ != nullptr) writer_->leave();
  }

  explicit operator bool() const { return writer_ != nullptr; }
  ThreadWriter* operator->() const { return writer_; }
  ThreadWriter& operator*() const { return *writer_; }

 private:
  ThreadWriter* writer_;
};

inline void send_blind_spot(protocol::BlindSpot blind_spot) {
  if (const ScopedWriter writer; writer) writer->send(protocol::BlindSpotMessage{.blind_spot = blind_spot});
}

// The kernel's thread id. In a vfork child, that of the parent's thread, whose storage the child uses.
uint32_t current_thread_id();

// That of any thread, as libc has it. 0 if the thread has ended.
uint32_t id_of_thread(pthread_t thread);

// The absolute path of the working folder, or "", in `buffer`.
const char* working_folder(char* buffer, uint64_t size);

}  // namespace tinyprof::agent
