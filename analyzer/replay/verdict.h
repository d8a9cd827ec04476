// The rules that can be judged only when a ledger has ended. See docs/ledger.md.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/replay/replay.h"
#include "analyzer/replay/result.h"
#include "shared/base/error.h"

namespace tinyprof::analyzer {

// What the pass over the ledger noticed. Of each kind of fault it keeps the first.
struct Findings {
  std::string file;  // The places of the whole ledger, and of its end.
  std::string last_place;
  bool cut_short = false;

  bool started = false;
  bool stopped = false;
  uint64_t lost_events = 0;
  uint64_t skipped_seqs = 0;
  std::optional<Error> sequence_gap;
  std::optional<Error> sequence_fault;

  std::optional<Error> second_executable;
  bool has_coverage = false;
  std::optional<Error> unattributed;
  uint64_t partial_stacks = 0;
  std::optional<Reason> first_partial_stack;
  std::map<StackIndex, std::string> undefined_stacks;  // With the place of the first use.
  std::vector<Reason> blind_spots;
  bool met_unknown_thread = false;  // In a window that picks threads.

  std::vector<Orphan> orphans;
  std::optional<uint64_t> missing_operation;
  WindowMatches matches;
};

// Throws for an invalid ledger, in v3's order of checks; otherwise fills in its reasons and its source of names.
// DanglingParents takes the ledger with it.
void judge(ReplayResult& ledger, Findings findings, const ReplayOptions& options);

}  // namespace tinyprof::analyzer
