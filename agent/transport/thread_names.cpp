#include "agent/transport/thread_names.h"

#include <utility>

#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "shared/protocol/thread_names.h"

namespace tinyprof::agent {
namespace {

using protocol::ThreadName;
using protocol::ThreadNameMessage;
using Cause = ThreadNameMessage::Cause;

struct NameState {
  std::atomic<uint32_t> serial{0};  // Given at the first use, which may be by another thread.
  // These two last until the thread has a writer.
  bool is_named = false;
  bool has_own_name = false;
  ThreadName own_name = {};  // For where a filter lets a thread set its name, and not read it.
};
constinit thread_local NameState name_state;

std::atomic<uint32_t> last_serial{0};
std::atomic<uint32_t> idle_name_count{0};

// On this processor a pthread_t is the thread pointer.
NameState& name_state_of(uint64_t thread) { return copy_in_thread(thread, name_state); }

uint32_t serial_of(NameState& state) {
  if (uint32_t none = 0; state.serial.load() == 0) state.serial.compare_exchange_strong(none, ++last_serial);
  return state.serial.load();
}

// Reads no more than the kernel does: a long name need not end in a NUL.
ThreadName cut_name(const char* text) {
  ThreadName name = {};
  for (size_t index = 0; index + 1 < sizeof name.text && text[index] != '\0'; ++index) name.text[index] = text[index];
  return name;
}

// False if there is no room.
bool list_idle_name(const ThreadName& name) {
  const std::span listed(image.first_ring->idle_thread_names);
  const auto is_same = [&](const ThreadName& other) {
    return std::bit_cast<unsigned __int128>(other) == std::bit_cast<unsigned __int128>(name);
  };
  for (const ThreadName& other : listed) {
    if (is_same(other)) return true;
  }
  const uint32_t index = idle_name_count++;
  if (index >= listed.size()) return false;
  listed[index] = name;
  return true;
}

}  // namespace

void announce_thread_name(ThreadWriter& writer) {
  ThreadNameMessage message{.cause = std::exchange(name_state.is_named, false) ? Cause::named : Cause::inherited,
                            .serial = serial_of(name_state)};
  const bool has_own_name = std::exchange(name_state.has_own_name, false);
  // A filter may also make the call succeed and do nothing.
  message.name.text[sizeof message.name.text - 1] = 1;
  if (guarded_syscall<Syscall::get_thread_name>(message.name.text) != 0 ||
      message.name.text[sizeof message.name.text - 1] != '\0') {
    message.is_known = has_own_name ? 1 : 0;
    message.name = name_state.own_name;
  }
  writer.send(message);
}

void announce_first_thread_name(ThreadWriter& writer, Origin origin) {
  idle_name_count.store(0);
  name_state.is_named = origin == Origin::attach;
  announce_thread_name(writer);
}

void take_threads_as_named(std::span<const uint64_t> threads) {
  for (const uint64_t thread : threads) {
    name_state_of(thread).is_named = true;
    name_state_of(thread).has_own_name = false;
  }
}

void own_name_changed(const char* name) {
  // A vfork child names itself, and not the thread whose storage it uses. A child that has not joined yet will ask.
  if (!process.connected.load() || current_pid() != image.pid) return;
  const ThreadName cut = cut_name(name);
  if (self.writer == nullptr || self.generation != image.generation) {
    name_state.own_name = cut;
    name_state.is_named = name_state.has_own_name = true;
    // Many helper threads never allocate. A writer for one would make the stamps of all the others dearer.
    if (list_idle_name(cut)) return;
  }
  if (const ScopedWriter writer; writer)
    writer->send(ThreadNameMessage{.cause = Cause::renamed, .serial = serial_of(name_state), .name = cut});
}

OtherThread::OtherThread(pthread_t thread)
    : id_(id_of_thread(thread)), serial_(id_ == 0 ? 0 : serial_of(name_state_of(thread))) {}

void OtherThread::name_changed(const char* name) const {
  if (const ScopedWriter writer; writer)
    writer->send(ThreadNameMessage{.cause = Cause::renamed, .id = id_, .serial = serial_, .name = cut_name(name)});
}

}  // namespace tinyprof::agent
