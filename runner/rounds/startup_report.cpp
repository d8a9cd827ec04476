#include "runner/rounds/startup_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <numeric>

#include "runner/recording/recorder.h"
#include "shared/base/table.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

using Json = nlohmann::json;
using Figures = std::map<std::string, double>;

constexpr int startup_schema_version = 2;

struct Spread {
  double median;
  double min;
  double max;
  double stdev;  // Of the sample; 0 for one value.
};

Spread spread_of(std::vector<double> values) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]), values.front(), values.back(),
          std::sqrt(squares / std::max(count - 1, 1.0))};
}

// Each figure over the rounds that have it.
std::map<std::string, Spread> spreads_over(const std::vector<RoundResult>& runs, const auto& figures_of) {
  std::map<std::string, std::vector<double>> columns;
  for (const RoundResult& run : runs) {
    for (const auto& [name, value] : figures_of(run)) columns[name].push_back(value);
  }
  std::map<std::string, Spread> spreads;
  for (auto& [name, values] : columns) spreads[name] = spread_of(std::move(values));
  return spreads;
}

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

Figures milestone_figures(const RoundResult& run) {
  Figures figures;
  for (const auto& [name, milestone] : run.milestones) {
    if (milestone.elapsed_ms) figures[name] = *milestone.elapsed_ms;
  }
  return figures;
}

Figures page_figures(const proc::Pages& pages, bool of_mapping) {
  Figures figures{{"rss_kib", pages.rss},
                  {"pss_kib", pages.pss},
                  {"private_clean_kib", pages.private_clean},
                  {"private_dirty_kib", pages.private_dirty},
                  {"shared_clean_kib", pages.shared_clean},
                  {"shared_dirty_kib", pages.shared_dirty},
                  {"swap_kib", pages.swap},
                  {"swap_pss_kib", pages.swap_pss}};
  if (of_mapping) {
    figures.insert({{"size_kib", pages.size}, {"anonymous_kib", pages.anonymous}});
  } else {
    figures.insert(
        {{"pss_anon_kib", pages.pss_anon}, {"pss_file_kib", pages.pss_file}, {"pss_shmem_kib", pages.pss_shmem}});
  }
  return figures;
}

Figures idle_figures(const RoundResult& run, const RoundsOptions& options) {
  Figures figures = page_figures(run.pages, false);
  figures.insert({{"threads", run.threads},
                  {"file_descriptors", run.descriptors},
                  {"idle_cpu_percent", run.idle_cpu_percent},
                  {"idle_sample_seconds", run.idle_seconds},
                  {"idle_settle_seconds", in_seconds(options.settle)}});
  return figures;
}

// A whole number is written as one.
Json json_of(double value) {
  constexpr double exact_up_to = 1ULL << 53;
  return value == std::floor(value) && std::abs(value) < exact_up_to ? Json(static_cast<int64_t>(value)) : Json(value);
}

Json json_of(const Figures& figures) {
  Json object = Json::object();
  for (const auto& [name, value] : figures) object[name] = json_of(value);
  return object;
}

std::map<std::string, Figures> totals_by_kind(const RoundResult& run) {
  std::map<std::string, Figures> kinds;
  for (const proc::Mapping& mapping : run.mappings) {
    Figures& totals = kinds[std::string(name_of(proc::kind_of_mapping(mapping.path, run.executable.native())))];
    ++totals["mapping_count"];
    for (const auto& [name, value] : page_figures(mapping.pages, true)) totals[name] += value;
  }
  return kinds;
}

Json mapping_report(const RoundResult& run) {
  Json report{{"mapping_count", run.mappings.size()}, {"by_kind", Json::object()}, {"mappings", Json::array()}};
  for (const auto& [kind, totals] : totals_by_kind(run)) report["by_kind"][kind] = json_of(totals);
  for (const proc::Mapping& mapping : run.mappings) {
    Json entry = json_of(page_figures(mapping.pages, true));
    entry["kind"] = name_of(proc::kind_of_mapping(mapping.path, run.executable.native()));
    entry["permissions"] = mapping.permissions;
    report["mappings"].push_back(std::move(entry));
  }
  return report;
}

Json json_of(const RoundResult& run, size_t number, const RoundsOptions& options) {
  Json json{{"round", number},
            {"pid", run.pid},
            {"process", run.name},
            {"other_processes", run.other_processes},
            {"exited_by_itself", run.exited_by_itself},
            {"warm_cache_hit", run.warm_cache_hit},
            {"milestones_ms", json_of(milestone_figures(run))},
            {"observed_ms", Json::object()},
            {"idle", json_of(idle_figures(run, options))},
            {"events", Json::object()}};
  for (const auto& [name, milestone] : run.milestones) {
    json["observed_ms"][name] = milestone.observed_ms;
    json["events"][name] = Json::parse(milestone.payload);
  }
  if (options.mappings) json["mapping_report"] = mapping_report(run);
  return json;
}

Json summary_of(const std::vector<RoundResult>& runs, const RoundsOptions& options) {
  Json summary{{"rounds", runs.size()},
               {"warm_cache_hits", std::ranges::count(runs, true, &RoundResult::warm_cache_hit)}};
  const auto add = [&](const std::string& group, const auto& figures_of) {
    Json& medians = summary["median_" + group] = Json::object();
    Json& spreads = summary["spread_" + group] = Json::object();
    for (const auto& [name, spread] : spreads_over(runs, figures_of)) {
      medians[name] = json_of(spread.median);
      spreads[name] = json_of(Figures{{"min", spread.min}, {"max", spread.max}, {"stdev", spread.stdev}});
    }
  };
  add("milestones_ms", milestone_figures);
  add("idle", [&](const RoundResult& run) { return idle_figures(run, options); });
  return summary;
}

