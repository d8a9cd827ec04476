// Names a process, which may live in another pid namespace than the runner.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <compare>
#include <csignal>
#include <cstdint>
#include <map>

#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {

// A process as one namespace numbers it.
struct NamespacedPid {
  uint64_t pid_namespace = 0;  // Its inode.
  pid_t pid = 0;

  static NamespacedPid in_runners(pid_t pid);
  auto operator<=>(const NamespacedPid&) const = default;
};

struct ProcessId {
  NamespacedPid own;      // In its own namespace.
  pid_t pid = 0;          // In the runner's. 0 if the process could not be found.
  bool vanished = false;  // It had ended before it could be found.

  // As the runner knows it.
  static ProcessId of(pid_t pid) { return {NamespacedPid::in_runners(pid), pid}; }
  // The process that this one knows by that number.
  [[nodiscard]] NamespacedPid neighbour(pid_t number) const { return {own.pid_namespace, number}; }

  [[nodiscard]] bool is(const ProcessId& other) const { return own == other.own || (pid != 0 && pid == other.pid); }
  // These two are false where there is no proof. A zombie has ended, but is not gone: its parent has yet to learn how.
  [[nodiscard]] bool is_gone() const;
  [[nodiscard]] bool has_ended() const;
};

// Finds a value by either number of its process.
template <class Value>
class ProcessIndex {
 public:
  void add(const ProcessId& id, Value* value) {
    each_key(id, [&](NamespacedPid key) { values_[key] = value; });
  }
  void remove(const ProcessId& id, const Value* value) {
    each_key(id, [&](NamespacedPid key) {
      if (find(key) == value) values_.erase(key);
    });
  }

  // Null if there is none.
  [[nodiscard]] Value* find(NamespacedPid key) const {
    const auto entry = values_.find(key);
    return entry == values_.end() ? nullptr : entry->second;
  }
  [[nodiscard]] Value* find(const ProcessId& id) const {
    Value* value = find(id.own);
    return value != nullptr || id.pid == 0 ? value : find(NamespacedPid::in_runners(id.pid));
  }

 private:
  static void each_key(const ProcessId& id, auto visit) {
    visit(id.own);
    if (id.pid != 0) visit(NamespacedPid::in_runners(id.pid));
  }

  std::map<NamespacedPid, Value*> values_;
};

inline NamespacedPid NamespacedPid::in_runners(pid_t pid) { return {proc::own_pid_namespace(), pid}; }

inline bool ProcessId::is_gone() const { return vanished || (pid > 0 && kill(pid, 0) != 0 && errno == ESRCH); }

inline bool ProcessId::has_ended() const {
  return is_gone() || (pid > 0 && proc::read_process(proc::listed_as(pid)).value_or(proc::Process{}).ended);
}

}  // namespace tinyprof::runner
