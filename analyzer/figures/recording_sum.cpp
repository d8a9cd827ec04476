#include "analyzer/figures/recording_sum.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

namespace tinyprof::analyzer {
namespace {

// By the identity of each file, so that a link, or a folder and a ledger in it, is noticed too.
void refuse_repeated_ledgers(const std::deque<TreeProfiler>& trees) {
  std::map<std::pair<dev_t, ino_t>, const Recording*> owners;
  for (const TreeProfiler& tree : trees) {
    const Recording& recording = tree.analysis().recording();
    for (const RecordedImage& image : recording.images) {
      struct stat file{};
      const std::filesystem::path& path = image.ledger.empty() ? recording.path : image.ledger;
      if ((path == "-" ? fstat(0, &file) : stat(path.c_str(), &file)) != 0) continue;
      const Recording* owner = owners.try_emplace({file.st_dev, file.st_ino}, &recording).first->second;
      if (owner == &recording) continue;
      throw Error("InvalidArgument", fmt::format("{} and {} are the same recording, which would count twice",
                                                 owner->path.native(), recording.path.native()));
    }
  }
}

}  // namespace

RecordingSum::RecordingSum(const Query& query, const TreeProfiler::Request& request) {
  trees_.emplace_back(query, request);
  if (query.more_recordings.empty()) return;
  Query other = query;
  for (const std::filesystem::path& path : query.more_recordings) {
    other.recording.path = path;
    trees_.emplace_back(other, request);
  }
  refuse_repeated_ledgers(trees_);
}

std::string RecordingSum::name_of(const TreeProfiler& tree) const {
  return is_several() ? tree.analysis().recording().path.native() : "";
}

Costs RecordingSum::totals() const {
  Costs sum;
  for (const TreeProfiler& tree : trees_) sum += tree.figures().totals;
  return sum;
}

NetMeter::Totals RecordingSum::net() const {
  NetMeter::Totals sum;
  for (const TreeProfiler& tree : trees_) sum += tree.net();
  return sum;
}

std::optional<uint64_t> RecordingSum::peak_rss() const {
  uint64_t sum = 0;
  for (const TreeProfiler& tree : trees_) {
    if (!tree.figures().rss) return std::nullopt;
    checked_add(sum, tree.figures().rss_bytes());
  }
  return sum;
}

size_t RecordingSum::images() const {
  size_t sum = 0;
  for (const TreeProfiler& tree : trees_) sum += tree.analysis().images().size();
  return sum;
}

uint64_t RecordingSum::sample_bytes() const {
  uint64_t longest = 0;
  for (const TreeProfiler& tree : trees_) longest = std::max(longest, tree.analysis().sample_bytes());
  return longest;
}

bool RecordingSum::can_replay_again() const {
  return std::ranges::all_of(trees_, [](const TreeProfiler& tree) { return tree.analysis().can_replay_again(); });
}

bool RecordingSum::complete() const {
  return std::ranges::all_of(trees_, [](const TreeProfiler& tree) { return tree.analysis().complete(); });
}

bool RecordingSum::heap_recorded() const {
  return std::ranges::any_of(trees_, [](const TreeProfiler& tree) { return tree.analysis().heap_recorded(); });
}

bool RecordingSum::all_have_scans() const {
  return std::ranges::all_of(trees_, [](const TreeProfiler& tree) { return tree.scans().any(); });
}

bool RecordingSum::add_cost(Cost cost) {
  return std::ranges::all_of(trees_, [cost](TreeProfiler& tree) { return tree.add_cost(cost); });
}

void RecordingSum::require_heap() const {
  for (const TreeProfiler& tree : trees_) tree.analysis().require_heap();
}

void RecordingSum::require_scans(Cost cost) const {
  if (!needs_scan(cost)) return;
  for (const TreeProfiler& tree : trees_) tree.scans().require(info(cost).name);
}

std::vector<std::string> RecordingSum::merged_lines(const LinesOf& lines_of) const {
  if (!is_several()) return lines_of(trees_.front());
  std::vector<std::string> lines;
  std::map<std::string, std::vector<std::string>> names;
  for (const TreeProfiler& tree : trees_) {
    for (const std::string& line : lines_of(tree)) {
      if (!names.contains(line)) lines.push_back(line);
      names[line].push_back(terminal_safe(name_of(tree)));
    }
  }
  for (std::string& line : lines) {
    const std::vector<std::string>& own = names[line];
    line = own.size() == trees_.size() ? fmt::format("all {} recordings: {}", own.size(), line)
                                       : fmt::format("{}: {}", fmt::join(own, ", "), line);
  }
  return lines;
}

std::vector<std::string> RecordingSum::caveat_lines() const {
  return merged_lines([](const TreeProfiler& tree) { return tree.analysis().caveat_lines(); });
}

std::vector<std::string> RecordingSum::scan_lines() const {
  return merged_lines([](const TreeProfiler& tree) { return tree.scans().notices(); });
}

void RecordingSum::write_caveats(Output& out, std::string_view side) const {
  if (is_several() && out.is_text()) {
    for (const std::string& line : caveat_lines())
      out.line(Style::warning, "{}{}{}", side, side.empty() ? "" : ", ", line);
    return;
  }
  for (const TreeProfiler& tree : trees_) {
    const std::string name = is_several() ? name_of(tree) : std::string(side);
    if (name.empty()) return tree.analysis().write_caveats(out);
    tree.analysis().write_ending(out, name);
    tree.analysis().write_gaps(out, name);
  }
}

void RecordingSum::write_scans(Output& out, std::string_view side) const {
  if (is_several() && out.is_text()) {
    for (const std::string& line : scan_lines()) out.print("{}{}{}\n", side, side.empty() ? "" : ", ", line);
    return;
  }
  for (const TreeProfiler& tree : trees_) tree.scans().write(out, is_several() ? name_of(tree) : std::string(side));
}

LeakFilter RecordingSum::leaks() const {
  LeakFilter sum = trees_.front().leaks();
  for (size_t index = 1; index < trees_.size(); ++index) sum += trees_[index].leaks();
  return sum;
}

void RecordingSum::warn(std::optional<Cost> cost) const {
  std::vector<std::string> lines = caveat_lines();
  if (cost && needs_scan(*cost)) std::ranges::move(scan_lines(), std::back_inserter(lines));
  for (const std::string& line : lines) fmt::print(stderr, "tinyprof-analyze: {}\n", line);
}

}  // namespace tinyprof::analyzer
