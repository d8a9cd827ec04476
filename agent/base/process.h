// The agent's state for the process and for each thread.
//
// Rules for all of the agent's code, which runs inside other people's programs:
//  - No thread, child process or lasting descriptor; no C++ runtime; no call into malloc.
//  - In a hook: no loader or libc lock, no cancellation point, errno and dlerror untouched, under 2 KiB of stack.
//    Large buffers live in the ThreadWriter.
//  - A system call of the agent's own goes through guarded_syscall(), which a seccomp filter may make fail.
//  raw_syscall() is only for the
//    call that the program asked for.
//  - Any hook may run before every constructor, in a signal handler that interrupted another hook, in a child made
//    without fork handlers, or in a vfork child that shares the parent's thread-local storage.
//  - What cannot be recorded is counted.
#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>

#include "shared/freestanding/c_strings.h"
#include "shared/protocol/layout.h"
#include "shared/protocol/records.h"
#include "shared/protocol/scan.h"

namespace tinyprof::agent {

using arch::failed;
using arch::raw_syscall;
using syscalls::guarded_syscall;
using syscalls::Syscall;

class ThreadWriter;

struct Range {
  uint64_t start = 0;
  uint64_t size = 0;
  [[nodiscard]] bool contains(uint64_t address) const { return address - start < size; }
};

// What the heap and page hooks do.
enum class Mode : uint8_t {
  unstarted,
  forward,  // Call the real function, and record nothing.
  record,
};

struct alignas(64) ProcessState {
  std::atomic<Mode> mode{Mode::unstarted};
  bool sampling = false;
  bool uses_libunwind = false;
  bool probes_for_fork = false;               // See transport/fork_probe.h.
  std::atomic<bool> connected{false};         // There is a collector to write to.
  std::atomic<bool> has_python{false};        // CPython is loaded, or has been.
  std::atomic<bool> locks_new_memory{false};  // The program has called mlockall with MCL_FUTURE.
  // pthread_getcpuclockid. Before glibc 2.34 it is in libpthread, which may be loaded late or never.
  std::atomic<int (*)(pthread_t, clockid_t*)> get_thread_clock{nullptr};
  Range loader;
  Range agent;
  // The stamp of the newest ModuleMessage. A record whose stack may lie in that module must be stamped later.
  std::atomic<uint64_t> module_stamp{0};
};
extern constinit ProcessState process;

// The kernel empties this page in a forked child, however the child was made.
struct alignas(arch::page_size) ForkGuard {
  // A ThreadWriter is valid while its own epoch equals this. It changes with each image and each unloaded module; 0
  // matches none.
  std::atomic<uint32_t> epoch;
  std::atomic<uint32_t> joining;
  // A thread that puts a seccomp filter on all the others waits until none is making a call of the agent's.
  alignas(64) std::atomic<int32_t> installing_filters;
  std::atomic<int32_t> syscalls_under_way;
  // The threads that are reading their Python frames without the GIL.
  alignas(64) std::atomic<int32_t> python_walks;

  void empty() {
    installing_filters = syscalls_under_way = python_walks = 0;
    joining = epoch = 0;
  }
};
extern ForkGuard fork_guard;

// In ThreadLocalState::enclosing: the allocator is working for itself. Its heap calls are only forwarded, and its page
// operations have no parent.
inline constexpr Call unrecorded_call{0xff};

// CPython's allocator passes large blocks on to malloc, whose hooks record them. This tells its own hooks when it did.
struct PassedToMalloc {
  uint64_t allocated = 0;  // The first block that malloc gave during the call.
  uint64_t freeing = 0;    // The block that the call is to free or resize. 0 once that has been passed on.

  // Python's debugging hooks put a header of two words in front of a block, and may do so twice.
  static bool is_inside(uint64_t pythons, uint64_t mallocs) { return pythons - mallocs <= 4 * sizeof(size_t); }
};

struct ThreadLocalState {
  ThreadWriter* writer = nullptr;
  protocol::EnclosingCall enclosing{};
  int64_t bytes_to_sample = 0;
  uint64_t random = 0;
  uint64_t same_process_at = 0;       // In cycles: when the thread last knew that it was not in a forked child.
  const link_map* loading = nullptr;  // The loader's record of a library that this thread is opening.
  uint32_t generation = 0;            // Of the image that `writer` belongs to.
  uint32_t serving_pool = 0;          // The number of the pool that this thread is taking a block from.
  bool in_library_call = false;       // The agent itself is calling a library, whose memory is not the program's.
  // Set while the thread looks for a writer. A signal handler that interrupts this gets none.
  bool finding_writer = false;
  bool installing_filter = false;
  // The allocator's function calls libc, as mi_realpath calls realpath. What libc allocates then is part of the same
  // call.
  bool libc_serves_allocator = false;
  uint8_t syscall_depth = 0;  // This thread's share of ForkGuard::syscalls_under_way.
  protocol::ThreadFacts facts;
  PassedToMalloc passed_to_malloc;
};
extern constinit thread_local ThreadLocalState self;

// Another thread's copy of a thread-local variable. The agent's storage is static, and so at one distance from the
// thread pointer in all threads.
template <class Value>
Value& copy_in_thread(uint64_t thread_pointer, const Value& own) {
  const uint64_t offset = reinterpret_cast<uint64_t>(&own) - reinterpret_cast<uint64_t>(__builtin_thread_pointer());
  return *reinterpret_cast<Value*>(thread_pointer + offset);
}

// Lasts from before a call that moves or unmaps memory until after its record. A scan waits for that to be over.
class MoveUnderWay {
 public:
  [[gnu::always_inline]] MoveUnderWay() {
    ++self.facts.moves_under_way;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  MoveUnderWay(const MoveUnderWay&) = delete;
  [[gnu::always_inline]] ~MoveUnderWay() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    --self.facts.moves_under_way;
  }
};

// For a wait of no fixed length, between two looks at what is awaited.
inline void sleep_briefly() {
  std::atomic<uint32_t> never_woken{1};
  protocol::sleep_on(never_woken, 50'000);
}

// Finds the real functions and the collector. Runs once, from the first hook or from the constructor. It is defined in
// entry/start.cpp.
void start();

inline Mode started_mode() {
  if (const Mode mode = process.mode.load(std::memory_order_acquire); mode != Mode::unstarted) [[likely]]
    return mode;
  start();
  return process.mode.load(std::memory_order_relaxed);
}

// The mode comes last, since a hook that sees it goes on to read `sampling`.
inline void begin_recording(uint64_t sample_bytes) {
  process.sampling = sample_bytes != 0;
  process.mode.store(Mode::record);
}

}  // namespace tinyprof::agent
