// The message that tells a thread's name.
#pragma once

#include <cstdint>

#include "shared/protocol/layout.h"
#include "shared/protocol/messages.h"

namespace tinyprof::protocol {

// A thread's first message of this kind follows its ThreadMessage. Another thread may name it before that.
struct ThreadNameMessage {
  enum class Cause : uint8_t {
    inherited,  // The sender's first. It has the name of its creator or its program.
    named,      // The sender's first. It has named itself, or is older than the attach.
    renamed,
  };

  Topic topic = Topic::thread_name;
  Cause cause;
  uint8_t is_known = 1;  // 0 if a seccomp filter forbids asking for the name.
  uint32_t id = 0;       // 0 for the sender itself.
  uint32_t serial = 0;   // Rises from each thread to a later one that has the same id.
  ThreadName name = {};
};

}  // namespace tinyprof::protocol
