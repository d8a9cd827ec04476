#include "runner/files/time_trace.h"

#include <simdjson.h>

#include "shared/support/error.h"
#include "shared/support/file.h"

namespace tinyprof::runner {
namespace {

using Value = simdjson::simdjson_result<simdjson::dom::element>;

constexpr uint64_t max_trace_bytes = uint64_t{1} << 30;
constexpr size_t max_text_bytes = 1024;  // A template's name can run to megabytes.
constexpr double max_microseconds = 1e15;

std::string text_of(Value value) {
  std::string_view text;
  if (value.get(text) != simdjson::SUCCESS) return {};
  if (text.size() <= max_text_bytes) return std::string(text);
  size_t cut = max_text_bytes;
  while ((text[cut] & 0xc0) == 0x80) --cut;  // Not inside a character.
  return std::string(text.substr(0, cut)) + "…";
}

uint64_t nanoseconds_of(Value value, const std::filesystem::path& path) {
  double microseconds = 0;
  if (value.get(microseconds) != simdjson::SUCCESS || microseconds > max_microseconds) {
    throw Error("InvalidTimeTrace", "a phase has no usable ts or dur", path);
  }
  return microseconds > 0 ? static_cast<uint64_t>(microseconds * 1000) : 0;
}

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

  std::vector<ledger::CompilerPhasesNote::Phase> phases;
  for (const simdjson::dom::element event : events) {
    std::string name = text_of(event["name"]);
    if (text_of(event["ph"]) != "X" || name.starts_with("Total ")) continue;
    uint64_t thread = 0;
    if (event["tid"].get(thread) != simdjson::SUCCESS) thread = 0;
    phases.push_back({.name = std::move(name),
                      .category = text_of(event["cat"]),
                      .detail = text_of(event["args"]["detail"]),
                      .thread = static_cast<uint32_t>(thread),
                      .start_ns = origin_ns + nanoseconds_of(event["ts"], path),
                      .duration_ns = nanoseconds_of(event["dur"], path)});
  }
  return phases;
}

}  // namespace tinyprof::runner
