#include "runner/resident/oom_watch.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>
#include <vector>

#include "shared/freestanding/saturating.h"
#include "shared/proc/fields.h"
#include "shared/proc/memory.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

// The variable is for tests, and so in no manual.
std::filesystem::path cgroup_root() {
  const char* mock = getenv("TINYPROF_CGROUP_ROOT");
  return mock != nullptr ? mock : "/sys/fs/cgroup";
}

// It stays pending for the whole process until that is reaped.
bool has_pending_sigkill(std::string_view status) {
  return (proc::number(proc::field_in(status, "ShdPnd"), 16) >> (SIGKILL - 1) & 1) != 0;
}

}  // namespace

void OomWatch::join(Member& member, std::string membership) {
  const auto neighbour = std::ranges::find_if(
      members_, [&](const auto& other) { return other.second.cgroup && other.second.membership == membership; });
  std::shared_ptr<Cgroup> cgroup = neighbour != members_.end() ? neighbour->second.cgroup : nullptr;
  if (auto files = cgroup ? std::nullopt : proc::MemoryCgroup::open(membership, cgroup_root())) {
    std::shared_ptr<Cgroup>& known = cgroups_[files->folder()];
    const uint64_t kills = files->oom_kills().value_or(0);
    if (!known) known = std::make_shared<Cgroup>(Cgroup{std::move(*files), kills});
    cgroup = known;
  }
  member.membership = std::move(membership);
  member.cgroup = std::move(cgroup);
}

std::optional<uint64_t> OomWatch::add(uint64_t id, pid_t pid) {
  std::optional<std::string> membership = pid == 0 ? std::nullopt : proc::read(pid, "cgroup");
  if (!membership) return std::nullopt;
  Member& member = members_[id] = {pid};
  join(member, std::move(*membership));
  return member.cgroup ? member.cgroup->files.limit_bytes() : std::nullopt;
}

// A process may be moved to another cgroup after its start, so it is looked up again as it grows.
void OomWatch::set_rss(uint64_t id, uint64_t rss_bytes) {
  constexpr uint64_t growth_between_lookups = 4 << 20;
  const auto entry = members_.find(id);
  if (entry == members_.end()) return;
  Member& member = entry->second;
  member.rss_bytes = rss_bytes;
  if (distance(rss_bytes, member.rss_at_lookup) < growth_between_lookups) return;
  member.rss_at_lookup = rss_bytes;
  std::optional<std::string> membership = proc::read(member.pid, "cgroup");
  // Version 1 shows a process that is exiting in the root.
  if (membership && *membership != member.membership && proc::resident_bytes(member.pid) != 0) {
    join(member, std::move(*membership));
  }
}

void OomWatch::has_ended(uint64_t id) {
  const auto entry = members_.find(id);
  if (entry == members_.end() || !entry->second.cgroup) return;
  poll(*entry->second.cgroup);
  entry->second.cgroup = nullptr;
}

bool OomWatch::remove(uint64_t id, bool was_killed) {
  has_ended(id);
  const auto entry = members_.extract(id);
  return entry && entry.mapped().verdict >= (was_killed ? Verdict::if_killed : Verdict::yes);
}

void OomWatch::poll() {
  std::erase_if(cgroups_, [](const auto& entry) { return entry.second.use_count() == 1; });
  for (const auto& [folder, cgroup] : cgroups_) poll(*cgroup);
}

void OomWatch::poll(Cgroup& cgroup) {
  const uint64_t new_kills = excess(cgroup.files.oom_kills().value_or(0), cgroup.kills);
  cgroup.kills += new_kills;
  const uint64_t kills = new_kills + cgroup.unexplained;
  if (kills == 0) return;

  std::vector<std::pair<Member*, Verdict>> dying;
  for (auto& [id, member] : members_) {
    if (member.cgroup.get() != &cgroup) continue;
    const std::optional<std::string> status = proc::read(member.pid, "status");
    if (status && !has_pending_sigkill(*status)) continue;
    const bool filled_cgroup = member.rss_bytes >= cgroup.files.limit_bytes().value_or(UINT64_MAX) / 3;
    dying.emplace_back(&member, status || filled_cgroup ? Verdict::yes : Verdict::if_killed);
  }
  std::ranges::stable_sort(dying, std::greater(), [](const auto& each) { return each.first->rss_bytes; });
  dying.resize(std::min<uint64_t>(dying.size(), kills));
  for (const auto& [member, verdict] : dying) {
    member->verdict = verdict;
    member->cgroup = nullptr;
  }
  cgroup.unexplained = std::min(new_kills, kills - dying.size());
}

}  // namespace tinyprof::runner
