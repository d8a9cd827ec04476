#include "runner/ptrace/borrowed_thread.h"

#include <cpuid.h>
#include <fmt/core.h>
#include <linux/rseq.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>

#include "shared/arch/arch.h"
#include "shared/base/error.h"
#include "shared/proc/process.h"

namespace tinyprof::runner::attach {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t red_zone = 128;
constexpr uint64_t call_stack_bytes = 256 << 10;
constexpr size_t legacy_area_bytes = 512;
constexpr size_t max_extended_bytes = 32 << 10;
constexpr int system_call_stop = SIGTRAP | 0x80;

// These stay unblocked: the kernel answers a blocked fault by resetting the program's handler.
constexpr int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};

struct SignalFrame {
  uint64_t return_address;
  ucontext_t context;
};

// A processor without XSAVE has only the legacy area.
std::vector<char> read_extended_state(pid_t thread) {
  std::vector<char> bytes(max_extended_bytes);
  iovec area{bytes.data(), bytes.size()};
  if (ptrace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &area) != 0) ptrace(PTRACE_GETREGSET, thread, NT_PRFPREG, &area);
  bytes.resize(area.iov_len);
  return bytes;
}

// As a signal frame has it: only as long as the parts in use, and marked at both ends.
std::vector<char> as_in_signal_frame(std::vector<char> state) {
  constexpr size_t header_bytes = 64;
  if (state.size() <= legacy_area_bytes) return state;
  uint64_t parts = 0;
  memcpy(&parts, state.data() + legacy_area_bytes, sizeof parts);
  uint32_t size = legacy_area_bytes + header_bytes;
  // cpuid is slow in a virtual machine.
  static std::array<uint32_t, 64> part_ends{};
  for (unsigned part = 2; part < part_ends.size(); ++part) {
    if ((parts >> part & 1) == 0) continue;
    if (part_ends[part] == 0) {
      std::array<unsigned, 4> leaf{};
      __cpuid_count(0xd, part, leaf[0], leaf[1], leaf[2], leaf[3]);
      part_ends[part] = leaf[0] + leaf[1];
    }
    size = std::max(size, part_ends[part]);
  }
  const uint32_t end_mark = FP_XSTATE_MAGIC2;
  const _fpx_sw_bytes marks{FP_XSTATE_MAGIC1, static_cast<uint32_t>(size + sizeof end_mark), parts | 3, size, {}};
  state.resize(size + sizeof end_mark);
  memcpy(state.data() + legacy_area_bytes - sizeof marks, &marks, sizeof marks);
  memcpy(state.data() + size, &end_mark, sizeof end_mark);
  return state;
}

uint64_t signal_frame_below(uint64_t stack_top, size_t extended_bytes) {
  // A function expects its return address 8 bytes off a multiple of 16.
  return ((stack_top - extended_bytes - 64 - sizeof(SignalFrame)) & ~uint64_t{15}) - 8;
}

bool is_in_restartable_sequence(const RemoteMemory& memory, pid_t thread, uint64_t pc) {
  __ptrace_rseq_configuration area{};
  if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread, sizeof area, &area) < 0 || area.rseq_abi_pointer == 0) return false;
  const auto sequence = memory.get<rseq_cs>(memory.word(area.rseq_abi_pointer + offsetof(rseq, rseq_cs)));
  return sequence && Span{sequence->start_ip, sequence->start_ip + sequence->post_commit_offset}.contains(pc);
}

bool is_wait(long number) {
  return number == SYS_futex || number == SYS_sched_yield || number == SYS_nanosleep || number == SYS_clock_nanosleep;
}

}  // namespace

bool BorrowedThread::can_borrow(const Target& target, pid_t thread, const Registers& registers) {
  constexpr uint64_t user_code_segment = 0x33;
  const RemoteMemory& memory = target.memory();
  const uint64_t pointer = registers.thread_pointer();
  if (registers.raw.cs != user_code_segment || pointer == 0 || memory.word(pointer) != pointer) return false;
  if (is_in_restartable_sequence(memory, thread, registers.pc())) return false;

  const uint64_t top = registers.raw.rsp - red_zone;
  const uint64_t bottom = signal_frame_below(top, as_in_signal_frame(read_extended_state(thread)).size());
  std::vector<char> room(top - bottom);
  const iovec ours{room.data(), room.size()};
  const iovec theirs{reinterpret_cast<void*>(bottom), room.size()};
  // The first read grows the main thread's stack. The second, unlike it, fails on a guard page.
  return memory.read(bottom, room.data(), room.size()) &&
         (process_vm_readv(thread, &ours, 1, &theirs, 1, 0) == std::ssize(room) || errno == EPERM || errno == ENOSYS);
}

