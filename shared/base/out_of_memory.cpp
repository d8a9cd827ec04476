#include "shared/base/out_of_memory.h"

#include <execinfo.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <system_error>

namespace tinyprof {
namespace {

constexpr char out_of_memory[] = "OutOfMemory: there is not enough memory for this recording; see `ulimit -v`";
constexpr size_t reserve_bytes = 4 << 20;  // Of address space. It is never touched.

std::atomic<void*> reserve = MAP_FAILED;
int exit_status = 2;
const char* unfinished_file = nullptr;
std::atomic<bool> has_run_out = false;

// libdw does not check every allocation, and crashes or fails an assertion after one has failed.
void exit_if_memory_is_the_cause() {
  if (errno == ENOMEM || has_run_out) exit_out_of_memory();
}

void on_crash(int signal) {
  exit_if_memory_is_the_cause();
  (void)std::signal(signal, SIG_DFL);
  (void)std::raise(signal);
}

}  // namespace

void remove_on_exit_for_memory(const char* path) { unfinished_file = path; }

void exit_out_of_memory() {
  if (unfinished_file != nullptr) unlink(unfinished_file);
  (void)std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, out_of_memory);
  _exit(exit_status);
}

void prepare_for_out_of_memory(int status) {
  exit_status = status;
  reserve = mmap(nullptr, reserve_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::set_new_handler(throw_out_of_memory);
  // libc opens its unwinder when an exception first passes through it, and aborts if it cannot. This opens it now.
  void* frame = nullptr;
  backtrace(&frame, 1);
  for (const int signal : {SIGSEGV, SIGABRT}) {
    // A command inherits a signal that is ignored, and a sanitizer has handlers of its own.
    struct sigaction inherited = {};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler == SIG_DFL) (void)std::signal(signal, on_crash);
  }
}

void throw_out_of_memory() {
  has_run_out = true;
  std::set_terminate(exit_out_of_memory);  // Here, since this may come before `main`.
  if (void* pages = reserve.exchange(MAP_FAILED); pages != MAP_FAILED) munmap(pages, reserve_bytes);
  throw std::bad_alloc();
}

std::string message_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return out_of_memory;
  // std::thread reports in this way that it could not map a stack.
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again) {
    return "OutOfMemory: no thread could be started; see `ulimit -v` and `ulimit -u`";
  }
  return error.what();
}

}  // namespace tinyprof

// Takes the place of libc's, for the libraries too. The runner blocks SIGABRT so as to pass it on to the command, and
// from glibc 2.41 on `abort` runs no handler of a blocked SIGABRT.
extern "C" [[gnu::noreturn]] void __assert_fail(const char* assertion, const char* file, unsigned line,
                                                const char* function) noexcept {
  tinyprof::exit_if_memory_is_the_cause();
  (void)std::fprintf(stderr, "%s: %s:%u: %s: the assertion `%s` failed\n", program_invocation_short_name, file, line,
                     function, assertion);
  std::abort();
}
