// The flags and fields that v3's reports have in common, in v3's spelling and order.
#pragma once

#include <cstdint>
#include <string_view>

#include "analyzer/cli/command.h"
#include "analyzer/reports/call_groups.h"

namespace tinyprof::analyzer {

Flag top_flag();
Flag frames_flag();
// --format, with `tree` among its choices.
Flag tree_format_flag();

struct Limits {
  uint64_t top;
  uint64_t frames;
  // Throws an Error of this name for a limit that is out of range.
  static Limits of(const Invocation& invocation, const std::string& error_name);
};

void add_status(Row& row, const Ledger& ledger);
void add_digest(Row& row, const Ledger& ledger);
// Ends a summary: digest, window and coverage. In text the coverage is a line of its own, so `row` goes on there.
void add_provenance(Row& row, const Ledger& ledger, const Window& window, std::string_view anchor);

// `prefix` goes before each key.
void add_outcome(Row& row, bool succeeded, std::string_view prefix = {});
void add_call(Row& row, CallClass call);
void add_stack_id(Row& row, const Ledger& ledger, StackIndex stack);
// PREFIX_function and PREFIX_location, and those of the owner of an inlined frame.
void add_symbol(Row& row, std::string_view prefix, const Ledger& ledger, uint64_t address);
void add_source(Row& row, const Ledger& ledger, const SourceKey& source);

// The frames of one stack, to as many as --frames allows.
class FrameRows {
 public:
  FrameRows(const Ledger& ledger, StackIndex stack, uint64_t limit);

  void add_counts(Row& row) const;
  // `owner_key` and `owner` tie each JSONL row to the row above.
  void write(const Invocation& invocation, std::string_view kind, std::string_view site_kind,
             std::string_view owner_key, uint64_t owner) const;

 private:
  const Ledger& ledger_;
  std::vector<uint64_t> addresses_;
  size_t displayed_;
};

}  // namespace tinyprof::analyzer
