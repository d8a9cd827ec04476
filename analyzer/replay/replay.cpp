#include "analyzer/replay/replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzer/replay/causal_trees.h"
#include "analyzer/replay/verdict.h"
#include "analyzer/replay/window_filter.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Event;
using ledger::Kind;

class Replay final : public ledger::Sink {
 public:
  Replay(ReplayResult& ledger, const ledger::Reader& reader, const ReplayOptions& options,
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

  void executable(const Digest& sha256) override {
    if (ledger_.executable && *ledger_.executable != sha256) {
      throw Error("InvalidExecutableIdentity", "this line names another executable than an earlier one does",
                  reader_.place());
    }
    if (ledger_.executable && !findings_.second_executable) {
      findings_.second_executable.emplace("MissingExecutableIdentity",
                                          "a ledger has exactly one executable line, and this is a second",
                                          reader_.place());
    }
    ledger_.executable = sha256;
    if (options_.copy != nullptr) options_.copy->executable(sha256);
  }

  void coverage(const ledger::Coverage& coverage) override {
    if (std::exchange(findings_.has_coverage, true)) {
      throw Error("InvalidCoverageMetadata", "a ledger has exactly one coverage line, and this is a second",
                  reader_.place());
    }
    ledger_.coverage = coverage;
    if (options_.copy != nullptr) options_.copy->coverage(coverage);
  }

  void stack(const ledger::Stack& stack, const ledger::FrameTree& tree) override {
    if (!ledger_.stacks.define(stack, tree)) {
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

  void events(std::span<const Event> events) override {
    if (events.empty()) return;
    if (ledger_.events == 0) ledger_.start_ns = events.front().time_ns;
    std::span<const Event> rest = events;
    try {
      for (take_fast_path(rest); !rest.empty(); take_fast_path(rest)) {
        take(rest[0], rest.size() > 1 ? &rest[1] : nullptr);
        rest = rest.subspan(1);
      }
    } catch (const Error& error) {
      if (!error.place().empty()) throw;
      throw Error(error.name(), error.cause(), reader_.place(rest[0]));
    }
    ledger_.events += events.size();
    ledger_.end_ns = std::max(ledger_.end_ns, events.back().time_ns);
    if (options_.copy != nullptr) options_.copy->events(events);
    if (options_.progress) options_.progress(reader_.progress());
  }

  Findings finish(bool whole_file) {
    findings_.file = ledger_.path == "-" ? "standard input" : ledger_.path.string();
    if (!findings_.stopped) findings_.last_place = reader_.place();
    findings_.cut_short = !whole_file;
    findings_.orphans = trees_.finish();
    findings_.missing_operation = trees_.first_missing_id();
    findings_.met_unknown_thread = window_.met_unknown_thread();
    window_.add_matches(options_.matches != nullptr ? *options_.matches : findings_.matches);
    ledger_.stacks.keep_tree();
    return std::move(findings_);
  }

 private:
  static std::string_view stack_fault(const ledger::Stack& stack, const ledger::FrameTree& tree) {
    if (stack.truncated) return "was cut at the frame limit";
    if (stack.unwind_failed) return "could not be unwound";
    if (stack.missing_return_address) return "has no return address";
    if (!stack.site_repeated && tree[stack.leaf].caller == 0) return "has nothing but its site";
    return {};
  }

  void take_fast_path(std::span<const Event>& events) {
    if (!window_.whole() || !operation_consumers_.empty() || findings_.stopped) return;
    const size_t before = events.size();
    trees_.add_fast(events, last_seq_ + 1);
    last_seq_ += before - events.size();
  }

  void take(const Event& event, const Event* next) {
    trees_.look_ahead(event);
    if (event.seq != last_seq_ + 1 || findings_.stopped) note_disorder(event);
    last_seq_ = event.seq;
    const bool in_window = window_.includes(event);
    if (!in_window && window_.closed() && !std::exchange(close_announced_, true)) {
      for (Consumer* consumer : consumers_) consumer->window_closed();
    }
    if (!ledger::is_memory_operation(event.kind) && event.kind != Kind::lifecycle) return take_other(event, in_window);

    const StackIndex stack = stack_of(event);
    for (Consumer* consumer : operation_consumers_) consumer->operation(event, stack, in_window);
    if (event.operation_id != 0 || !options_.operation_ids_optional) trees_.add({event, stack, in_window}, next);
  }

  StackIndex stack_of(const Event& event) {
    const size_t known = ledger_.stacks.size();
    if (event.kind == Kind::lifecycle && event.stack_id >= known) return 0;  // v3 asks no stack of it.
    const StackIndex stack = ledger_.stacks.index_of(event.stack_id);
    if (stack == 0 || stack == known) note_missing_stack(event, stack);
    return stack;
  }

  [[gnu::noinline]] void note_missing_stack(const Event& event, StackIndex stack) {
    if (stack != 0) {
      findings_.undefined_stacks.emplace(stack, reader_.place(event));
    } else if (event.kind != Kind::lifecycle && !findings_.unattributed) {
      findings_.unattributed.emplace("MissingStackAttribution",
                                     fmt::format("this {} has no stack_id", name_of(event.kind)), reader_.place(event));
    }
  }

  // v3 judges the sequence at the end, after the rules that stop it at once.
  void note(std::optional<Error>& fault, const Event& event, std::string cause) {
    if (!fault) fault.emplace("IncompleteEventSequence", std::move(cause), reader_.place(event));
  }

  [[gnu::noinline]] void note_disorder(const Event& event) {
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

  [[gnu::noinline]] void take_other(const Event& event, bool in_window) {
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
      if (detail.label == *ledger_.pool) trees_.add_to_pool(event.allocator_id);
    } else if (event.kind == Kind::snapshot) {
      take_note(event, detail.note);
    }
    for (Consumer* consumer : consumers_) consumer->other(event, in_window);
  }

  void define_scope(uint32_t id, const std::string& path) {
    if (id == 0 || path.empty()) {
      throw Error("InvalidScopeDefinition", "a scope.enter needs a scope_id above 0, and its path in scope");
    }
    const auto [known, added] = ledger_.scopes.try_emplace(id, path);
    if (added) window_.scope_defined(id, path);
    if (known->second != path) {
      throw Error("ScopeIdentityConflict",
                  fmt::format(R"(scope {} was "{}" and is now "{}")", id, known->second, path));
    }
  }

  void take_note(const Event& event, const ledger::Note& note) {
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
      trees_.forget_last_thread();
      window_.thread_named();
    } else if (note.topic == BlindSpotNote::topic) {
      auto spot = from_note<BlindSpotNote>(note);
      findings_.blind_spots.push_back({"BlindSpot", spot.cause, reader_.place(event), spot.remedy, true, spot.code});
    } else if (!ledger_.pool) {  // A scan knows only the heap's blocks.
      take_scan_note(event, note);
    }
  }

  void take_scan_note(const Event& event, const ledger::Note& note) {
    const ledger::ScanReader::Completed completed = scans_.add(note);
    if (completed == ledger::ScanReader::Completed::scan) {
      const LostHeap lost = LostHeap::of(scans_.take_lost(), ledger_.stacks, trees_.live_blocks());
      ledger_.scans.push_back({scans_.scan(), event.seq, event.time_ns});
      for (Consumer* consumer : consumers_) consumer->scanned(lost);
    } else if (completed == ledger::ScanReader::Completed::names) {
      const ledger::ScanNames names = scans_.take_names();
      for (Consumer* consumer : consumers_) consumer->scan_named(scans_.named_scan(), names);
    }
  }

  ReplayResult& ledger_;
  const ledger::Reader& reader_;
  const ReplayOptions& options_;
  const std::vector<Consumer*>& consumers_;
  std::vector<Consumer*> operation_consumers_;
  WindowFilter window_;
  CausalTrees trees_;
  Findings findings_;
  uint64_t last_seq_ = 0;
  bool close_announced_ = false;
  ledger::ScanReader scans_;
};

void foresee_thread_names(ReplayResult& ledger, const Window& window, const std::vector<Consumer*>& consumers) {
  const bool is_needed = !window.thread_patterns.empty();
  const auto wants = [](const Consumer* consumer) { return consumer->interests().thread_names; };
  if (!is_needed && std::ranges::none_of(consumers, wants)) return;
  std::error_code ignored;
  if (ledger.path != "-" && !is_other(ledger.path, ignored)) return ledger.threads.foresee(ledger.path);
  if (is_needed)
    throw Error("InvalidArgument", "--thread reads the ledger twice, which a pipe does not allow; save it as a file");
}

Findings read_ledger(ReplayResult& ledger, const ReplayOptions& options, const std::vector<Consumer*>& consumers) {
  std::error_code ignored;
  if (options.may_be_unwritten && std::filesystem::file_size(ledger.path, ignored) == 0) {
    Findings nothing;
    nothing.file = nothing.last_place = ledger.path;
    return nothing;
  }
  foresee_thread_names(ledger, options.window, consumers);
  const auto reader = ledger::open_reader(ledger.path);
  Replay pass(ledger, *reader, options, consumers);
  return pass.finish(reader->read(pass));
}

}  // namespace

ReplayResult replay(const std::filesystem::path& path, const ReplayOptions& options,
                    const std::vector<Consumer*>& consumers) {
  options.window.validate();
  ReplayResult ledger;
  ledger.path = path;
  ledger.is_whole_run = options.is_whole_run;
  ledger.pool = options.window.pool;
  for (Consumer* consumer : consumers) consumer->begin(ledger);
  judge(ledger, read_ledger(ledger, options, consumers), options);
  for (Consumer* consumer : consumers) consumer->end(ledger);
  return ledger;
}

}  // namespace tinyprof::analyzer
