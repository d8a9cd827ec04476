#include "shared/base/worker_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <system_error>
#include <utility>

namespace tinyprof {

unsigned usable_cores() {
  constexpr long most = 256;
  cpu_set_t allowed;
  const char* const given = std::getenv("TINYPROF_THREADS");
  long cores = given != nullptr ? std::strtol(given, nullptr, 10) : 0;
  if (cores <= 0) cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : most;
  return static_cast<unsigned>(std::min(cores, most));
}

struct Task::State {
  std::function<void()> work;
  std::exception_ptr error;
  std::atomic<bool> is_claimed = false;
  std::atomic<bool> is_done = false;  // Its store releases all that the work wrote.

  void run_unless_claimed() {
    if (is_claimed.exchange(true)) return;
    try {
      std::exchange(work, {})();
    } catch (...) {
      error = std::current_exception();
    }
    is_done = true;
    is_done.notify_one();
  }
};

Task::~Task() {
  if (state_ && state_->is_claimed.exchange(true)) state_->is_done.wait(false);
}

void Task::wait() {
  const std::shared_ptr<State> state = std::exchange(state_, nullptr);
  if (!state) return;
  state->run_unless_claimed();
  state->is_done.wait(false);
  if (state->error) std::rethrow_exception(std::exchange(state->error, nullptr));
}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

Task WorkerPool::start(std::function<void()> work) {
  Task task;
  task.state_ = std::make_shared<Task::State>();
  task.state_->work = std::move(work);
  post([state = task.state_] { state->run_unless_claimed(); });
  return task;
}

void WorkerPool::for_each(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = 0; (index = next++) < count;) work(index);
  };
  std::vector<Task> helpers;
  while (helpers.size() < max_threads_ && helpers.size() + 1 < count) helpers.push_back(start(take_turns));
  take_turns();
  for (Task& helper : helpers) helper.wait();
}

// Under the lock.
bool WorkerPool::has_thread_for_task() {
  if (queue_.size() < idle_ || threads_.size() == max_threads_ || is_ending_) return !threads_.empty();
  try {
    threads_.emplace_back([this] { serve(); });
    return true;
  } catch (const std::system_error&) {  // As under `ulimit -u`.
    return !threads_.empty();
  }
}

void WorkerPool::post(std::function<void()> work) {
  std::unique_lock lock(mutex_);
  if (!has_thread_for_task()) {
    lock.unlock();
    return work();
  }
  queue_.push_back(std::move(work));
  lock.unlock();
  has_work_.notify_one();
}

void WorkerPool::serve() {
  pthread_setname_np(pthread_self(), name_);
  std::unique_lock lock(mutex_);
  for (;;) {
    ++idle_;
    has_work_.wait(lock, [this] { return is_ending_ || !queue_.empty(); });
    --idle_;
    if (is_ending_) return;
    std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    std::exchange(work, {})();
    lock.lock();
  }
}

}  // namespace tinyprof