BorrowedThread::BorrowedThread(const Target& target, const Libc& libc, Pause& pause, pid_t thread, size_t data_bytes)
    : target_(target), libc_(libc), pause_(pause), id_(thread) {
  if (proc::status_field(id_, "x86_Thread_features").find("shstk") != std::string::npos) {
    target_.refuse("ShadowStack", "it runs with a shadow stack, which forbids calls from outside; use --preload");
  }
  const std::optional<Registers> registers = Registers::of(id_);
  if (!registers) target_.refuse_as_gone();
  saved_ = {*registers, read_extended_state(id_)};
  ptrace(PTRACE_GETSIGMASK, id_, sizeof saved_.signal_mask, &saved_.signal_mask);

  // The thread's own stack may be a fiber's, with no room for dlopen.
  const uint64_t size = call_stack_bytes + arch::page_ceil(data_bytes);
  const long address =
      system_call({SYS_mmap, {0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, ~0ULL, 0}});
  if (arch::failed(address)) {
    target_.refuse("AttachFailed", fmt::format("it cannot map memory: {}", strerror(static_cast<int>(-address))));
  }
  scratch_ = {static_cast<uint64_t>(address), address + size};
  placed_ = scratch_.start + call_stack_bytes;
}

BorrowedThread::~BorrowedThread() {
  try {
    if (!running_) system_call({SYS_munmap, {scratch_.start, scratch_.size()}});
  } catch (const Error&) {
    return;  // The process has gone.
  }
}

uint64_t BorrowedThread::place(std::span<const std::byte> bytes) {
  const uint64_t address = placed_;
  placed_ += (bytes.size() + 7) / 8 * 8;
  if (placed_ > scratch_.end) throw Error("AttachFailed", "the request is larger than was planned");
  if (!target_.memory().write(address, bytes.data(), bytes.size())) target_.refuse_as_gone();
  return address;
}

std::vector<char> BorrowedThread::signal_frame(uint64_t stack_top, uint64_t& address) const {
  const std::vector<char> extended = as_in_signal_frame(saved_.extended);
  address = signal_frame_below(stack_top, extended.size());
  const uint64_t extended_address = (address + sizeof(SignalFrame) + 63) & ~uint64_t{63};

  // An alternate stack of size 0 is ignored, so the thread keeps its own.
  SignalFrame frame{libc_.signal_return, {}};
  const user_regs_struct r = saved_.registers.resumed().raw;
  std::ranges::copy(std::array{r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx, r.rdx,
                               r.rax, r.rcx, r.rsp, r.rip, r.eflags, r.cs | r.ss << 48},
                    frame.context.uc_mcontext.gregs);
  frame.context.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(extended_address);
  memcpy(&frame.context.uc_sigmask, &saved_.signal_mask, sizeof saved_.signal_mask);

  std::vector<char> bytes(extended_address - address);
  memcpy(bytes.data(), &frame, sizeof frame);
  bytes.insert(bytes.end(), extended.begin(), extended.end());
  return bytes;
}

Registers BorrowedThread::starting_at(uint64_t code, uint64_t stack, const SystemCall& arguments) const {
  constexpr uint64_t direction_flag = 0x400;
  constexpr uint64_t alignment_check_flag = 0x40000;
  Registers start = saved_.registers;
  start.set_system_call({-1, arguments.arguments});  // Or the kernel would restart the thread's own call here.
  start.raw.rax = arguments.number;
  start.raw.rip = code;
  start.raw.rsp = stack;
  start.raw.eflags &= ~(direction_flag | alignment_check_flag);
  return start;
}

// The frame goes where a signal's would. What it covers is put back, as that may lie beyond a small stack.
long BorrowedThread::system_call(const SystemCall& call) {
  const RemoteMemory& memory = target_.memory();
  uint64_t address = 0;
  const std::vector<char> frame = signal_frame(saved_.registers.raw.rsp - red_zone, address);
  const std::vector<char> covered = memory.array<char>(address, frame.size());
  if (covered.empty() || !memory.write(address, frame.data(), frame.size())) target_.refuse_as_gone();
  long result = -ENOSYS;
  run(starting_at(libc_.system_call, address, call),
      {{}, [&](pid_t, const SystemCall&, long value) { result = value; }}, false);
  if (!memory.write(address, covered.data(), covered.size())) target_.refuse_as_gone();
  return result;
}

void BorrowedThread::call_function(uint64_t function, const SystemCall& arguments, const CallWatcher& watcher,
                                   bool may_wait) {
  uint64_t address = 0;
  const std::vector<char> frame = signal_frame(scratch_.start + call_stack_bytes, address);
  if (!target_.memory().write(address, frame.data(), frame.size())) target_.refuse_as_gone();
  run(starting_at(function, address, arguments), watcher, may_wait);
}

void BorrowedThread::call(uint64_t function, uint64_t argument, const CallWatcher& watcher) {
  call_function(function, {0, {argument}}, watcher, false);
}

