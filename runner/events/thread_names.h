// Turns what the agent says of threads' names into notes.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>

#include "runner/events/event_stream.h"
#include "shared/protocol/thread_names.h"

namespace tinyprof::runner {

class ThreadNames {
 public:
  explicit ThreadNames(EventStream& events) : events_(events) {}

  // `sender` is the id of the ring's thread.
  void take(const protocol::ThreadNameMessage& message, uint32_t sender);
  // The thread has ended.
  void forget(uint32_t id);
  // At the image's end.
  void take_idle_names(const protocol::RingHeader& first_ring);

 private:
  // The newest thread to have an id.
  struct Holder {
    uint32_t serial = 0;
    bool has_begun = false;
    std::string early_name = {};  // Until then: what another thread has named it.
  };

  void forget_old_idle_threads(uint32_t newest_serial);
  void rename(uint32_t id, uint32_t serial, const std::string& name);

  EventStream& events_;
  absl::flat_hash_map<uint32_t, Holder> holders_;  // By id.
  size_t forget_idle_at_ = 0;                      // A size of `holders_`.
};

}  // namespace tinyprof::runner
