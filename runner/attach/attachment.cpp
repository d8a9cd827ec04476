#include "runner/attach/attachment.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "runner/transport/fd_socket.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/proc/memory.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"
#include "shared/protocol/layout.h"

namespace tinyprof::runner::attach {
namespace {

using namespace std::chrono_literals;
using protocol::AttachAnswer;
using protocol::AttachPort;
using protocol::AttachRequest;
using protocol::AttachStep;

constexpr auto time_to_attach = 10s;
constexpr auto time_to_leave = 5s;

uint64_t place_text(BorrowedThread& thread, const std::string& text) {
  return thread.place(std::as_bytes(std::span(text.c_str(), text.size() + 1)));
}

uint64_t place_array(BorrowedThread& thread, const auto& items) {
  return thread.place(std::as_bytes(std::span(items)));
}

std::vector<uint64_t> sorted_once(std::vector<uint64_t> words) {
  std::ranges::sort(words);
  words.erase(std::unique(words.begin(), words.end()), words.end());
  return words;
}

std::vector<uint64_t> resume_addresses_of(const ThreadState& thread) {
  std::vector<uint64_t> resume_addresses{thread.registers.resumed().pc()};
  for (const StackFrame& frame : thread.frames) resume_addresses.push_back(frame.pc);
  return resume_addresses;
}

// Hands the memfd that a remote call makes to `fill`, before the call goes on. If that fails, the call finds it empty.
class MemfdFiller {
 public:
  explicit MemfdFiller(std::function<void(Fd)> fill) : fill_(std::move(fill)) {}

