// Follows the processes of a run: which rings belong to which image, what began each image, and what ended it.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/collector/channel_host.h"
#include "runner/collector/ledger_set.h"
#include "runner/resident/census.h"

namespace tinyprof::runner {

// An exec that has been announced. If no agent reports from the new image, this is all that is known of it.
struct Exec {
  ProcessId id;
  ledger::ProcessNote process;
  channel::Obstacle obstacle = channel::Obstacle::none;
  uint64_t time_ns = 0;
  bool missed = false;  // The last look did not find the process.
};

// For the collector's thread. Times count from the start of the run.
class ProcessTree {
 public:
  // `channel` is null if the run has no agent.
  ProcessTree(const CollectorOptions& options, ChannelHost* channel, LedgerSet& ledgers);

  // The command's execve has succeeded. Until then no ring is read.
  void command_started(Exec exec);
  // It takes effect in the next round, which has all that the process wrote.
  void process_ended(const ProcessId& reporter, pid_t pid, std::optional<int> exit_code);
  void mark(const std::string& name);

  // Takes what the rings hold, and gives the number of records.
  uint64_t collect(uint64_t now_ns);
  // Looks for processes that have gone unannounced, and tends the ledgers.
  void tend();
  // Ends every image.
  void finish(uint64_t now_ns);

  [[nodiscard]] size_t live_count() const { return members_.size() + execs_.size(); }
  // The monotonic time at which a sample of memory is due.
  [[nodiscard]] uint64_t next_sample_ns() const { return next_sample_ns_; }

 private:
  // An address space with rings, or an image without the agent. A member outlives its image while its rings are used.
  struct Member {
    std::optional<uint32_t> key;
    ProcessId id;
    std::unique_ptr<Image> image;
    Merge merge;
    std::vector<uint32_t> slots;
    bool begun = false;
    bool ended = false;
    std::optional<int> exit_code;
    std::optional<uint64_t> exiting_since_ns;
    bool missed = false;  // The last look did not find the process.
  };
  struct Death {
    ProcessId reporter;
    pid_t pid;
    std::optional<int> exit_code;
  };

  void adopt_rings();
  uint64_t read(Member& member, bool ended);
  void take_message(Member& member, const Record& record);
  void begin_image(Member& member, const Record& record);
  void announce_exec(const Member& member, const Record& record);
  void give_up_on_agent(std::list<Exec>::iterator exec);
  void end_earlier_images(const Member& successor, const std::string& how);
  void end(Member& member, const std::string& how);
  void end_ledger(Member& member, const std::string& how);
  void take_census(Census& census);
  void apply(const Death& death);
  void count_losses_everywhere();
  std::list<Exec>::iterator exec_of(const ProcessId& reporter, pid_t pid);
  [[nodiscard]] uint32_t image_number_of(const ProcessId& reporter, pid_t pid) const;
  [[nodiscard]] bool is_command(const ProcessId& id) const;

  const CollectorOptions& options_;
  ChannelHost* channel_;
  LedgerSet& ledgers_;
  std::optional<ProcessId> command_;
  bool command_ended_ = false;
  uint64_t now_ns_ = 0;
  uint64_t next_sample_ns_ = UINT64_MAX;
  std::optional<Census> census_;  // In a run with no agent.
  std::list<Member> members_;     // A parent comes before its children.
  std::map<uint32_t, Member*> members_by_key_;
  std::map<uint32_t, uint32_t> image_numbers_by_key_;
  std::list<Exec> execs_;
  std::vector<Death> deaths_;
};

}  // namespace tinyprof::runner
