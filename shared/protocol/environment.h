// The variables that carry the agent into a new program. The runner adds them for the command, and the agent for every
// exec, so there is no allocation here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "shared/freestanding/c_strings.h"
#include "shared/syscalls/agent_syscalls.h"

namespace tinyprof::protocol {

inline constexpr char preload_variable[] = "LD_PRELOAD=";
inline constexpr char session_variable[] = "TINYPROF_SESSION=";
// With no session, the agent starts a collector of its own, which records to this path.
inline constexpr char output_variable[] = "TINY_PROFILE_ALLOCATIONS_PATH=";
// A dummy variable, added when the user already has an LD_PRELOAD. The agent then always removes an even number of
// entries from the environment (see close_array in the agent).
inline constexpr char spacer_variable[] = "TINYPROF_SPACER=";

// Tells the agent in a new image how to reach the collector's shared memory. The variable holds these numbers, with a
// colon after each.
struct Session {
  uint64_t pid = 0;        // The collector's pid, as /proc numbers it.
  uint64_t fd = 0;         // /proc/PID/fd/FD is the memory.
  uint64_t segment = 0;    // If not 0, the memory is a System V segment instead, whose id is one less.
  uint64_t socket_id = 0;  // Names the abstract socket that hands out the memory where /proc does not.
  uint64_t key = 0;        // The password for that socket.
  uint64_t cookie = 0;     // A random number that the right shared memory also holds.
  // A pipe among the collector's descriptors. A process whose seccomp filter might kill it for connecting reads one
  // byte from the pipe instead, and the collector counts the missing bytes.
  uint64_t refusal_pipe = 0;
  uint64_t filters = 0;                // How many seccomp filters have been evaluated so far.
  syscalls::SyscallSet forbidden = 0;  // The system calls that those filters forbid.

  static constexpr size_t max_entry_bytes = 256;

  // `entry` is the variable with its value.
  static Session parse(const char* entry) {
    Session session;
    entry += sizeof session_variable - 1;
    each_field(session, [&](uint64_t& field) { field = take_number(entry); });
    return session;
  }

  void write(char (&entry)[max_entry_bytes]) const {
    TextBuffer text(entry);
    text << session_variable;
    each_field(*this, [&](uint64_t field) { text << field << ':'; });
  }

 private:
  static void each_field(auto& s, auto visit) {
    for (auto* field :
         {&s.pid, &s.fd, &s.segment, &s.socket_id, &s.key, &s.cookie, &s.refusal_pipe, &s.filters, &s.forbidden}) {
      visit(*field);
    }
  }
};

// The last entry with this prefix, as the loader takes it.
inline char* const* find_entry(char* const* environment, const char* prefix) {
  char* const* found = nullptr;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (starts_with(*environment, prefix)) found = environment;
  }
  return found;
}

// Empty if the variable is not set.
inline const char* value_of(char* const* environment, const char* prefix) {
  char* const* entry = find_entry(environment, prefix);
  return entry == nullptr ? "" : after_prefix(*entry, prefix);
}

inline bool is_hidden_variable(const char* entry) {
  return starts_with(entry, session_variable) || starts_with(entry, spacer_variable);
}

// Builds the environment of an exec. The user's entries keep their order, and ours come last.
class ExecEnvironment {
 public:
  // `original` may have our variables already, as in a Go program. With no `session`, they are only taken out.
  ExecEnvironment(char* const* original, const Session* session, const char* agent_path)
      : original_(original),
        preload_(find_entry(original, preload_variable)),
        session_(session),
        agent_path_(agent_path) {
    while (original != nullptr && original[count_] != nullptr) ++count_;
    if (preload_ == nullptr) return;
    user_preload_ = after_prefix(*preload_, preload_variable);
    const char* rest = after_prefix(user_preload_, agent_path);
    if (rest == nullptr || find_entry(original, session_variable) == nullptr) return;
    if (*rest == '\0') user_preload_ = nullptr;
    if (*rest == ':') user_preload_ = rest + 1;
  }

  [[nodiscard]] size_t bytes() const {
    const size_t user = user_preload_ == nullptr ? 0 : strlen(user_preload_) + 1;
    return pointer_bytes() + Session::max_entry_bytes + sizeof preload_variable + strlen(agent_path_) + user;
  }

  // `memory` has bytes() bytes.
  char* const* build(void* memory) const {
    auto** entries = static_cast<const char**>(memory);
    auto& session = *reinterpret_cast<char(*)[Session::max_entry_bytes]>(static_cast<char*>(memory) + pointer_bytes());
    char* const preload = session + sizeof session;
    TextBuffer text(preload, bytes() - pointer_bytes() - sizeof session);
    text << preload_variable;
    if (session_ != nullptr) text << agent_path_ << (user_preload_ != nullptr ? ":" : "");
    if (user_preload_ != nullptr) text << user_preload_;

    for (char* const* entry = original_; entry != original_ + count_; ++entry) {
      if (entry != preload_ && !is_hidden_variable(*entry)) *entries++ = *entry;
      if (entry == preload_ && user_preload_ != nullptr) *entries++ = preload;
    }
    if (session_ != nullptr) {
      session_->write(session);
      *entries++ = user_preload_ == nullptr ? preload : spacer_variable;
      *entries++ = session;
    }
    *entries = nullptr;
    return static_cast<char* const*>(memory);
  }

 private:
  [[nodiscard]] size_t pointer_bytes() const { return (count_ + 3) * sizeof(char*); }

  char* const* original_;
  char* const* preload_;
  const char* user_preload_ = nullptr;  // Null if the user has no LD_PRELOAD.
  const Session* session_;
  const char* agent_path_;
  size_t count_ = 0;
};

}  // namespace tinyprof::protocol
