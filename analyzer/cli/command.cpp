#include "analyzer/cli/command.h"

#include <algorithm>
#include <charconv>

#include "shared/base/error.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {

const std::vector<Flag>& shared_flags() {
  static const std::vector<Flag> flags{
      {"--format", "FORMAT", "Text for people, or one JSON object a line", "text", {"text", "jsonl"}},
      {"--pid", "PID", "Only this process"},
      repeatable(
          {"--process", "PATTERN", "Only the process images whose command line has this; * stands for any characters"}),
      {"--strict", "", "Refuse an incomplete recording too"},
      {"--scope", "PATH", "Only what happened in this scope or below it, such as root/load"},
      {"--from-seq", "N", "Only from this event on"},
      {"--to-seq", "N", "Only up to this event"},
      {"--since", "MOMENT",
       "Only from this moment on: peak, exit, a mark, a time since the start (90s, 1h30m)\n"
       "or before the end (-10m), or a time of day (14:05, 2027-03-01T14:05Z)"},
      {"--until", "MOMENT", "Only up to this moment"},
      {"--binary,--symbolize", "FILE", "The recorded executable, in place of the ledger's .exe copy"},
      repeatable({"--debug-dir", "DIR", "Take missing names from here, by build id"}),
      {"--debuginfod", "", "Fetch missing names from the servers in $DEBUGINFOD_URLS"},
  };
  return flags;
}

bool Invocation::has(std::string_view flag) const { return was_given(flag) || fallbacks_.contains(flag); }

void Invocation::refuse(std::initializer_list<std::string_view> flags, std::string_view why) const {
  for (const std::string_view flag : flags) {
    if (was_given(flag)) throw Error("InvalidArgument", fmt::format("{} {}", flag, why));
  }
}

std::vector<std::string> Invocation::values(std::string_view flag) const {
  const Values& values = was_given(flag) ? given_ : fallbacks_;
  const auto found = values.find(flag);
  return found == values.end() ? std::vector<std::string>{} : found->second;
}

std::string Invocation::value(std::string_view flag) const { return has(flag) ? values(flag).back() : ""; }

std::optional<uint64_t> Invocation::number(std::string_view flag) const {
  if (!has(flag)) return std::nullopt;
  const std::string text = value(flag);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error("InvalidArgument", fmt::format("{} takes a whole number, not \"{}\"", flag, text));
  }
  return number;
}

RecordingRequest Invocation::recording(std::string_view argument) const {
  ReplayOptions options;
  if (has("--scope")) options.window.scope = value("--scope");
  options.window.first_seq = number("--from-seq");
  options.window.last_seq = number("--to-seq");
  UnresolvedBounds unresolved;
  if (has("--since")) unresolved.since = At::parse(value("--since"));
  if (has("--until")) unresolved.until = At::parse(value("--until"));
  // Times and marks need no recording, so a mistake in them is found before one is opened.
  if (unresolved.since) options.window.since = unresolved.since->bound();
  if (unresolved.until) options.window.until = unresolved.until->bound();
  if (has("--block-size")) options.window.block_size = SizeRange::parse(value("--block-size"));
  // Names are valid UTF-8 in a ledger.
  for (const std::string& pattern : values("--thread")) options.window.thread_patterns.push_back(valid_utf8(pattern));
  if (has("--pool")) options.window.pool = valid_utf8(value("--pool"));
  options.window.validate();
  options.strict = has("--strict");
  if (has("--binary")) options.binary = value("--binary");
  if (const std::vector<std::string> folders = values("--debug-dir"); !folders.empty() || has("--debuginfod")) {
    options.debug_folders = open_debug_folders({folders.begin(), folders.end()}, has("--debuginfod"));
  }
  std::optional<int32_t> pid;
  if (const auto given = number("--pid")) pid = static_cast<int32_t>(std::min<uint64_t>(*given, INT32_MAX));
  return {.path = value(argument),
          .replay = std::move(options),
          .pid = pid,
          .process_patterns = values("--process"),
          .unresolved = std::move(unresolved)};
}

Query Invocation::query(std::string_view argument) const {
  // Of a flag that is given twice, the last counts.
  return argument.starts_with('-') ? query_of(std::array{value(argument)}) : query_of(values(argument));
}

Query Invocation::query_of(std::span<const std::string> paths) const {
  RecordingRequest first = recording();
  first.path = paths.front();
  std::string typed;
  for (const std::string& path : paths) typed += " " + shell_quote(path);
  const std::string selection = repeat({"--pid", "--process", "--scope", "--from-seq", "--to-seq", "--since", "--until",
                                        "--binary", "--debug-dir", "--debuginfod"});
  return {.recording = std::move(first),
          .leaks = {values("--suppressions"), has("--runtime-leaks")},
          .wrappers = Wrappers(values("--alloc-fn")),
          .next = {typed + selection, repeat({"--block-size", "--thread", "--pool"}), repeat({"--alloc-fn"}),
                   repeat({"--suppressions"}), repeat({"--runtime-leaks"})},
          .more_recordings = {paths.begin() + 1, paths.end()}};
}

