#include "analyzer/commands/compare/startup_results.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "analyzer/commands/compare/json_file.h"
#include "shared/base/units.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::analyzer {
namespace {

namespace fs = std::filesystem;
using Figures = std::map<std::string, StartupResult::Figure>;

constexpr uint64_t max_result_bytes = uint64_t{256} << 20;  // With --mappings, a round may list thousands.
constexpr double deviations_of_noise = 3;
constexpr double milestone_jitter_ms = 2;

// The idle figures that `check` judges, and by how much each differs between runs of one program. The rest are parts
// of these, and move with what other processes share.
constexpr auto gated_idle = std::to_array<std::pair<std::string_view, double>>({{"rss_kib", 256},
                                                                                {"pss_kib", 256},
                                                                                {"pss_anon_kib", 64},
                                                                                {"threads", 0},
                                                                                {"file_descriptors", 0},
                                                                                {"idle_cpu_percent", 0.5}});

double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Figures figures_of(const nlohmann::json& medians, const nlohmann::json& runs, const char* key) {
  std::map<std::string, std::vector<double>> rounds;
  for (const nlohmann::json& run : runs) {
    if (!run.contains(key)) continue;
    for (const auto& [name, value] : run[key].items()) {
      if (value.is_number()) rounds[name].push_back(value.get<double>());
    }
  }
  Figures figures;
  for (const auto& [name, median] : medians.get_ref<const nlohmann::json::object_t&>()) {
    if (median.is_null()) continue;
    std::vector<double>& distances = rounds[name];
    const double middle = median_of(distances);
    for (double& value : distances) value = std::abs(value - middle);
    figures[name] = {median.get<double>(), median_of(distances)};
  }
  return figures;
}

void pair_figures(const Figures& before, const Figures& after, bool milestones, std::vector<StartupChange>& changes) {
  Figures all = before;
  all.insert(after.begin(), after.end());
  for (const auto& [name, ignored] : all) {
    if (!milestones && name.ends_with("_seconds")) continue;  // Settings.
    StartupChange& change = changes.emplace_back();
    change.name = name;
    change.is_milestone = milestones;
    const auto* gate = std::ranges::find(gated_idle, name, &decltype(gated_idle)::value_type::first);
    change.gated = milestones || gate != gated_idle.end();
    change.noise = milestones ? milestone_jitter_ms : change.gated ? gate->second : 0;
    for (const auto& [figures, side] : {std::pair(&before, &change.before), {&after, &change.after}}) {
      const auto figure = figures->find(name);
      if (figure == figures->end()) continue;
      *side = figure->second.median;
      change.noise = std::max(change.noise, deviations_of_noise * figure->second.deviation);
    }
  }
}

}  // namespace

StartupResult::StartupResult(const fs::path& file) : path(file) {
  const nlohmann::json result = JsonFile(file, max_result_bytes, "InvalidStartupResult").value;
  try {
    const nlohmann::json& summary = result.at("summary");
    const nlohmann::json runs = result.value("runs", nlohmann::json::array());
    rounds = summary.value("rounds", runs.size());
    milestones = figures_of(summary.at("median_milestones_ms"), runs, "milestones_ms");
    idle = figures_of(summary.at("median_idle"), runs, "idle");
    if (result.value("status", "complete") != "complete" || (milestones.empty() && idle.empty())) {
      const nlohmann::json why = result.value("failure", nlohmann::json());
      failure = why.is_string() ? why.get<std::string>() : "the rounds did not finish";
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error("InvalidStartupResult", "not a result of tinyprof-run --rounds: " + JsonFile::cause_of(error), path);
  }
}

std::string StartupChange::text(std::optional<double> value) const {
  if (!value) return "missing";
  if (is_milestone) return fmt::format("{:.1f} ms", *value);
  if (name.ends_with("_kib") && *value >= 0 && *value < 1e15) return format_bytes(std::llround(*value * 1024));
  return name.ends_with("_percent") ? fmt::format("{:.2f}%", *value) : fmt::format("{:g}", *value);
}

void StartupChange::add_fields(Row& row) const {
  row.word("section", is_milestone ? "milestones_ms" : "idle")
      .text("name", name)
      .real("before", before.value_or(NAN))
      .real("after", after.value_or(NAN))
      .real("delta", after.value_or(NAN) - before.value_or(NAN))
      .real("noise", noise);
}

std::vector<StartupChange> changes_between(const StartupResult& before, const StartupResult& after) {
  std::vector<StartupChange> changes;
  pair_figures(before.milestones, after.milestones, true, changes);
  std::ranges::stable_sort(changes, {}, [](const StartupChange& c) { return c.after.value_or(c.before.value_or(0)); });
  pair_figures(before.idle, after.idle, false, changes);
  std::ranges::stable_sort(changes, std::greater<>(), &StartupChange::gated);
  return changes;
}

// A JSONL ledger may be called .json too. Its lines open with their version.
bool is_result_file(const fs::path& path) {
  std::error_code missing;
  if (!fs::is_regular_file(path, missing) || path.extension() != ".json" || path.filename() == Receipt::file_name) {
    return false;
  }
  std::array<char, 5> start{};
  std::ifstream(path).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()) != R"({"v":)";
}

}  // namespace tinyprof::analyzer