Json text_or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

Json configuration_of(const Options& options, const Plan& given, const std::string& ready_name) {
  const RoundsOptions& startup = options.startup;
  const Plan plan = without_secrets(given);
  return {{"argv", plan.command.argv},
          {"command", command_text(plan)},
          {"workload", text_or_null(options.catalog.workload)},
          {"rounds", startup.rounds},
          {"ready", ready_name.empty() ? Json() : Json(ready_name)},
          {"ready_line", text_or_null(startup.ready_line)},
          {"expectations", startup.expectations},
          {"settle_seconds", in_seconds(startup.settle)},
          {"idle_seconds", in_seconds(startup.idle)},
          {"timeout_seconds", in_seconds(options.timeout.value_or(default_ready_timeout))},
          {"include_mappings", startup.mappings},
          {"profile_data_supplied", !startup.data_dir.empty()},
          {"profile_cache_supplied", !startup.cache_dir.empty()}};
}

std::string utc_now() {
  const time_t now = time(nullptr);
  std::string text(sizeof "2000-01-01T00:00:00Z", '\0');
  text.resize(strftime(text.data(), text.size(), "%FT%TZ", gmtime(&now)));
  return text;
}

std::string as_milliseconds(double value) { return fmt::format("{:.1f} ms", value); }
std::string as_percent(double value) { return fmt::format("{:.2f}%", value); }
std::string as_size(double kib) { return format_bytes(std::llround(kib * 1024)); }
std::string as_number(double value) { return fmt::format("{}", std::round(value * 10) / 10); }

// The latest few, in the order in which they came.
std::vector<std::pair<std::string, Spread>> latest_milestones(const std::vector<RoundResult>& runs, size_t count) {
  const auto by_name = spreads_over(runs, milestone_figures);
  std::vector<std::pair<std::string, Spread>> milestones(by_name.begin(), by_name.end());
  std::ranges::stable_sort(milestones, {}, [](const auto& milestone) { return milestone.second.median; });
  milestones.erase(milestones.begin(), milestones.end() - static_cast<ptrdiff_t>(std::min(count, milestones.size())));
  return milestones;
}

}  // namespace

std::string StartupReport::json() const {
  Json json{{"schema_version", startup_schema_version},
            {"tinyprof_version", TINYPROF_VERSION},
            {"generated_at", utc_now()},
            {"status", status},
            {"failure", text_or_null(failure)},
            {"identity", {{"git_dirty", identity.git_dirty}}},
            {"configuration", configuration_of(options, plan, ready_name)},
            {"summary", summary_of(runs, options.startup)},
            {"runs", Json::array()}};
  for (const auto& [key, fact] : identity.facts) json["identity"][key] = text_or_null(fact);
  for (const RoundResult& run : runs) json["runs"].push_back(json_of(run, json["runs"].size() + 1, options.startup));
  if (recorded_run) json["recorded_run"] = json_of(*recorded_run, runs.size() + 1, options.startup);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string StartupReport::line_for(const RoundResult& run) const {
  std::string line;
  for (const auto& [name, time] : latest_milestones({run}, 3)) {
    line += fmt::format("{} {}, ", name, as_milliseconds(time.median));
  }
  return line +
         fmt::format("PSS {}, idle CPU {}", format_bytes(run.pages.pss * 1024), as_percent(run.idle_cpu_percent));
}

std::vector<std::string> StartupReport::table() const {
  constexpr size_t shown_milestones = 10;
  constexpr Table::Column figure{Table::Column::right, 11, 1};
  Table rows({{Table::Column::left, 0, 0}, figure, figure, figure, figure});
  rows.add({"", "median", "min", "max", "stdev"});
  const auto add = [&](const std::string& label, const Spread& spread, std::string (*text)(double)) {
    rows.add({terminal_safe(label), text(spread.median), text(spread.min), text(spread.max), text(spread.stdev)});
  };
  for (const auto& [name, spread] : latest_milestones(runs, shown_milestones)) add(name, spread, as_milliseconds);
  const auto idle = spreads_over(runs, [&](const RoundResult& run) { return idle_figures(run, options.startup); });
  add("idle CPU", idle.at("idle_cpu_percent"), as_percent);
  add("RSS", idle.at("rss_kib"), as_size);
  add("PSS", idle.at("pss_kib"), as_size);
  const auto pss_by_kind = [](const RoundResult& run) {
    Figures figures;
    for (const auto& [kind, totals] : totals_by_kind(run)) figures[kind] = totals.at("pss_kib");
    return figures;
  };
  for (const auto& [kind, spread] : spreads_over(runs, pss_by_kind)) {
    if (spread.max > 0) add("  " + kind, spread, as_size);
  }
  add("private dirty", idle.at("private_dirty_kib"), as_size);
  add("threads", idle.at("threads"), as_number);
  add("descriptors", idle.at("file_descriptors"), as_number);

  std::vector<std::string> lines = rows.lines();
  if (const size_t all = spreads_over(runs, milestone_figures).size(); all > shown_milestones) {
    lines.push_back(fmt::format("{} earlier milestones are left out", all - shown_milestones));
  }
  return lines;
}

}  // namespace tinyprof::runner
