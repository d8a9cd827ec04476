// Tells the collector the names of threads: each one's when it gets a writer, and every change after that.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <span>

#include "agent/transport/thread_writer.h"
#include "shared/protocol/origin.h"

namespace tinyprof::agent {

// For a thread that has just been given this writer. The second is for an image's first thread.
void announce_thread_name(ThreadWriter& writer);
void announce_first_thread_name(ThreadWriter& writer, Origin origin);
// For the stopped threads of an attach, by their thread pointers: they may have been named at any time before.
void take_threads_as_named(std::span<const uint64_t> threads);

// After the kernel has accepted the name.
void own_name_changed(const char* name);

// A detached thread may end at any moment, so all that is needed of it is read at once.
class OtherThread {
 public:
  explicit OtherThread(pthread_t thread);

  // The kernel's. 0 if it has ended.
  [[nodiscard]] uint32_t id() const { return id_; }
  void name_changed(const char* name) const;

 private:
  uint32_t id_;
  uint32_t serial_;
};

}  // namespace tinyprof::agent
