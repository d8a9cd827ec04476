// Tells which processes the OOM killer has killed.
//
// A cgroup only counts such kills, and it may hold processes that are not recorded. The kernel raises the count just
// before it sends SIGKILL. So each kill goes to one process that is dying when the rise is seen and was not known to be
// dead before, the largest first, as that is the OOM killer's own choice.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "shared/proc/cgroup.h"

namespace tinyprof::runner {

// The caller gives each image an id. Nothing here fails.
class OomWatch {
 public:
  // `pid` is as /proc lists it. Gives the limit of its cgroup.
  std::optional<uint64_t> add(uint64_t id, pid_t pid);
  void set_rss(uint64_t id, uint64_t rss_bytes);
  // No later kill can be its own.
  void has_ended(uint64_t id);
  // True if the OOM killer killed it. `was_killed`: it is known not to have exited.
  bool remove(uint64_t id, bool was_killed);
  void remove_unharmed(uint64_t id) { members_.erase(id); }

  // The more often this is called, the less can another process's kill be taken for a recorded one's.
  void poll();

 private:
  enum class Verdict : uint8_t {
    no,
    if_killed,  // It ended at the time of a kill, but it may have exited.
    yes,
  };
  struct Cgroup {
    proc::MemoryCgroup files;
    uint64_t kills = 0;
    uint64_t unexplained = 0;  // Of the last poll. The signal may not have been sent by then.
  };
  struct Member {
    pid_t pid = 0;
    std::string membership = {};
    std::shared_ptr<Cgroup> cgroup = {};  // Null once it has ended.
    uint64_t rss_bytes = 0;
    uint64_t rss_at_lookup = 0;  // When `membership` was read.
    Verdict verdict = Verdict::no;
  };

  void join(Member& member, std::string membership);
  void poll(Cgroup& cgroup);

  std::map<uint64_t, Member> members_;                                // By id.
  std::map<std::filesystem::path, std::shared_ptr<Cgroup>> cgroups_;  // By folder.
};

}  // namespace tinyprof::runner
