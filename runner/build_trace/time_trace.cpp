#include "runner/build_trace/time_trace.h"

#include <simdjson.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

using TracePhase = ledger::CompilerPhasesNote::Phase;
using Value = simdjson::simdjson_result<simdjson::dom::element>;

constexpr uint64_t max_trace_bytes = uint64_t{1} << 30;
constexpr size_t max_text_bytes = 1024;  // A template's name can run to megabytes.
constexpr double max_microseconds = 1e15;

std::string text_of(Value value) {
  std::string_view text;
  if (value.get(text) != simdjson::SUCCESS) return {};
  return std::string(utf8_prefix(text, max_text_bytes)) + (text.size() <= max_text_bytes ? "" : "…");
}

uint64_t nanoseconds_of(Value value, const std::filesystem::path& path) {
  double microseconds = 0;
  if (value.get(microseconds) != simdjson::SUCCESS || microseconds > max_microseconds) {
    throw Error("InvalidTimeTrace", "a phase has no usable ts or dur", path);
  }
  return microseconds > 0 ? static_cast<uint64_t>(microseconds * 1000) : 0;
}

// Since version 19, Clang writes the time in each header as an asynchronous pair: a `b` event, and later an `e`.
class AsyncPhases {
 public:
  void begin(simdjson::dom::element event, TracePhase phase) {
    open_[key_of(event, phase)].push_back(std::move(phase));
  }

  // `end` is the `e` event. Of the open phases that it matches, it ends the last to begin.
  void end(simdjson::dom::element event, const TracePhase& end, std::vector<TracePhase>& phases) {
    std::vector<TracePhase>& open = open_[key_of(event, end)];
    if (open.empty()) return;
    TracePhase& phase = phases.emplace_back(std::move(open.back()));
    open.pop_back();
    phase.duration_ns = std::max(end.start_ns, phase.start_ns) - phase.start_ns;
  }

 private:
  using Key = std::tuple<uint32_t, std::string, std::string, std::string>;

  static Key key_of(simdjson::dom::element event, const TracePhase& phase) {
    simdjson::dom::element id;
    return {phase.thread, phase.category, phase.name,
            event["id"].get(id) == simdjson::SUCCESS ? simdjson::minify(id) : ""};
  }

  std::map<Key, std::vector<TracePhase>> open_;
};

}  // namespace

std::vector<ledger::CompilerPhasesNote::Phase> read_time_trace(const std::filesystem::path& path,
                                                               const TraceClock& clock) {
  std::error_code unused;
  if (!is_regular_file(path, unused)) throw Error("InvalidTimeTrace", "it is missing, or not a regular file", path);
  simdjson::dom::parser parser;
  const Value trace = parser.parse(read_text_file(path, max_trace_bytes));
  simdjson::dom::array events;
  if (const auto error = trace["traceEvents"].get(events); error != simdjson::SUCCESS) {
    throw Error("InvalidTimeTrace", std::string("traceEvents cannot be read: ") + error_message(error), path);
  }

  uint64_t origin_ns = clock.image_start_ns;
  uint64_t began_us = 0;
  if (trace["beginningOfTime"].get(began_us) == simdjson::SUCCESS && began_us * 1000 >= clock.run_start_unix_ns) {
    origin_ns = began_us * 1000 - clock.run_start_unix_ns;
  }

  std::vector<TracePhase> phases;
  AsyncPhases async_phases;
  for (const simdjson::dom::element event : events) {
    std::string name = text_of(event["name"]);
    const std::string type = text_of(event["ph"]);
    if ((type != "X" && type != "b" && type != "e") || name.starts_with("Total ")) continue;
    uint64_t thread = 0;
    if (event["tid"].get(thread) != simdjson::SUCCESS) thread = 0;
    TracePhase phase{.name = std::move(name),
                     .category = text_of(event["cat"]),
                     .detail = text_of(event["args"]["detail"]),
                     .thread = static_cast<uint32_t>(thread),
                     .start_ns = origin_ns + nanoseconds_of(event["ts"], path),
                     .duration_ns = type == "X" ? nanoseconds_of(event["dur"], path) : 0};
    if (type == "b") {
      async_phases.begin(event, std::move(phase));
    } else if (type == "e") {
      async_phases.end(event, phase, phases);
    } else {
      phases.push_back(std::move(phase));
    }
  }
  return phases;
}

}  // namespace tinyprof::runner
