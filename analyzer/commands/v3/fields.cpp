#include "analyzer/commands/v3/fields.h"

#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

using ledger::SourceFrame;

// v3 calls what it cannot name `??`. We say more where the ledger knows the module.
std::span<const SourceFrame> frames_at(const ReplayResult& ledger, uint64_t address) {
  static const SourceFrame unknown{.function = "??", .file = ""};
  if (ledger.names.known_frames(address).empty() && ledger.names.module(address) == nullptr) return {&unknown, 1};
  return ledger.names.frames(address);
}

void add_frame(Row& row, const std::string& prefix, const SourceFrame& frame) {
  row.text(prefix + "function", frame.function);
  row.text(prefix + "location",
           frame.file.empty() ? "??:0" : fmt::format("{}:{}:{}", frame.file, frame.line, frame.column));
}

void add_moment(Row& row, const std::string& key, const std::optional<Moment>& moment) {
  if (!moment) return;
  if (const auto* time = std::get_if<uint64_t>(&*moment)) {
    row.number(key + "_ns", *time);
  } else {
    row.text(key + "_mark", std::get<std::string>(*moment));
  }
}

}  // namespace

void add_status(Row& row, const ReplayResult& ledger) {
  row.word("status", ledger::coverage_status(ledger.coverage)).word("universe", name_of(ledger.coverage.universe));
}

void add_digest(Row& row, const ReplayResult& ledger) {
  if (ledger.executable) {
    row.word("binary_sha256", to_hex(*ledger.executable));
  } else {
    row.null("binary_sha256", "unavailable");
  }
}

void add_provenance(Row& row, const ReplayResult& ledger, const Window& window, std::string_view anchor) {
  add_digest(row, ledger);
  if (window.scope) {
    row.text("window_scope", *window.scope);
  } else {
    row.null("window_scope", "all");
  }
  row.word("window_scope_match", "subtree")
      .number_or_null("window_first_sequence", window.first_seq, "all")
      .number_or_null("window_last_sequence", window.last_seq, "all")
      .word("window_sequence_bounds", "inclusive")
      .word("window_anchor", anchor);
  add_moment(row, "window_since", window.since);
  add_moment(row, "window_until", window.until);

  row.text_line("coverage");
  for (const auto& [name, member] : ledger::coverage_categories) {
    row.word(name, name_of(ledger.coverage.*member));
    if (member == &ledger::Coverage::observer_control) {
      row.number("observer_control_operations", ledger.coverage.observer_control_operations);
    }
  }
}

void add_outcome(Row& row, bool succeeded, std::string_view prefix) {
  if (row.is_text()) {
    row.word(fmt::format("{}outcome", prefix), succeeded ? "success" : "failure");
  } else {
    row.flag(fmt::format("{}succeeded", prefix), succeeded);
  }
}

void add_call(Row& row, CallClass call) {
  row.word("layer", name_of(call.layer)).word("producer", name_of(call.producer)).word("operation", name_of(call.kind));
  add_outcome(row, !call.failed);
}

void add_stack_id(Row& row, const ReplayResult& ledger, StackIndex stack) {
  row.number(row.is_text() ? "id" : "stack_id", ledger.stacks[stack].id);
}

void add_symbol(Row& row, std::string_view prefix, const ReplayResult& ledger, uint64_t address) {
  const std::span<const SourceFrame> frames = frames_at(ledger, address);
  add_frame(row, fmt::format("{}_", prefix), frames.front());
  if (frames.size() > 1) add_frame(row, fmt::format("{}_owner_", prefix), frames.back());
}

void add_source(Row& row, const ReplayResult& ledger, const SourceKey& source) {
  row.address("site_address", source.site);
  if (row.is_text()) add_symbol(row, "site", ledger, source.site);
  if (source.caller != 0) {
    row.address("caller_address", source.caller);
  } else {
    row.null(row.is_text() ? "caller" : "caller_address", "unavailable");
  }
  if (!row.is_text()) add_symbol(row, "site", ledger, source.site);
  if (source.caller != 0) add_symbol(row, "caller", ledger, source.caller);
}

FrameRows::FrameRows(const ReplayResult& ledger, StackIndex stack, uint64_t limit)
    : ledger_(ledger),
      addresses_(ledger.stacks.call_addresses(stack)),
      displayed_(std::min<uint64_t>(limit, addresses_.size())) {}

void FrameRows::add_counts(Row& row) const {
  row.number("captured_frames", addresses_.size()).number("displayed_frames", displayed_);
}

void FrameRows::write(Output& out, std::string_view kind, std::string_view site_kind, std::string_view owner_key,
                      uint64_t owner) const {
  for (size_t index = 0; index < displayed_; ++index) {
    const std::span<const SourceFrame> frames = frames_at(ledger_, addresses_[index]);
    for (size_t depth = 0; depth < frames.size(); ++depth) {
      // Text shows an inlined frame's owners indented below it, where JSONL repeats the fields.
      Row row(out, kind, depth == 0 ? " " : "   ");
      if (!row.is_text()) row.number(owner_key, owner);
      if (!row.is_text() || depth == 0) {
        row.number("frame", index)
            .word(row.is_text() ? "kind" : "frame_kind", index == 0 ? site_kind : "physical")
            .address("call_address", addresses_[index]);
      }
      if (!row.is_text() || depth != 0) row.number("inline", depth);
      add_frame(row, "", frames[depth]);
    }
  }
}

std::string calls_text(std::string_view call, uint64_t count, uint64_t bytes) {
  if (count == 1) return fmt::format("{} {}", call, format_bytes(bytes));
  return fmt::format("{} {}, {}", format_count(count), call, format_bytes(bytes));
}

}  // namespace tinyprof::analyzer
