// Threads that run tasks, and are started only when there is a task for them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tinyprof {

// How many threads should work at once: one for each core that this process may use, or $TINYPROF_THREADS.
unsigned usable_cores();

// A piece of work that a pool has been given. Destroying it drops the work if that has not begun, and otherwise waits.
class Task {
 public:
  Task() = default;
  Task(Task&&) noexcept = default;
  Task& operator=(Task other) noexcept {
    state_.swap(other.state_);
    return *this;
  }
  ~Task();

  // False once it has been waited for.
  explicit operator bool() const { return state_ != nullptr; }
  // Does the work here if no thread has begun it, so a task may wait for another in a pool that is full. Throws what
  // the work threw.
  void wait();

 private:
  friend class WorkerPool;
  struct State;
  std::shared_ptr<State> state_;
};

// For any thread. Tasks begin in order. A new thread has the signal mask of the one that gave the task.
// If the pool has no thread and can start none, the work is done at once, by the caller.
class WorkerPool {
 public:
  // `name` is that of its threads.
  WorkerPool(unsigned max_threads, const char* name) : max_threads_(max_threads), name_(name) {}
  // Waits for the work that has begun, and drops the rest.
  ~WorkerPool();

  [[nodiscard]] unsigned max_threads() const { return max_threads_; }
  [[nodiscard]] Task start(std::function<void()> work);
  // For work that nobody waits for, and that throws nothing.
  void post(std::function<void()> work);
  // Calls work(0) to work(count - 1), on its threads and the caller's, and waits for them. Throws what one threw.
  void for_each(size_t count, const std::function<void(size_t)>& work);

 private:
  bool has_thread_for_task();
  void serve();

  const unsigned max_threads_;
  const char* const name_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool is_ending_ = false;
};

}  // namespace tinyprof
