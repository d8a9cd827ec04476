// The one list of hooks, for preloading and attaching alike. X(id, symbol) is the function hook_ID. The functions that
// allocators have under names of their own are in protocol/entry_points.h.
#pragma once

#include <cstdint>

#include "agent/base/process.h"

// Exported, and forwarded to the next definition.
#define TINYPROF_MALLOC_HOOKS(X)      \
  X(malloc, "malloc")                 \
  X(free, "free")                     \
  X(calloc, "calloc")                 \
  X(realloc, "realloc")               \
  X(reallocarray, "reallocarray")     \
  X(memalign, "memalign")             \
  X(aligned_alloc, "aligned_alloc")   \
  X(posix_memalign, "posix_memalign") \
  X(valloc, "valloc")                 \
  X(pvalloc, "pvalloc")

// The first four are those that the C++ library builds the others on.
#define TINYPROF_OPERATOR_HOOKS(X)                                   \
  X(new_plain, "_Znwm")                                              \
  X(new_aligned, "_ZnwmSt11align_val_t")                             \
  X(delete_plain, "_ZdlPv")                                          \
  X(delete_aligned, "_ZdlPvSt11align_val_t")                         \
  X(new_nothrow, "_ZnwmRKSt9nothrow_t")                              \
  X(new_aligned_nothrow, "_ZnwmSt11align_val_tRKSt9nothrow_t")       \
  X(new_array, "_Znam")                                              \
  X(new_array_nothrow, "_ZnamRKSt9nothrow_t")                        \
  X(new_array_aligned, "_ZnamSt11align_val_t")                       \
  X(new_array_aligned_nothrow, "_ZnamSt11align_val_tRKSt9nothrow_t") \
  X(delete_sized, "_ZdlPvm")                                         \
  X(delete_nothrow, "_ZdlPvRKSt9nothrow_t")                          \
  X(delete_sized_aligned, "_ZdlPvmSt11align_val_t")                  \
  X(delete_aligned_nothrow, "_ZdlPvSt11align_val_tRKSt9nothrow_t")   \
  X(delete_array, "_ZdaPv")                                          \
  X(delete_array_sized, "_ZdaPvm")                                   \
  X(delete_array_nothrow, "_ZdaPvRKSt9nothrow_t")                    \
  X(delete_array_aligned, "_ZdaPvSt11align_val_t")                   \
  X(delete_array_sized_aligned, "_ZdaPvmSt11align_val_t")            \
  X(delete_array_aligned_nothrow, "_ZdaPvSt11align_val_tRKSt9nothrow_t")

// Only some allocators have these, and programs test for them, so they are redirected and not exported.
#define TINYPROF_EXTENSION_HOOKS(X) \
  X(mallocx, "mallocx")             \
  X(rallocx, "rallocx")             \
  X(dallocx, "dallocx")             \
  X(sdallocx, "sdallocx")           \
  X(free_sized, "free_sized")       \
  X(free_aligned_sized, "free_aligned_sized")

// Exported and forwarded. They learn how children end.
#define TINYPROF_WAIT_HOOKS(X) \
  X(wait, "wait")              \
  X(waitpid, "waitpid")        \
  X(wait3, "wait3")            \
  X(wait4, "wait4")            \
  X(waitid, "waitid")

// Exported, for where libc's code may not be changed. Otherwise they forward, and the call comes back as below.
#define TINYPROF_PAGE_FALLBACK_HOOKS(X) \
  X(outer_mmap, "mmap")                 \
  X(outer_mmap64, "mmap64")             \
  X(outer_munmap, "munmap")             \
  X(outer_mremap, "mremap")             \
  X(outer_mprotect, "mprotect")         \
  X(outer_madvise, "madvise")

// libc calls these directly, so its own functions are replaced. The hooks make the system calls themselves.
#define TINYPROF_PAGE_REPLACEMENTS(X) \
  X(mmap, "mmap")                     \
  X(munmap, "munmap")                 \
  X(mremap, "mremap")                 \
  X(brk, "brk")                       \
  X(mprotect, "mprotect")             \
  X(madvise, "madvise")
#define TINYPROF_PROCESS_REPLACEMENTS(X)      \
  X(execve, "execve")                         \
  X(execveat, "execveat")                     \
  X(fexecve, "fexecve")                       \
  X(exit, "_exit")                            \
  X(prctl, "prctl")                           \
  X(pthread_setname_np, "pthread_setname_np") \
  X(sigaltstack, "sigaltstack")               \
  X(mlockall, "mlockall")                     \
  X(syscall, "syscall")
// Only for --files, and in a compiler for --compiler-traces. The last stands in front of the one above.
#define TINYPROF_FILE_REPLACEMENTS(X) \
  X(open, "open")                     \
  X(open_nocancel, "__open_nocancel") \
  X(openat, "openat")                 \
  X(openat2, "openat2")               \
  X(creat, "creat")                   \
  X(rename, "rename")                 \
  X(renameat, "renameat")             \
  X(renameat2, "renameat2")           \
  X(file_syscall, "syscall")

#define TINYPROF_FORWARDING_HOOKS(X) \
  TINYPROF_MALLOC_HOOKS(X)           \
  TINYPROF_OPERATOR_HOOKS(X)         \
  TINYPROF_EXTENSION_HOOKS(X)        \
  TINYPROF_WAIT_HOOKS(X)             \
  TINYPROF_PAGE_FALLBACK_HOOKS(X)

// Exports a hook under its symbol. For the file that defines it.
#define TINYPROF_EXPORT(id, symbol) asm(".globl " symbol "\n.type " symbol ", @function\n.set " symbol ", hook_" #id);

namespace tinyprof::agent {

enum class Hook : uint8_t {
#define TINYPROF_ID(id, symbol) id,
  TINYPROF_FORWARDING_HOOKS(TINYPROF_ID)
#undef TINYPROF_ID
      count
};

// How `operator new` and `delete` are served.
enum class Operators : uint8_t {
  standard,  // By the C++ library, whose operators are malloc and free: the hook does that itself, in one record.
  foreign,   // By an allocator's own.
  replaced,  // Partly by the executable, which the agent cannot see: it records the malloc calls underneath.
};

struct RealFunctions {
  uint64_t addresses[static_cast<unsigned>(Hook::count)] = {};
  Operators operators = Operators::standard;
  bool own_malloc = false;  // The executable's comes before the agent's.
  // The C++ library's operators call the executable's malloc. Once that is hooked they are `standard`, and these are
  // the trampolines of the functions that they call.
  bool operators_call_own_malloc = false;
  uint64_t under_operators[static_cast<unsigned>(Hook::new_plain)] = {};
  bool libc_replaced = false;
  uint64_t get_new_handler = 0;
  void** current_break = nullptr;  // libc's __curbrk.
  // The libraries, other than libc, that are forwarded to. What they call while serving a call is part of that call.
  Range allocators[4];
  Range libc_code;
};
extern constinit RealFunctions real;

// For an operator that no library defined at the start, and whose export could not be hidden.
void find_late_operator(Hook hook);

template <class Signature>
[[gnu::always_inline]] inline Signature* next(Hook hook) {
  return reinterpret_cast<Signature*>(real.addresses[static_cast<unsigned>(hook)]);
}

}  // namespace tinyprof::agent