std::string BorrowedThread::call_dlopen(uint64_t path, int flags, const CallWatcher& watcher) {
  // glibc's record of a thread's last failure in the loader.
  struct Failure {
    int code;
    int kind;
    bool reported;
    uint64_t object, text;
  };
  const RemoteMemory& memory = target_.memory();
  const uint64_t errno_at = saved_.registers.thread_pointer() + libc_.errno_offset;
  const uint64_t dlerror_at = saved_.registers.thread_pointer() + libc_.dlerror_offset;
  const auto put_dlerror = [&](uint64_t value) {
    return libc_.dlerror_offset == 0 || memory.write(dlerror_at, &value, sizeof value);
  };
  const int own_errno = memory.get<int>(errno_at).value_or(0);
  const uint64_t own_failure = memory.word(dlerror_at);

  if (!put_dlerror(0)) target_.refuse_as_gone();
  call_function(libc_.dlopen, {0, {path, static_cast<uint64_t>(flags)}}, watcher, true);
  const auto failure = memory.get<Failure>(libc_.dlerror_offset == 0 ? 0 : memory.word(dlerror_at));
  if (!put_dlerror(own_failure) || !memory.write(errno_at, &own_errno, sizeof own_errno)) target_.refuse_as_gone();
  if (!failure) return {};
  return memory.text(failure->text) + (failure->code > 0 ? fmt::format(": {}", strerror(failure->code)) : "");
}

// Gives the status of a stop.
int BorrowedThread::await_event(Clock::time_point release_others_at) {
  const auto deadline = Clock::now() + 60s;
  std::optional<int> status = await_thread(id_, std::min(release_others_at, deadline));
  if (!status && release_others_at < deadline) pause_.release_all_but(id_);
  if (!status) status = await_thread(id_, deadline);
  if (!status) target_.refuse("AttachFailed", "a call into it has not returned; the thread will go on when it does");
  if (!WIFSTOPPED(*status)) target_.refuse_as_gone();
  return *status;
}

// The steps are so ordered that, if the runner is killed after any of them, the thread still returns to its own state.
void BorrowedThread::run(const Registers& start, const CallWatcher& watcher, bool may_wait) {
  uint64_t mask = ~0ULL;
  for (const int signal : fault_signals) mask &= ~(1ULL << (signal - 1)) | saved_.signal_mask;
  running_ = true;
  start.store(id_);
  ptrace(PTRACE_SETSIGMASK, id_, sizeof mask, &mask);

  const auto release_others_at = may_wait ? Clock::now() + 10ms : Clock::time_point::max();
  bool in_system_call = false;  // Between its two stops.
  SystemCall asked;             // As the code made it.
  SystemCall made;              // As the watcher left it.
  bool returned = false;
  for (int signal = 0;;) {
    ptrace(returned ? PTRACE_CONT : PTRACE_SYSCALL, id_, 0, std::exchange(signal, 0));
    const int status = await_event(release_others_at);
    if (status >> 16 == PTRACE_EVENT_STOP) {
      if (returned) return restore();
      continue;
    }
    if (WSTOPSIG(status) != system_call_stop) {
      signal = WSTOPSIG(status);
      siginfo_t origin{};
      ptrace(PTRACE_GETSIGINFO, id_, 0, &origin);
      if (origin.si_code > 0 && std::ranges::count(fault_signals, signal) != 0) {
        restore();
        target_.refuse("AttachFailed", fmt::format("a call into it was abandoned at a fault ({})", strsignal(signal)));
      }
      if (returned) ptrace(PTRACE_INTERRUPT, id_, 0, 0);
      continue;
    }

    Registers now = Registers::of(id_).value_or(Registers());
    if (std::exchange(in_system_call, false)) {
      now.set_system_call({made.number, asked.arguments});
      if (made.number != asked.number) now.store(id_);
      if (watcher.left) watcher.left(id_, made, now.result());
    } else if (now.system_call().number == SYS_rt_sigreturn && now.raw.rsp == start.raw.rsp + sizeof(uint64_t)) {
      // A real rt_sigreturn would make the kernel forget how much of a sleep is left. A seccomp filter would see the
      // usual -1 for "no call", so a harmless one is made.
      now.raw.orig_rax = SYS_getpid;
      now.raw.rip = libc_.signal_return;
      now.store(id_);
      ptrace(PTRACE_INTERRUPT, id_, 0, 0);
      returned = true;
    } else {
      in_system_call = true;
      asked = made = now.system_call();
      if (may_wait && is_wait(made.number)) pause_.release_all_but(id_);
      if (watcher.entering) watcher.entering(made);
      now.set_system_call(made);
      if (made.number != asked.number) now.store(id_);
    }
  }
}

// At a stop in the kernel's handling of signals, after which it restarts an interrupted call.
void BorrowedThread::restore() {
  iovec area{saved_.extended.data(), saved_.extended.size()};
  ptrace(PTRACE_SETREGSET, id_, area.iov_len > legacy_area_bytes ? NT_X86_XSTATE : NT_PRFPREG, &area);
  ptrace(PTRACE_SETSIGMASK, id_, sizeof saved_.signal_mask, &saved_.signal_mask);
  saved_.registers.store(id_);
  running_ = false;
}

}  // namespace tinyprof::runner::attach
