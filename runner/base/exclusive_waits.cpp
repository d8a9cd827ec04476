#include "runner/base/exclusive_waits.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

namespace tinyprof::runner {
namespace {

std::mutex waits_mutex;

}  // namespace

ExclusiveWaits::ExclusiveWaits(Purpose purpose) : purpose_(purpose), lock_(waits_mutex, std::try_to_lock) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (purpose == Purpose::tracing && !lock_ && std::chrono::steady_clock::now() < deadline && !lock_.try_lock()) {
    std::this_thread::sleep_for(100us);
  }
}

ExclusiveWaits::~ExclusiveWaits() {
  if (!lock_) return;
  lock_.unlock();
  if (purpose_ == Purpose::tracing) kill(getpid(), SIGCHLD);
}

}  // namespace tinyprof::runner
