// The threads of a process share its children and its tracees, so a `wait` for any child would take the stops that a
// tracer in another thread is waiting for. This keeps the two apart.
#pragma once

#include <cstdint>
#include <mutex>

namespace tinyprof::runner {

class ExclusiveWaits {
 public:
  // A tracer waits for its turn, though not for ever: the one before it may be waiting for the tracer's own thread. A
  // reaper does not wait at all, and gets a SIGCHLD when a tracer has finished.
  enum class Purpose : uint8_t { tracing, reaping };

  explicit ExclusiveWaits(Purpose purpose = Purpose::tracing);
  ExclusiveWaits(const ExclusiveWaits&) = delete;
  ~ExclusiveWaits();

  explicit operator bool() const { return lock_.owns_lock(); }

 private:
  Purpose purpose_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace tinyprof::runner
