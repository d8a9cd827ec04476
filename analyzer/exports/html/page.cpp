#include "analyzer/exports/html/page.h"

#include <absl/strings/str_replace.h>

#include <nlohmann/json.hpp>

#include "shared/attribution/function_names.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {

template <class Value>
void put(nlohmann::json& json, const Value& value) {
  json = value;
}

template <class Value>
void put(nlohmann::json& json, const std::optional<Value>& value) {
  if (value) json = *value;
}

// Only the writing half of the library's own macro, with null for an absent value.
#define PUT_MEMBER(member) put(json[#member], value.member);
#define DEFINE_JSON(Type, ...) \
  void to_json(nlohmann::json& json, const Type& value) { NLOHMANN_JSON_PASTE(PUT_MEMBER, __VA_ARGS__) }

DEFINE_JSON(CausalCall, call, layer, count, bytes, children)

}  // namespace tinyprof::analyzer

namespace tinyprof::analyzer::html {

DEFINE_JSON(Chart::Mark, time_ns, name)
DEFINE_JSON(Chart, by_events, heap, rss, marks)
DEFINE_JSON(Flame, key, meaning, in_bytes, total, frames, merged)
DEFINE_JSON(SiteRow, function, location, values, callers)
DEFINE_JSON(ResidentView::Cause, name, bytes)
DEFINE_JSON(ResidentView::Part, name, bytes, causes)
DEFINE_JSON(ResidentView, title, remark, rss_bytes, parts)
DEFINE_JSON(CausalTree, function, location, example_operation, root)
DEFINE_JSON(Detail, strings, timeline, costs, sites, resident, causal, left_out)
DEFINE_JSON(HeapTotals, calls, bytes, peak, leaked, sample_bytes)
DEFINE_JSON(ProcessRow, pid, depth, command, ending, start_ns, end_ns, heap, peak_rss, detail)
DEFINE_JSON(Page, version, command, ending, heap, peak_rss, complete, reasons, remarks, processes, first, left_out)

namespace {

std::string without_markup(const nlohmann::json& json) {
  return absl::StrReplaceAll(json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), {{"<", "\\u003c"}});
}

}  // namespace

std::string embeddable_json(const Page& page) { return without_markup(page); }

std::string embeddable_json(const Detail& detail) { return without_markup(detail); }

std::string shown(const std::string& text, size_t limit) {
  std::string safe = terminal_safe(text);
  if (safe.size() <= limit) return safe;
  while (limit > 0 && (safe[limit] & 0xc0) == 0x80) --limit;  // Not inside a character.
  return safe.substr(0, limit) + "…";
}

std::string shown_function(const std::string& function) {
  constexpr size_t max_bytes = 200;
  const std::string label = short_name(function);
  return label == function ? shown(function) : shown(label, max_bytes) + '\n' + shown(function, max_bytes);
}

}  // namespace tinyprof::analyzer::html
