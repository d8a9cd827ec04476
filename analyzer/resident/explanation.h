// Puts a breakdown into words and names its causes, for the report, the overview and the web page.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/attribution/place.h"
#include "analyzer/replay/at.h"
#include "analyzer/resident/breakdown.h"

namespace tinyprof::analyzer {

// A call site, a kind of mapping, or both for files that the program mapped itself.
struct Cause {
  uint64_t bytes = 0;
  std::optional<Place> site;
  std::string_view kind;
  std::string path;  // Of the kind's largest file, if any.
  size_t other_paths = 0;

  // Short, and safe for a terminal.
  [[nodiscard]] std::string what() const;
  [[nodiscard]] std::string where() const;
};

struct Causes {
  std::vector<Cause> largest;
  size_t count = 0;  // With those left out.
};

Causes causes_of(const Share& share, const ReplayResult& ledger, SiteFinder& finder, size_t most);
// The sums for each path, the largest first.
std::vector<Share::Mapped> by_path(std::span<const Share::Mapped> mappings);

// These are safe for a terminal.
// "at exit (1.20 s)", "at the mark "warm" (310 ms)", "at 45.0 ms".
std::string when_text(const SnapshotInfo& snapshot);
// How near the snapshot is to what was asked for, and to the image's peak of RSS.
std::string nearness_text(const Breakdown& breakdown, const At& at);
// One sentence on the main reason, if RSS and the heap differ much. Its RSS is without the profiler's own.
std::optional<std::string> main_reason(const Breakdown& breakdown);
// What follows a part's label: that it is estimated, or how the free heap divides. Often empty.
std::string part_detail(const Breakdown& breakdown, Part part);
// Whether glibc's is the largest heap. Python's small objects have pages of their own beside any malloc, and do not
// count.
bool is_mostly_glibcs(const Breakdown& breakdown);
// Whether the main reason is only the code of the program and its libraries.
bool is_mostly_code(const Breakdown& breakdown);
// The value of --at that gives this snapshot again, quoted for a shell.
std::string at_argument(const SnapshotInfo& snapshot);
std::string mark_argument(const std::string& name);

// The Error UnknownMark, if `at` is a mark that the ledger does not have.
std::optional<Error> unknown_mark(const At& at, const ReplayResult& ledger);
// Why `at` matched nothing in this ledger.
Error no_snapshot(const At& at, const ReplayResult& ledger);

}  // namespace tinyprof::analyzer
