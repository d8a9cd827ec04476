#include "runner/processes/pending_execs.h"

#include <fcntl.h>

#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

bool has_mappings(const Fd& maps) {
  char first = 0;
  return pread(maps.get(), &first, 1, 0) != 0;
}

}  // namespace

// A vfork child leaves its parent's address space whole, so only the kernel's flag shows its exec.
ExecDetector::ExecDetector(const ProcessId& id) {
  const pid_t listed = id.pid == 0 ? 0 : proc::listed_as(id.pid);
  const std::optional<proc::Process> process = proc::read_process(listed);
  if (!process) return;
  if (process->forked_without_exec) {
    forked_ = listed;
  } else {
    maps_ = proc::open(listed, "maps");
    if (maps_ && !has_mappings(maps_)) maps_ = Fd();  // The first thread has ended.
  }
}

ExecDetector ExecDetector::given() {
  ExecDetector detector;
  detector.given_ = true;
  return detector;
}

bool ExecDetector::has_succeeded() const {
  if (forked_ == 0) return given_ || (maps_ && !has_mappings(maps_));
  const std::optional<proc::Process> process = proc::read_process(forked_);
  return process && !process->forked_without_exec;
}

Exec& PendingExecs::add(Exec exec) {
  if (Exec* earlier = index_.find(exec.id)) take(*earlier);
  exec.serial = ++last_serial_;
  Exec& added = execs_[last_serial_] = std::move(exec);
  index_.add(added.id, &added);
  return added;
}

Exec PendingExecs::take(Exec& exec) {
  index_.remove(exec.id, &exec);
  return std::move(execs_.extract(exec.serial).mapped());
}

std::vector<pid_t> PendingExecs::awaiting_agent() const {
  std::vector<pid_t> pids;
  for (const auto& [serial, exec] : execs_) {
    if (exec.blind_spot == protocol::BlindSpot::none && exec.id.pid != 0) pids.push_back(exec.id.pid);
  }
  return pids;
}

Exec* PendingExecs::after(uint64_t serial) {
  const auto next = execs_.upper_bound(serial);
  return next == execs_.end() ? nullptr : &next->second;
}

}  // namespace tinyprof::runner
