// The reports on one recording. Each throws Error. See docs/reports.md, docs/ranking.md, docs/leaks.md,
// docs/resident.md and docs/timeline.md.
#pragma once

#include "analyzer/attribution/ranking.h"
#include "analyzer/figures/query.h"

namespace tinyprof::analyzer {

void write_overview(const Query& query, Output& out);

struct TopOptions : CostQuery {
  Grouping grouping = Grouping::line;
  uint64_t max_sites = 0;
  uint64_t max_callers = 0;
  uint64_t depth = 0;
  std::vector<std::string> patterns;  // If any, only the stacks that match one.
  bool histograms = false;
  std::string at_argument;  // For the next command.
};
void write_top(const TopOptions& options, Output& out);

struct LeaksOptions : Query {
  std::optional<At> at;
  std::string at_argument;  // For the next command.
  uint64_t max_sites = 0;
  uint64_t max_callers = 0;  // Levels, above each site.
};
void write_leaks(const LeaksOptions& options, Output& out);

struct RetainersOptions : Query {
  std::optional<At> at;
  std::string at_argument;
  uint64_t max_rows = 0;
};
void write_retainers(const RetainersOptions& options, Output& out);

struct ResidentOptions : Query {
  At at;
  size_t max_causes = 0;  // Under each part.
  bool samples = false;
};
void write_resident(ResidentOptions options, Output& out);

struct TimelineOptions : Query {
  uint64_t max_sites = 0;
};
void write_timeline(const TimelineOptions& options, Output& out);

void write_processes(const Query& query, Output& out);

// Returns the exit status.
int validate(RecordingRequest request, Output& out);

}  // namespace tinyprof::analyzer
