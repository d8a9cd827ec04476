#include "analyzer/replay/pass.h"

#include <fmt/core.h>

#include <algorithm>

#include "shared/ledger/model/names.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Event;
using ledger::Kind;

std::string_view stack_fault(const ledger::Stack& stack, const ledger::FrameTree& tree) {
  if (stack.truncated) return "was cut at the frame limit";
  if (stack.unwind_failed) return "could not be unwound";
  if (stack.missing_return_address) return "has no return address";
  if (!stack.site_repeated && tree[stack.leaf].caller == 0) return "has nothing but its site";
  return {};
}

}  // namespace

Pass::Pass(ReplayResult& ledger, ledger::Reader& reader, const ReplayOptions& options,
           const std::vector<Consumer*>& consumers)
    : ledger_(ledger),
      reader_(reader),
      options_(options),
      consumers_(consumers),
      window_(options.window, ledger.threads),
      trees_(ledger, reader, consumers) {
  for (Consumer* consumer : consumers) {
    if (consumer->interests().operations) operation_consumers_.push_back(consumer);
  }
}

void Pass::executable(const Digest& sha256) {
  if (ledger_.executable && *ledger_.executable != sha256) {
    throw Error("InvalidExecutableIdentity", "this line names another executable than an earlier one does",
                reader_.place());
  }
  if (ledger_.executable && !is_defining_ && !findings_.second_executable) {
    findings_.second_executable.emplace(
        "MissingExecutableIdentity", "a ledger has exactly one executable line, and this is a second", reader_.place());
  }
  ledger_.executable = sha256;
  if (options_.copy != nullptr) options_.copy->executable(sha256);
}

void Pass::coverage(const ledger::Coverage& coverage) {
  if (std::exchange(findings_.has_coverage, true) && !is_defining_) {
    throw Error("InvalidCoverageMetadata", "a ledger has exactly one coverage line, and this is a second",
                reader_.place());
  }
  ledger_.coverage = coverage;
  if (options_.copy != nullptr) options_.copy->coverage(coverage);
}

void Pass::stack(const ledger::Stack& stack, const ledger::FrameTree& tree) {
  if (!ledger_.stacks.define(stack, tree)) {
    if (is_defining_) return;
    throw Error("InvalidStackDefinition", fmt::format("stack {} is defined twice", stack.id), reader_.place());
  }
  if (!findings_.undefined_stacks.empty()) findings_.undefined_stacks.erase(ledger_.stacks.index_of(stack.id));
  const std::string_view fault = stack_fault(stack, tree);
  if (!fault.empty() && findings_.partial_stacks++ == 0) {
    findings_.first_partial_stack = {"IncompleteStackCapture", fmt::format("stack {} {}", stack.id, fault),
                                     reader_.place(), "totals are exact, but outer callers are missing"};
  }
  if (options_.copy != nullptr) options_.copy->stack(stack, tree);
}

void Pass::events(std::span<const Event> events) {
  if (events.empty()) return;
  if (is_defining_) return take_definitions(events);
  if (ledger_.events == 0) ledger_.start_ns = events.front().time_ns;
  std::span<const Event> rest = events;
  try {
    for (; !rest.empty(); rest = rest.subspan(1)) take(rest[0], rest.size() > 1 ? &rest[1] : nullptr);
  } catch (const Error& error) {
    throw error.at_unless_placed(reader_.place(rest[0]));
  }
  ledger_.events += events.size();
  ledger_.end_ns = std::max(ledger_.end_ns, events.back().time_ns);
  if (options_.copy != nullptr) options_.copy->events(events);
  if (options_.progress) options_.progress(reader_.progress());
}

