#include "runner/attach/safety_rules.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <ranges>

namespace tinyprof::runner::attach {

// A program that is busy with I/O stops at the end of these nearly every time, and no allocator makes them.
constexpr long transfers[] = {SYS_read,   SYS_write,     SYS_pread64,         SYS_pwrite64,    SYS_readv,
                              SYS_writev, SYS_sendto,    SYS_recvfrom,        SYS_sendmsg,     SYS_recvmsg,
                              SYS_poll,   SYS_ppoll,     SYS_pselect6,        SYS_epoll_wait,  SYS_epoll_pwait,
                              SYS_accept, SYS_accept4,   SYS_ioctl,           SYS_splice,      SYS_sendfile,
                              SYS_fsync,  SYS_fdatasync, SYS_copy_file_range, SYS_sched_yield, SYS_clock_nanosleep};

SafetyRules::SafetyRules(const LoadedModules& loaded) : loaded_(loaded) { refresh(); }

void SafetyRules::refresh() {
  const std::array libraries{loaded_.libc().module, loaded_.libc().thread_library};
  for (const RemoteModule* library : libraries | std::views::drop(libc_.size())) {
    if (library == nullptr) return;
    libc_.push_back(library->extent());
    // The functions that hold one of dlopen's locks while they wait or call the program, and the read that malloc
    // makes.
    for (const char* name : {"__lll_lock_wait_private", "__read_nocancel", "fork", "pthread_create", "malloc", "free",
                             "calloc", "realloc", "malloc_info", "malloc_stats"}) {
      locking_functions_.push_back(library->find(name));
    }
    for (const char* name : {"pthread_mutex_lock", "syscall"}) programs_own_waits_.push_back(library->find(name));
  }
}

bool SafetyRules::is_libcs(uint64_t address) const {
  return std::ranges::any_of(libc_, [=](Span library) { return library.contains(address); });
}

bool SafetyRules::has_frame_in(const ThreadState& thread, Span code) const {
  return std::ranges::any_of(thread.frames, [&](const StackFrame& frame) { return code.contains(frame.inside()); });
}

bool SafetyRules::is_in_harmless_call(const ThreadState& thread) const {
  const SystemCall call = thread.registers.system_call();
  const bool own_allocator = std::ranges::count(loaded_.allocators(), loaded_.executable()) != 0;
  if (!thread.registers.is_blocked()) return !own_allocator && std::ranges::count(transfers, call.number) != 0;
  // Locks wait in this way. Condition variables, semaphores and joins wait with a bit set.
  const bool awaits_lock = call.number == SYS_futex && (call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
  const auto is_in = [&](Span function) { return has_frame_in(thread, function); };
  return !awaits_lock ||
         (!own_allocator && (!is_libcs(thread.registers.pc()) || std::ranges::any_of(programs_own_waits_, is_in)));
}

// Whether it is in memcpy or a similar function. These have no symbols, so they are found through their IFUNC
// relocations.
bool SafetyRules::is_in_string_function(const ThreadState& thread) const {
  constexpr uint64_t usual_size = 4096;
  const auto holds_pc = [&](uint64_t start) { return Span{start, start + usual_size}.contains(thread.registers.pc()); };
  return is_libcs(thread.registers.pc()) && thread.frames.size() > 1 && !is_libcs(thread.frames[1].pc) &&
         std::ranges::any_of(loaded_.libc().string_functions, holds_pc);
}

bool SafetyRules::can_call_dlopen(const ThreadState& thread) const {
  const auto is_in = [&](Span code) { return has_frame_in(thread, code); };
  if (has_loader_frame(thread) || std::ranges::any_of(locking_functions_, is_in)) return false;
  bool own_allocator = false;
  for (const RemoteModule* allocator : loaded_.allocators()) {
    own_allocator |= allocator == loaded_.executable();
    if (allocator != loaded_.executable() && is_in(allocator->extent())) return false;
  }
  // Much of libc's malloc has no symbol, so all of libc counts as malloc; the same goes for an executable with its own.
  const auto may_be_allocator = [&](const StackFrame& frame) {
    return frame.interrupted && frame.pc != loaded_.libc().signal_return && (own_allocator || is_libcs(frame.pc));
  };
  if (std::any_of(thread.frames.begin() + 1, thread.frames.end(), may_be_allocator)) return false;
  return is_in_harmless_call(thread) || !may_be_allocator(thread.frames.front()) ||
         (!own_allocator && is_in_string_function(thread));
}

bool SafetyRules::runs_loader(const ThreadState& thread) const {
  return loaded_.loader_code().contains(thread.registers.pc());
}

bool SafetyRules::has_loader_frame(const ThreadState& thread) const {
  return has_frame_in(thread, loaded_.loader_code());
}

bool SafetyRules::is_in_hook(const ThreadState& thread) const {
  if (loaded_.agent() == nullptr) return false;
  const Span agent = loaded_.agent()->extent();
  const auto frames =
      std::ranges::count_if(thread.frames, [&](const StackFrame& frame) { return agent.contains(frame.inside()); });
  // A hook that passes on the program's own wait, as that of syscall() does, is a single frame and uses no ring.
  const bool only_waits = frames == 1 && thread.registers.is_blocked() &&
                          std::ranges::count(thread.frames, true, &StackFrame::interrupted) == 1;
  return frames > 0 && !only_waits;
}

}  // namespace tinyprof::runner::attach
