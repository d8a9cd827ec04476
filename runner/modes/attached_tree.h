// The processes of one attached recording: those that the user has named, their descendants, and all that these start.
// Only one of them is paused at a time.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "runner/attach/attachment.h"
#include "runner/attach/relatives.h"
#include "runner/collector/collector.h"

namespace tinyprof::runner::attach {

class AttachedTree {
 public:
  // Changes nothing in any process. Throws Error if a named one refuses.
  explicit AttachedTree(const Options& options);

  // The recording is named after this one.
  [[nodiscard]] const Target& first() const { return named_.front().target; }
  [[nodiscard]] Secrets secrets() const;

  // Reads the modules' files. Throws Error if no process has the functions of a pool.
  void plan(DetourPlanner& planner);
  // Parents come first. A descendant that refuses is listed. Throws Error if a named process does; call leave then.
  void attach(Collector& collector, const std::function<bool()>& cancelled);
  [[nodiscard]] size_t attached_count() const { return attached_.size(); }
  [[nodiscard]] Clock::duration longest_pause() const { return longest_pause_; }

  // Whether any process is still being recorded.
  bool lives();
  // One of these becomes readable when lives() may have changed, though not in every such case.
  [[nodiscard]] std::vector<int> end_descriptors() const;
  // Detaches from all. True if nothing stayed in any. The recording is valid either way.
  bool leave();
  // Tells the collector which processes have ended. True if all the named ones have.
  bool report_ends();

 private:
  struct Process {
    Process(pid_t pid, bool trust_seccomp) : target(pid), attachment(target, trust_seccomp) {}
    Target target;
    Attachment attachment;
  };

  Process* named(pid_t pid);
  pid_t begin(Process& process, const std::function<bool()>& cancelled);
  std::optional<pid_t> attach_descendant(const proc::Process& found, const std::function<bool()>& cancelled);
  void declare_refusal(const proc::Process& found, const Error& error);
  [[nodiscard]] std::vector<pid_t> with_agent() const;
  [[nodiscard]] bool has_starting_program() const;
  bool leave(pid_t pid);

  const Options& options_;
  std::deque<Process> named_;  // Ancestors first.
  Descendants descendants_;
  DetourPlanner* planner_ = nullptr;
  Collector* collector_ = nullptr;
  protocol::Session session_;
  std::vector<pid_t> attached_;
  Clock::duration longest_pause_{};
  pid_t last_seen_living_ = 0;
};

}  // namespace tinyprof::runner::attach