void Pass::calls(ledger::CallRun run) {
  const bool may_be_fast = ledger_.process && operation_consumers_.empty() && options_.copy == nullptr && !is_defining_;
  while (!run.calls.empty()) {
    const std::optional<bool> in_window =
        may_be_fast && !findings_.stopped && run.seq == last_seq_ + 1
            ? window_.includes_all(run.seq, {run.time_ns, run.seq + 2 * run.calls.size()})
            : std::nullopt;
    if (!in_window) return Sink::calls(run);
    take_fast_path(run, *in_window);
    if (run.calls.empty()) break;
    ledger::CallRun one = run;
    one.calls = run.calls.first(run.calls.front().entries());
    Sink::calls(one);
    run.take_event();
  }
  if (options_.progress) options_.progress(reader_.progress());
}

void Pass::take_fast_path(ledger::CallRun& run, bool in_window) {
  try {
    trees_.add_fast(run, in_window);
  } catch (const Error& error) {
    throw error.at_unless_placed(reader_.place());
  }
  ledger_.events += run.seq - 1 - std::exchange(last_seq_, run.seq - 1);
  ledger_.end_ns = std::max(ledger_.end_ns, run.time_ns);
}

Findings Pass::finish(bool whole_file) {
  findings_.file = ledger_.path == "-" ? "standard input" : ledger_.path.string();
  if (!findings_.stopped) findings_.last_place = reader_.place();
  findings_.cut_short = !whole_file;
  findings_.orphans = trees_.finish();
  findings_.missing_operation = trees_.first_missing_id();
  findings_.met_unknown_thread = window_.met_unknown_thread();
  window_.add_matches(options_.matches != nullptr ? *options_.matches : findings_.matches);
  ledger_.stacks.keep_tree(reader_.take_tree());
  return std::move(findings_);
}

void Pass::take(const Event& event, const Event* next) {
  trees_.look_ahead(event);
  if (event.seq != last_seq_ + 1 || findings_.stopped) note_disorder(event);
  last_seq_ = event.seq;
  const bool in_window = window_.includes(event);
  if (!in_window && window_.closed() && !std::exchange(close_announced_, true)) {
    ledger_.window_end_ns = event.time_ns;
    for (Consumer* consumer : consumers_) consumer->window_closed();
  }
  if (in_window && !ledger_.window_start_ns) ledger_.window_start_ns = event.time_ns;
  if (!ledger::is_memory_operation(event.kind) && event.kind != Kind::lifecycle) return take_other(event, in_window);

  const StackIndex stack = stack_of(event);
  for (Consumer* consumer : operation_consumers_) consumer->operation(event, stack, in_window);
  if (event.operation_id != 0 || !options_.operation_ids_optional) trees_.add({event, stack, in_window}, next);
}

StackIndex Pass::stack_of(const Event& event) {
  const size_t known = ledger_.stacks.size();
  if (event.kind == Kind::lifecycle && event.stack_id >= known) return 0;  // v3 asks no stack of it.
  const StackIndex stack = ledger_.stacks.index_of(event.stack_id);
  if (stack == 0 || stack == known) note_missing_stack(event, stack);
  return stack;
}

[[gnu::noinline]] void Pass::note_missing_stack(const Event& event, StackIndex stack) {
  if (stack != 0) {
    findings_.undefined_stacks.emplace(stack, reader_.place(event));
  } else if (event.kind != Kind::lifecycle && !findings_.unattributed) {
    findings_.unattributed.emplace("MissingStackAttribution",
                                   fmt::format("this {} has no stack_id", name_of(event.kind)), reader_.place(event));
  }
}

// v3 judges the sequence at the end, after the rules that stop it at once.
void Pass::note(std::optional<Error>& fault, const Event& event, std::string cause) {
  if (!fault) fault.emplace("IncompleteEventSequence", std::move(cause), reader_.place(event));
}

[[gnu::noinline]] void Pass::note_disorder(const Event& event) {
  if (event.seq == 0) {
    note(findings_.sequence_fault, event, "this event has no seq");
  } else if (findings_.stopped) {
    note(findings_.sequence_fault, event, fmt::format("event {} comes after trace.stop", event.seq));
  } else if (event.seq <= last_seq_) {
    note(findings_.sequence_fault, event, fmt::format("seq goes back from {} to {}", last_seq_, event.seq));
  } else {
    findings_.skipped_seqs += event.seq - last_seq_ - 1;
    note(findings_.sequence_gap, event,
         fmt::format("events are missing: seq is {} where {} was due", event.seq, last_seq_ + 1));
  }
}

