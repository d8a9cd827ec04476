#include "runner/attach/safe_moment.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>

namespace tinyprof::runner::attach {
namespace {

// A program that is busy with I/O stops at the end of these nearly every time, and no allocator makes them.
constexpr long transfers[] = {SYS_read,   SYS_write,     SYS_pread64,         SYS_pwrite64,    SYS_readv,
                              SYS_writev, SYS_sendto,    SYS_recvfrom,        SYS_sendmsg,     SYS_recvmsg,
                              SYS_poll,   SYS_ppoll,     SYS_pselect6,        SYS_epoll_wait,  SYS_epoll_pwait,
                              SYS_accept, SYS_accept4,   SYS_ioctl,           SYS_splice,      SYS_sendfile,
                              SYS_fsync,  SYS_fdatasync, SYS_copy_file_range, SYS_sched_yield, SYS_clock_nanosleep};

}  // namespace

SafetyRules::SafetyRules(const Program& program) : program_(program), libc_(program.libc().module->extent()) {
  const RemoteModule& libc = *program.libc().module;
  // Those that hold such a lock while they wait or call the program, and the read that malloc makes.
  for (const char* name : {"__lll_lock_wait_private", "__read_nocancel", "fork", "pthread_create", "malloc", "free",
                           "calloc", "realloc", "malloc_info", "malloc_stats"}) {
    locking_functions_.push_back(libc.find(name));
  }
  for (const char* name : {"pthread_mutex_lock", "syscall"}) programs_own_waits_.push_back(libc.find(name));
}

bool SafetyRules::has_frame_in(const Standing& thread, Span code) const {
  return std::ranges::any_of(thread.frames, [&](const Frame& frame) { return code.contains(frame.inside()); });
}

bool SafetyRules::is_in_harmless_call(const Standing& thread) const {
  const SystemCall call = thread.registers.system_call();
  const bool own_allocator = std::ranges::count(program_.allocators(), program_.executable()) != 0;
  if (!thread.registers.is_blocked()) return !own_allocator && std::ranges::count(transfers, call.number) != 0;
  // Locks wait in this way. Condition variables, semaphores and joins wait with a bit set.
  const bool awaits_lock = call.number == SYS_futex && (call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
  const auto is_in = [&](Span function) { return has_frame_in(thread, function); };
  return !awaits_lock || (!own_allocator &&
                          (!libc_.contains(thread.registers.pc()) || std::ranges::any_of(programs_own_waits_, is_in)));
}

// They have no symbols of their own, but lie together.
bool SafetyRules::is_in_string_function(const Standing& thread) const {
  constexpr uint64_t usual_size = 4096;
  const auto holds_pc = [&](uint64_t start) { return Span{start, usual_size}.contains(thread.registers.pc()); };
  return libc_.contains(thread.registers.pc()) && thread.frames.size() > 1 && !libc_.contains(thread.frames[1].pc) &&
         std::ranges::any_of(program_.libc().string_functions, holds_pc);
}

bool SafetyRules::can_call_dlopen(const Standing& thread) const {
  const auto is_in = [&](Span code) { return has_frame_in(thread, code); };
  if (has_loader_frame(thread) || std::ranges::any_of(locking_functions_, is_in)) return false;
  bool own_allocator = false;
  for (const RemoteModule* allocator : program_.allocators()) {
    own_allocator |= allocator == program_.executable();
    if (allocator != program_.executable() && is_in(allocator->extent())) return false;
  }
  // Much of libc's malloc has no symbol, so all of libc counts as malloc; the same goes for an executable with its own.
  const auto may_be_allocator = [&](const Frame& frame) {
    return frame.interrupted && frame.pc != program_.libc().signal_return &&
           (own_allocator || libc_.contains(frame.pc));
  };
  if (std::any_of(thread.frames.begin() + 1, thread.frames.end(), may_be_allocator)) return false;
  return is_in_harmless_call(thread) || !may_be_allocator(thread.frames.front()) ||
         (!own_allocator && is_in_string_function(thread));
}

bool SafetyRules::runs_loader(const Standing& thread) const {
  return program_.loader().extent().contains(thread.registers.pc());
}

bool SafetyRules::has_loader_frame(const Standing& thread) const {
  return has_frame_in(thread, program_.loader().extent());
}

bool SafetyRules::is_in_hook(const Standing& thread) const {
  if (program_.agent() == nullptr) return false;
  const Span agent = program_.agent()->extent();
  const auto frames =
      std::ranges::count_if(thread.frames, [&](const Frame& frame) { return agent.contains(frame.inside()); });
  // A hook that passes on the program's own wait, as that of syscall() does, is a single frame and holds no ring.
  const bool only_waits =
      frames == 1 && thread.registers.is_blocked() && std::ranges::count(thread.frames, true, &Frame::interrupted) == 1;
  return frames > 0 && !only_waits;
}

}  // namespace tinyprof::runner::attach
