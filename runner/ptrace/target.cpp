#include "runner/ptrace/target.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <thread>

#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/proc/fields.h"
#include "shared/proc/process.h"

namespace tinyprof::runner::attach {
namespace {

std::string label_of(pid_t pid) {
  const auto process = proc::read_process(pid);
  return process ? fmt::format("{} (pid {})", process->name, pid) : fmt::format("pid {}", pid);
}

// The real, effective and saved ids must all be ours.
bool has_only_id(pid_t pid, std::string_view field, uint64_t id) {
  const std::string ids = proc::status_field(pid, field);
  return ids.starts_with(fmt::format("{0}\t{0}\t{0}\t", id));
}

Rights rights_over(pid_t pid) {
  Rights rights;
  rights.yama_scope = proc::yama_ptrace_scope();
  rights.may_trace_any = (proc::number(proc::status_field(getpid(), "CapEff"), 16) >> CAP_SYS_PTRACE & 1) != 0;
  rights.same_user = has_only_id(pid, "Uid", getuid()) && has_only_id(pid, "Gid", getgid());
  // The /proc files of a process that is not dumpable belong to root.
  struct stat file = {};
  rights.dumpable = stat(proc::path_of(pid, "mem").c_str(), &file) == 0 && file.st_uid == getuid();
  return rights;
}

}  // namespace

std::string why_not_permitted(const Rights& rights) {
  const std::string as_root = "run tinyprof-run with sudo (in a container, add --cap-add SYS_PTRACE)";
  if (rights.yama_scope >= 3) {
    return "Yama forbids all attaching until the next boot (kernel.yama.ptrace_scope is 3); start the program with "
           "--preload instead";
  }
  if (rights.may_trace_any) {
    return "the system refuses ptrace in spite of CAP_SYS_PTRACE; look for a denial in the log of SELinux or AppArmor, "
           "or attach from outside this user namespace";
  }
  if (!rights.same_user) return "it runs as another user or group, so attaching takes CAP_SYS_PTRACE; " + as_root;
  if (!rights.dumpable) {
    return "it is not dumpable, as after a change of user, so attaching takes CAP_SYS_PTRACE; " + as_root;
  }
  if (rights.yama_scope > 0) {
    return fmt::format(
        "Yama allows attaching only with CAP_SYS_PTRACE (kernel.yama.ptrace_scope is {}); {}, or allow it with: sudo "
        "sysctl kernel.yama.ptrace_scope=0",
        rights.yama_scope, as_root);
  }
  return "it has capabilities that this user lacks, or a security policy forbids ptrace; attaching takes "
         "CAP_SYS_PTRACE, so " +
         as_root;
}

// A program that has set its title leaves padding behind it: spaces, or NULs, which read as empty arguments.
std::vector<std::string> command_line_of(pid_t thread, const std::string& name) {
  std::vector<std::string> argv = proc::strings_of(thread, "cmdline");
  if (argv.size() > 2 && std::all_of(argv.begin() + 1, argv.end(), [](auto& text) { return text.empty(); }))
    argv.resize(1);
  if (argv.size() == 1) argv.front() = std::string(trim(argv.front()));
  if (argv.empty()) argv.push_back(name);
  return argv;
}

bool await_next_try(const Error& refusal, int tries) {
  constexpr int max_tries = 10;
  if (tries == max_tries || (refusal.name() != "ImageGone" && refusal.name() != "SharedAddressSpace")) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds(5 * tries));
  return true;
}

Target::Target(pid_t pid)
    : pid_(pid),
      label_(label_of(pid)),
      handle_(open_handle()),
      start_ns_(proc::read_process(pid).value_or(proc::Process{}).start_ns),
      memory_(open_memory()),
      auxiliary_vector_(proc::auxiliary_vector_of(living_thread())) {
  if (proc::number(proc::status_field(living_thread(), "TracerPid")) != 0) refuse_as_untraceable(living_thread());
}

Fd Target::open_handle() const {
  if (pid_ == getpid()) refuse("NoSuchProcess", "that is tinyprof-run itself");
  const uint64_t group = proc::number(proc::status_field(pid_, "Tgid"));
  if (group != 0 && group != static_cast<uint64_t>(pid_)) {
    refuse("NoSuchProcess", fmt::format("it is a thread; attach to its process, pid {}", group));
  }
  Fd handle(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  if (!handle && kill(pid_, 0) != 0 && errno == ESRCH) refuse("NoSuchProcess", "there is no such process");
  return handle;
}

Fd Target::open_memory() const {
  const pid_t thread = living_thread();
  if (!proc::status_field(thread, "State").empty() && proc::status_field(thread, "VmSize").empty()) {
    refuse("NoSuchProcess", proc::thread_has_ended(thread) ? "it has ended" : "it is a thread of the kernel");
  }
  Fd file = proc::open(thread, "mem", O_RDWR);
  if (!file) refuse_as_untraceable(thread);
  return file;
}

std::vector<pid_t> Target::threads() const { return proc::threads_of(pid_); }

pid_t Target::living_thread() const {
  if (!proc::thread_has_ended(pid_)) return pid_;
  for (const pid_t thread : threads()) {
    if (!proc::thread_has_ended(thread)) return thread;
  }
  return pid_;
}

uint64_t Target::auxiliary_value(uint64_t type) const {
  const auto entry = auxiliary_vector_.find(type);
  return entry == auxiliary_vector_.end() ? 0 : entry->second;
}

std::vector<std::string> Target::argv() const {
  return command_line_of(living_thread(), proc::status_field(pid_, "Name"));
}

Fd Target::copy_descriptor(pid_t thread, int number) const {
  // The process's handle stands for its first thread, which may have ended or have other descriptors. Linux has handles
  // for the other threads from 6.9 on.
  constexpr int pidfd_thread = O_EXCL;
  const Fd own_handle(static_cast<int>(syscall(SYS_pidfd_open, thread, pidfd_thread)));
  Fd copy(static_cast<int>(syscall(SYS_pidfd_getfd, (own_handle ? own_handle : handle_).get(), number, 0)));
  const bool is_that_file = copy && proc::target_of(proc::path_of(copy)) ==
                                        proc::target_of(proc::path_of(thread, fmt::format("fd/{}", number)));
  return is_that_file ? std::move(copy) : Fd();
}

bool Target::image_is_gone() const { return !memory_.get<char>(auxiliary_value(AT_PHDR)); }

bool Target::ends_within(std::chrono::milliseconds time) const {
  pollfd end{handle_.get(), POLLIN, 0};
  if (handle_) return poll(&end, 1, static_cast<int>(time.count())) > 0;
  for (const auto deadline = std::chrono::steady_clock::now() + time;; poll(nullptr, 0, 1)) {
    const auto process = proc::read_process(pid_);
    if (!process || process->ended || process->start_ns != start_ns_) return true;
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
}

void Target::refuse(const std::string& name, const std::string& cause) const {
  throw Error(name, fmt::format("cannot attach to {}: {}", label_, cause));
}

void Target::refuse_as_gone() const { refuse("ImageGone", "it has just ended, or started another program"); }

void Target::refuse_as_untraceable(pid_t thread) const {
  if (ends_within({})) refuse("NoSuchProcess", "it has ended");
  if (const auto tracer = static_cast<pid_t>(proc::number(proc::status_field(thread, "TracerPid"))); tracer != 0) {
    refuse("AlreadyTraced", fmt::format("it is already traced by {}; detach that first", label_of(tracer)));
  }
  refuse("PermissionDenied", "no permission: " + why_not_permitted(rights_over(thread)));
}

}  // namespace tinyprof::runner::attach
