// The collector's threads, which leave every signal to the supervisor.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace tinyprof::runner {

template <class Work>
std::jthread start_in_background(Work work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);  // A fault while it is blocked would pass over the handler that reports a lack of memory.
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::jthread thread(std::move(work));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace tinyprof::runner