[[gnu::noinline]] void Pass::take_other(const Event& event, bool in_window) {
  static const ledger::Detail no_detail;
  const ledger::Detail& detail = event.detail != nullptr ? *event.detail : no_detail;
  if (event.kind == Kind::trace_start && std::exchange(findings_.started, true)) {
    note(findings_.sequence_fault, event, "this is a second trace.start");
  } else if (event.kind == Kind::trace_stop) {
    findings_.stopped = true;
    findings_.lost_events = detail.recording_failures;
    findings_.last_place = reader_.place(event);
  } else if (event.kind == Kind::scope_enter) {
    define_scope(event.scope_id, detail.scope);
  } else if (event.kind == Kind::allocator && ledger_.pool && is_annotated(event)) {
    if (!detail.label.empty()) window_.pool_declared(detail.label);
    if (detail.label == *ledger_.pool) trees_.blocks().add_to_pool(event.allocator_id);
  } else if (event.kind == Kind::snapshot) {
    take_note(event, detail.note);
  }
  for (Consumer* consumer : consumers_) consumer->other(event, in_window);
}

void Pass::define_scope(uint32_t id, const std::string& path) {
  if (id == 0 || path.empty()) {
    throw Error("InvalidScopeDefinition", "a scope.enter needs a scope_id above 0, and its path in scope");
  }
  const auto [known, added] = ledger_.scopes.try_emplace(id, path);
  if (added) window_.scope_defined(id, path);
  if (known->second != path) {
    throw Error("ScopeIdentityConflict", fmt::format(R"(scope {} was "{}" and is now "{}")", id, known->second, path));
  }
}

void Pass::take_note(const Event& event, const ledger::Note& note) {
  using namespace ledger;
  if (note.topic == ProcessNote::topic) {
    ledger_.process = from_note<ProcessNote>(note);
  } else if (note.topic == EndNote::topic) {
    ledger_.end = from_note<EndNote>(note);
  } else if (note.topic == ModuleNote::topic) {
    ledger_.names.add_module(from_note<ModuleNote>(note));
  } else if (note.topic == SymbolsNote::topic) {
    ledger_.names.add_symbols(note, reader_.place(event));
  } else if (note.topic == MarkNote::topic) {
    ledger_.marks.push_back({from_note<MarkNote>(note).name, event.seq, event.time_ns});
    window_.mark_seen(ledger_.marks.back().name);
  } else if (note.topic == ThreadNote::topic) {
    ledger_.threads.add(from_note<ThreadNote>(note));
    trees_.blocks().forget_last_thread();
    window_.thread_named();
  } else if (note.topic == BlindSpotNote::topic) {
    auto spot = from_note<BlindSpotNote>(note);
    findings_.blind_spots.push_back({"BlindSpot", spot.cause, reader_.place(event), spot.remedy, true, spot.code});
  } else if (!ledger_.pool) {  // A scan knows only the heap's blocks.
    take_scan_note(event, note);
  }
}

void Pass::take_scan_note(const Event& event, const ledger::Note& note) {
  const ledger::ScanReader::Completed completed = scans_.add(note);
  if (completed == ledger::ScanReader::Completed::scan) {
    const LostHeap lost = LostHeap::of(scans_.take_lost(), ledger_.stacks, trees_.blocks().table());
    ledger_.scans.push_back({scans_.scan(), event.seq, event.time_ns});
    for (Consumer* consumer : consumers_) consumer->scanned(lost);
  } else if (completed == ledger::ScanReader::Completed::names) {
    const ledger::ScanNames names = scans_.take_names();
    for (Consumer* consumer : consumers_) consumer->scan_named(scans_.named_scan(), names);
  }
}

}  // namespace tinyprof::analyzer