CostQuery Invocation::cost_query(std::string_view flag, Cost by_default) const {
  CostQuery result{query(), has(flag) ? cost_named(value(flag)) : has("--at") ? Cost::held : by_default, {}};
  UnresolvedBounds& bounds = result.recording.unresolved;
  bounds.peak_is_of_rss = needs_snapshot(result.cost);
  if (has("--at")) {
    const At at = At::parse(value("--at"));
    if (needs_snapshot(result.cost) || needs_scan(result.cost)) {
      result.at = at;
    } else if (at.which == At::Which::peak && (result.cost == Cost::held || result.cost == Cost::peak)) {
      result.cost = Cost::peak;
    } else if (result.cost == Cost::held || result.cost == Cost::net) {
      refuse({"--until", "--to-seq"},
             fmt::format("and --at both say when {} is measured; give one of them", info(result.cost).name));
      if (at.which != At::Which::exit) bounds.until = at;
      bounds.until_is_at = true;
    } else if (result.cost != Cost::leaked || at.which != At::Which::exit) {
      refuse({"--at"}, fmt::format("goes with the costs held, net, lost, reachable, resident and pinned, not {}",
                                   info(result.cost).name));
    }
  }
  refuse_for_pool({&result.cost, 1});
  refuse_leak_flags_without({&result.cost, 1});
  return result;
}

void Invocation::refuse_for_pool(std::span<const Cost> costs) const {
  const auto other = std::ranges::find_if_not(costs, is_cost_of_pools);
  if (other == costs.end()) return;
  refuse(
      {"--pool"},
      fmt::format(
          "does not go with the cost {}: {}", info(*other).name,
          needs_scan(*other)
              ? "the scan follows only the heap's blocks. The cost leaked has all that was not given back to the pool"
              : "that is measured in pages, which are the heap's or the program's. A pool has peak, leaked, held, net, "
                "bytes, calls and temporary"));
}

void Invocation::refuse_leak_flags_without(std::span<const Cost> costs) const {
  if (std::ranges::none_of(costs, is_suppressible))
    refuse({"--suppressions"}, "goes only with the costs leaked and held, and with net, lost and reachable");
  if (std::ranges::none_of(costs, counts_leaks))
    refuse({"--runtime-leaks"}, "goes only with the costs leaked and held, and with net");
}

uint64_t Invocation::limit(std::string_view flag, const char* error_name) const {
  if (number(flag) == 0U) throw Error(error_name, fmt::format("{} must be at least 1", flag));
  return number(flag).value_or(UINT64_MAX);
}

std::string Invocation::repeat(std::initializer_list<std::string_view> flags) const {
  std::string text;
  for (const std::string_view flag : flags) {
    if (!was_given(flag)) continue;
    for (const std::string& value : values(flag)) {
      text += value.empty() ? fmt::format(" {}", flag) : fmt::format(" {} {}", flag, shell_quote(value));
    }
  }
  return text;
}

std::vector<std::string> cost_names() {
  std::vector<std::string> all(all_costs.size());
  std::ranges::transform(all_costs, all.begin(), &CostInfo::name);
  return all;
}

Cost cost_named(std::string_view name) { return std::ranges::find(all_costs, name, &CostInfo::name)->cost; }

Flag recording_argument() {
  return {"RECORDING", "PATH", "A recording's folder, one ledger in any encoding, or - for standard input"};
}

Flag recordings_argument() {
  Flag flag = with_several_values(recording_argument());
  flag.help += ". Several are added up";
  return flag;
}

Flag alloc_fn_flag() {
  return repeatable(
      {"--alloc-fn", "NAME", "Charge what this function allocates to its callers; * stands for any characters"});
}

Flag cost_moment_flag() {
  return {"--at", "MOMENT",
          "When the costs held, net, lost, reachable, resident and pinned are measured, and pprof's inuse_ figures"};
}

Flag block_size_flag() {
  return {"--block-size", "MIN..MAX", "Only blocks and mappings of these sizes; either end may be left out"};
}

Flag thread_flag() {
  return repeatable(
      {"--thread", "PATTERN", "Only what threads allocated whose name has this; * stands for any characters"});
}

Flag pool_flag() {
  return {"--pool", "NAME", "That pool's blocks in place of the heap's: one of tinyprof-run --pool or of tinyprof.h"};
}

Flag suppressions_flag() {
  return repeatable({"--suppressions", "FILE", "Leave out the leaks that this LeakSanitizer or memcheck file matches"});
}

std::vector<Flag> with_filter_flags(std::vector<Flag> flags) {
  flags.push_back(block_size_flag());
  flags.push_back(thread_flag());
  flags.push_back(suppressions_flag());
  flags.push_back(
      {"--runtime-leaks", "", "Do not set the runtime's own one-time blocks apart from leaked, held and net"});
  return flags;
}

std::vector<Flag> with_site_flags(std::vector<Flag> flags) {
  flags.push_back(alloc_fn_flag());
  return with_filter_flags(std::move(flags));
}

}  // namespace tinyprof::analyzer
