// The fields that v3's reports have in common, in v3's spelling and order.
#pragma once

#include <cstdint>
#include <string_view>

#include "analyzer/render/output.h"
#include "analyzer/render/rows.h"
#include "analyzer/replay/result.h"
#include "analyzer/replay/window.h"
#include "analyzer/roots/call_groups.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::analyzer {

void add_status(Row& row, const ReplayResult& ledger);
void add_digest(Row& row, const ReplayResult& ledger);
// Ends a summary: digest, window and coverage. In text the coverage is a line of its own, so `row` goes on there.
void add_provenance(Row& row, const ReplayResult& ledger, const Window& window, std::string_view anchor);

// `prefix` goes before each key.
void add_outcome(Row& row, bool succeeded, std::string_view prefix = {});
void add_call(Row& row, CallClass call);
void add_stack_id(Row& row, const ReplayResult& ledger, StackIndex stack);
// PREFIX_function and PREFIX_location, and those of the owner of an inlined frame.
void add_symbol(Row& row, std::string_view prefix, const ReplayResult& ledger, uint64_t address);
void add_source(Row& row, const ReplayResult& ledger, const SourceKey& source);

// "9 mmap, 40.0 MiB", or "new 40.0 MiB" for a single call.
std::string calls_text(std::string_view call, uint64_t count, uint64_t bytes);

// The frames of one stack, up to a limit.
class FrameRows {
 public:
  FrameRows(const ReplayResult& ledger, StackIndex stack, uint64_t limit);

  void add_counts(Row& row) const;
  // `owner_key` and `owner` tie each JSONL row to the row above.
  void write(Output& out, std::string_view kind, std::string_view site_kind, std::string_view owner_key,
             uint64_t owner) const;

 private:
  const ReplayResult& ledger_;
  std::vector<uint64_t> addresses_;
  size_t displayed_;
};

}  // namespace tinyprof::analyzer