  void see(pid_t thread, const SystemCall& call, long result) noexcept {
    if (call.number != SYS_memfd_create) return;
    try {
      if (result < 0) errno = static_cast<int>(-result);
      Fd memory = result < 0 ? Fd() : proc::open(thread, fmt::format("fd/{}", result), O_RDWR);
      if (!memory) throw_errno("AttachFailed", "cannot attach: no memory can be shared with the process");
      fill_(std::move(memory));
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::function<void(Fd)> fill_;
  std::exception_ptr failure_;
};

}  // namespace

Attachment::Attachment(const Target& target, bool trust_seccomp)
    : target_(target), loaded_(target), rules_(loaded_), seccomp_(target, trust_seccomp), finder_(target, loaded_) {
  const pid_t parent = proc::read_process(target.pid()).value_or(proc::Process{}).parent;
  if (proc::share_address_space(target.pid(), parent))
    target.refuse("SharedAddressSpace", "it shares its memory with its parent, as after a vfork; attach to that");
}

uint64_t Attachment::port_address() const { return loaded_.agent()->find(protocol::attach_port_symbol).start; }

Attachment::Port Attachment::read_port() const {
  const auto port = target_.memory().get<AttachPort>(port_address());
  if (!port) target_.refuse_as_gone();
  if (port->version != protocol::attach_version) {
    target_.refuse("OtherAgent", "it holds the agent of another release of tinyprof; attach with that release");
  }
  return {reinterpret_cast<uint64_t>(port->entry), target_.memory().word(reinterpret_cast<uint64_t>(port->control)),
          port->hooked};
}

void Attachment::refuse_if_recorded() const {
  if (loaded_.agent() == nullptr) return;
  const uint64_t control = read_port().control;
  const uint32_t collector =
      target_.memory().get<uint32_t>(control + offsetof(protocol::Control, collector)).value_or(0);
  if (control != 0 && collector != 0 && (collector & FUTEX_OWNER_DIED) == 0) {
    target_.refuse("AlreadyRecorded", "it is already being recorded by another tinyprof-run; end that one first");
  }
}

void Attachment::check() {
  refuse_if_recorded();
  if (std::ranges::none_of(target_.threads(), SeccompCheck::is_confined)) return;
  const auto check_all = [&](const StoppedProcess& stopped) {
    for (const auto& [id, thread] : stopped.threads) seccomp_.check(id);
    return Attempt{true, {}};
  };
  const auto deadline = Clock::now() + time_to_attach;
  if (!finder_.seek(check_all, [&] { return Clock::now() > deadline; })) {
    target_.refuse("NoSafeMoment", "one of its threads does not stop, as when it waits for a disk");
  }
}

// None if the loader is idle. Otherwise the threads to let run, which may be no threads at all.
std::optional<std::vector<pid_t>> Attachment::using_loader(const StoppedProcess& stopped) const {
  const bool locked = loaded_.loader_is_locked();
  auto users = stopped.where(
      [&](const ThreadState& thread) { return locked ? rules_.has_loader_frame(thread) : rules_.runs_loader(thread); });
  if (!users.empty()) return users;
  return locked ? std::optional(stopped.where([](const ThreadState&) { return true; })) : std::nullopt;
}

// A thread that `fits`, to run our calls. It prefers one that is blocked anyway.
std::optional<pid_t> Attachment::thread_to_borrow(const StoppedProcess& stopped,
                                                  const std::function<bool(const ThreadState&)>& fits) const {
  for (const bool blocked : {true, false}) {
    for (const auto& [id, thread] : stopped.threads) {
      if (thread.registers.is_blocked() == blocked && fits(thread) &&
          BorrowedThread::can_borrow(target_, id, thread.registers)) {
        return id;
      }
    }
  }
  return std::nullopt;
}

// dlopen is given the agent's real name, but opens a copy in a memfd. So the process needs no path to the file, and
// the file can be replaced while the process lives.
Attempt Attachment::load(const StoppedProcess& stopped, const std::filesystem::path& agent,
                         const std::string& content) {
  wait_reason_ = "every thread stayed inside the allocator or the loader, or in a signal handler above them";
  const auto id = thread_to_borrow(stopped, [&](const ThreadState& thread) { return rules_.can_call_dlopen(thread); });
  if (!id) return {false, stopped.where([](const ThreadState&) { return true; })};
  seccomp_.check(*id);

  BorrowedThread thread(target_, loaded_.libc(), stopped.pause, *id, 2UL * PATH_MAX);
  const std::string name = agent.filename();
  const uint64_t name_address = place_text(thread, name);
  MemfdFiller filler([&](Fd copy) { write_all(copy.get(), content, agent); });
  const CallWatcher watcher{
      [&](SystemCall& call) {
        if (call.number == SYS_openat && target_.memory().text(call.arguments[1]).ends_with(name)) {
          call = {SYS_memfd_create, {name_address, MFD_CLOEXEC}};
        }
      },
      [&](pid_t, const SystemCall& call, long result) { filler.see(*id, call, result); }};
  const std::string failure = thread.call_dlopen(place_text(thread, agent), RTLD_NOW | RTLD_LOCAL, watcher);
  filler.rethrow();
  loaded_.refresh();
  if (loaded_.agent() == nullptr)
    target_.refuse("AttachFailed", "its loader refused the agent" + (failure.empty() ? "" : ": " + failure));
  return {true, {}};
}

AttachRequest Attachment::ask(const StoppedProcess& stopped, pid_t id, AttachStep step, const PlannedHooks& hooks,
                              const CallWatcher& watcher) {
  std::vector<uint64_t> resume_addresses;
  std::vector<uint64_t> pointers;
  for (const auto& [other, thread] : stopped.threads) {
    if (step == AttachStep::begin) std::ranges::copy(resume_addresses_of(thread), std::back_inserter(resume_addresses));
    const uint64_t pointer = thread.registers.thread_pointer();
    if (pointer != 0 && target_.memory().word(pointer) == pointer) pointers.push_back(pointer);
  }
  resume_addresses = sorted_once(std::move(resume_addresses));
  const std::vector<std::string> argv = step == AttachStep::begin ? target_.argv() : std::vector<std::string>();
  size_t bytes =
      sizeof(AttachRequest) + 2UL * PATH_MAX + (resume_addresses.size() + pointers.size()) * sizeof(uint64_t);
  bytes += std::span(hooks.starts).size_bytes() + std::span(hooks.detours).size_bytes();
  for (const std::string& argument : argv) bytes += argument.size() + 2 * sizeof(uint64_t);

  seccomp_.check(id);
  session_.filters = seccomp_.filters_read();
  BorrowedThread thread(target_, loaded_.libc(), stopped.pause, id, bytes);
  std::vector<uint64_t> arguments(argv.size() + 1);
  std::ranges::transform(argv, arguments.begin(), [&](const std::string& text) { return place_text(thread, text); });
  const AttachRequest request{.step = step,
                              .loader_idle = !using_loader(stopped),
                              .session = session_,
                              .pid_namespace = proc::namespace_of(id, "pid"),
                              .forbidden_calls = seccomp_.forbidden(),
                              .executable = place_text(thread, proc::executable_of(id)),
                              .argv = place_array(thread, arguments),
                              .resume_addresses = place_array(thread, resume_addresses),
                              .resume_address_count = resume_addresses.size(),
                              .threads = place_array(thread, pointers),
                              .thread_count = pointers.size(),
                              .starts = place_array(thread, hooks.starts),
                              .start_count = hooks.starts.size(),
                              .detours = place_array(thread, hooks.detours),
                              .detour_count = hooks.detours.size()};
  const uint64_t address = thread.place(std::as_bytes(std::span(&request, 1)));
  thread.call(read_port().entry, address, watcher);
  return target_.memory().get<AttachRequest>(address).value_or(request);
}

Attempt Attachment::hook(const StoppedProcess& stopped, const PlannedHooks& hooks) {
  // A thread with a frame of the loader may be starting the program, and a preloaded agent with it.
  wait_reason_ = "no thread could be made to call the agent";
  const auto id =
      thread_to_borrow(stopped, [&](const ThreadState& thread) { return !rules_.has_loader_frame(thread); });
  if (!id) return {false, stopped.where([](const ThreadState&) { return true; })};
  std::optional<FdSocket> nearby;
  const auto send_channel = [&](pid_t thread, const SystemCall& call, long result) {
    const auto memory = static_cast<int>(session_.fd);
    if (call.number == SYS_sendto && nearby) nearby->answer(memory);
    if (call.number != SYS_socketpair || result != 0 || session_.segment != 0) return;
    const int end = target_.memory().get<int>(call.arguments[3] + sizeof(int)).value_or(-1);
    if (const Fd socket = target_.copy_descriptor(thread, end)) return send_descriptor(socket, memory);
    // The agent goes on to try the runner's socket, whose name counts only within one network namespace.
    std::thread([&] {
      if (setns(proc::open(thread, "ns/net").get(), CLONE_NEWNET) == 0) nearby.emplace(session_);
    }).join();
  };
  const AttachRequest request = ask(stopped, *id, AttachStep::begin, hooks, {{}, send_channel});
  if (request.answer == AttachAnswer::done) return {true, {}};
  if (request.answer == AttachAnswer::no_ring) target_.refuse("AttachFailed", "it has no room to map a ring");
  if (request.answer == AttachAnswer::no_channel) {
    target_.refuse(
        "AttachFailed",
        "no memory can be shared with it; that takes two free descriptors, some address space, and a seccomp "
        "filter that allows socketpair and recvmsg. Before Linux 5.6, a process in a container also takes root");
  }
  wait_reason_ = "a thread stayed in the first instructions of a function that must be hooked";
  return {false, stopped.where([&](const ThreadState& thread) {
            return std::ranges::count(resume_addresses_of(thread), request.conflicting_pc) != 0;
          })};
}

// Hooks are taken out as soon as possible. The threads that are in them then leave by themselves.
Attempt Attachment::remove_agent_state(const StoppedProcess& stopped, bool insist_on_loader) {
  const Port port = read_port();
  if (!port.hooked && port.control == 0) return {true, {}};
  wait_reason_ = "a thread stayed inside the loader";
  if (const auto users = using_loader(stopped); users && port.hooked && insist_on_loader) return {false, *users};
  wait_reason_ = "no thread could be made to call the agent";
  const auto id = thread_to_borrow(stopped, [](const ThreadState&) { return true; });
  if (!id) return {false, stopped.where([](const ThreadState&) { return true; })};

  const bool in_use = !stopped.where([&](const ThreadState& thread) { return rules_.is_in_hook(thread); }).empty();
  if (port.hooked || !in_use) ask(stopped, *id, in_use ? AttachStep::unhook : AttachStep::release);
  wait_reason_ = in_use                  ? "a thread stayed inside a hook"
                 : using_loader(stopped) ? "a thread stayed inside the loader"
                                         : "it may no longer change its code";
  return {!in_use, {}};
}

void Attachment::plan(DetourPlanner& planner) { hooks_.emplace(target_, loaded_, planner).prepare(); }

pid_t Attachment::begin(const std::filesystem::path& agent, const protocol::Session& session,
                        const std::function<bool()>& cancelled) {
  constexpr uint64_t max_agent_bytes = 64 << 20;
  const std::string content = read_file(agent, max_agent_bytes);
  session_ = session;
  pid_t newest_pid = 0;
  const auto work = [&](const StoppedProcess& stopped) -> Attempt {
    refuse_if_recorded();
    rules_.refresh();
    wait_reason_ = "a thread stayed inside the loader";
    if (const auto users = using_loader(stopped)) return {false, *users};
    // An earlier runner may have been killed.
    const Attempt ready =
        loaded_.agent() == nullptr ? load(stopped, agent, content) : remove_agent_state(stopped, true);
    if (!ready.done || !stopped.pause.holds_all()) return {false, ready.threads_to_resume};
    if (read_port().hooked) target_.refuse("AttachFailed", "the hooks of an earlier attach cannot be taken out");
    Attempt hooked = hook(stopped, hooks_->plan());
    if (hooked.done) newest_pid = proc::newest_pid();
    return hooked;
  };
  wait_reason_ = "one of its threads does not stop, as when it waits for a disk";
  const auto deadline = Clock::now() + time_to_attach;
  if (!finder_.seek(work, [&] { return cancelled() || Clock::now() > deadline; })) {
    if (cancelled()) target_.refuse("Interrupted", "interrupted while waiting for a safe moment");
    const bool suspended = proc::status_field(target_.living_thread(), "State").starts_with('T');
    target_.refuse("NoSafeMoment",
                   fmt::format("no safe moment came in {} s: {}; {}", time_to_attach.count(), wait_reason_,
                               suspended ? "it is stopped, so continue it first" : "try again later"));
  }
  return newest_pid;
}

std::optional<std::string> Attachment::leave() {
  const auto start = Clock::now();
  wait_reason_ = "one of its threads does not stop";
  const auto work = [&](const StoppedProcess& stopped) {
    return remove_agent_state(stopped, Clock::now() < start + time_to_leave / 4);
  };
  finder_.seek(work, [&] { return Clock::now() > start + time_to_leave; });
  const Port port = read_port();
  if (!port.hooked && port.control == 0) return std::nullopt;
  return fmt::format("{}, so {}", wait_reason_,
                     port.hooked ? "some hooks remain, and only pass calls on" : "its rings stay mapped");
}

}  // namespace tinyprof::runner::attach
