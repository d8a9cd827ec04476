#include "runner/rounds/milestones.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "shared/base/error.h"
#include "shared/base/spelling.h"

namespace tinyprof::runner {
namespace {

using Json = nlohmann::json;

constexpr size_t max_milestone_names = 10'000;
constexpr int max_payload_depth = 32;

// Discarded if it is malformed or too deep.
Json parse_shallow(std::string_view text) {
  struct TooDeep {};
  const auto check_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > max_payload_depth) throw TooDeep();
    return true;
  };
  try {
    return Json::parse(text, check_depth, false);
  } catch (const TooDeep&) {
    return Json::value_t::discarded;
  }
}

// Names of events and of keys may have dots of their own, so each dot of the path is tried.
const Json* member_at(const Json& value, std::string_view path) {
  if (!value.is_object()) return nullptr;
  if (const auto whole = value.find(path); whole != value.end()) return &*whole;
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const auto inner = value.find(path.substr(0, dot));
    const Json* found = inner == value.end() ? nullptr : member_at(*inner, path.substr(dot + 1));
    if (found != nullptr) return found;
  }
  return nullptr;
}

Json payloads_for(const std::map<std::string, Milestone>& milestones, const std::string& path) {
  Json payloads = Json::object();
  for (const auto& [name, milestone] : milestones) {
    if (path.starts_with(name + ".")) payloads[name] = Json::parse(milestone.payload);
  }
  return payloads;
}

// Text needs no quotes, but the text "false" is not false.
bool is_expected(const Json& actual, const std::string& expected) {
  const Json typed = parse_shallow(expected);
  return actual == typed || (actual == expected && !typed.is_boolean() && !typed.is_null());
}

}  // namespace

Milestones::Milestones(const RoundsOptions& options)
    : options_(options), prefixes_{{options.metric_prefix, ""}}, ready_name_(options.ready_event) {
  for (const std::string& setting : options.event_prefixes) {
    const size_t equals = setting.find('=');
    prefixes_.push_back({setting.substr(equals + 1), setting.substr(0, equals) + "_"});
  }
  if (options.ready_line) {
    pattern_ = std::make_unique<LinePattern>(*options.ready_line);
    ready_name_ = "ready";
  }
}

bool Milestones::read(const OutputLine& line, double now_ms) {
  if (pattern_ && !ready() && pattern_->matches(line.text, line.whole)) {
    const Json payload{{"event", ready_name_}, {"elapsed_ms", now_ms}};
    add(ready_name_, {payload.dump(), now_ms, now_ms});
  }
  if (!line.on_stderr || !line.whole) return false;
  return std::ranges::any_of(prefixes_, [&](const Prefix& prefix) { return read_json(line.text, prefix, now_ms); });
}

bool Milestones::read_json(std::string_view line, const Prefix& prefix, double now_ms) {
  if (!line.starts_with(prefix.text)) return false;
  Json payload = parse_shallow(line.substr(prefix.text.size()));
  if (!payload.is_object() || !payload["event"].is_string()) return false;
  const std::string name = prefix.name_start + payload["event"].get<std::string>();
  if (pattern_ && name == ready_name_) return true;  // The name is the line's.

  Milestone milestone{payload.dump(), std::nullopt, now_ms};
  if (payload["elapsed_ms"].is_number()) {
    milestone.elapsed_ms = payload["elapsed_ms"].get<double>();
  } else if (name == ready_name_) {
    milestone.elapsed_ms = ready() ? all_.at(name).elapsed_ms : now_ms;
  }
  add(name, std::move(milestone));
  return true;
}

void Milestones::add(const std::string& name, Milestone milestone) {
  if (all_.size() == max_milestone_names && !all_.contains(name)) {
    throw Error("TooManyMilestones", fmt::format("the program named more than {} milestones", max_milestone_names));
  }
  if (all_.insert_or_assign(name, std::move(milestone)).second && on_first) on_first(name);
}

std::string Milestones::awaited() const {
  if (options_.ready_line) return "no line matched '" + *options_.ready_line + "'";
  const std::string missing = "the milestone '" + ready_name_ + "' did not come";
  if (all_.empty()) return missing + ", nor any other after the prefix '" + options_.metric_prefix + "'";
  std::vector<std::string> names;
  names.reserve(all_.size());
  for (const auto& milestone : all_) names.push_back(milestone.first);
  return missing + "; the nearest that did is '" + nearest_name(ready_name_, names) + "'";
}

std::vector<std::string> Milestones::unmet_expectations() const {
  std::vector<std::string> unmet;
  for (const std::string& expectation : options_.expectations) {
    const std::string path = expectation.substr(0, expectation.find('='));
    const Json payloads = payloads_for(all_, path);
    const Json* actual = member_at(payloads, path);
    if (actual != nullptr && is_expected(*actual, expectation.substr(path.size() + 1))) continue;
    const std::string instead = actual != nullptr  ? "it is " + actual->dump()
                                : payloads.empty() ? "that event did not come"
                                                   : "the event has no such key: " + payloads.front().dump();
    unmet.push_back(fmt::format("expected {}, but {}", expectation, instead));
  }
  return unmet;
}

bool Milestones::warm_cache_hit() const {
  const Json payloads = payloads_for(all_, options_.warm_cache);
  const Json* hit = member_at(payloads, options_.warm_cache);
  return hit != nullptr && !hit->empty() && *hit != false && *hit != 0 && *hit != "";
}

}  // namespace tinyprof::runner
