#include "analyzer/commands/compare/budget.h"

#include <algorithm>
#include <charconv>

#include "analyzer/commands/compare/json_file.h"
#include "shared/base/spelling.h"

namespace tinyprof::analyzer {
namespace {

constexpr std::string_view budget_schema = "tiny.memtrace.causal-budget/v1";
constexpr uint64_t max_budget_bytes = 64 << 10;
constexpr size_t max_culprits = 3;
constexpr std::array budget_metrics{"roots", "root_requested_bytes", "backing_requested_bytes",
                                    "high_water_live_bytes"};
constexpr std::array selector_keys{"site_function_contains", "caller_function_contains",
                                   "caller_owner_function_contains"};

Wide metric_of(const RootCounters& counters, size_t metric) {
  using enum RootMetric;
  return counters.value(std::array{roots, requested_bytes, backing_bytes, high_water}[metric]);
}

// One object of the file. A key that nobody asks for is refused, since a misspelt limit would pass everything.
class BudgetObject {
 public:
  BudgetObject(const JsonFile& file, const nlohmann::json& object, std::string path, std::string where)
      : file_(file), object_(object), path_(std::move(path)), where_(std::move(where)) {
    if (!object.is_object()) throw fault("must be a JSON object");
  }

  [[nodiscard]] Error fault(const std::string& cause) const { return {"InvalidBudget", where_ + " " + cause, path_}; }

  const nlohmann::json* find(const std::string& key) {
    known_.push_back(key);
    const auto found = object_.find(key);
    if (found == object_.end()) return nullptr;
    if (found->is_null()) throw fault(fmt::format("has null for \"{}\"; give it a value, or leave the key out", key));
    return &*found;
  }

  // Empty if it is absent.
  std::string text(const std::string& key) {
    const nlohmann::json* value = find(key);
    if (value != nullptr && !value->is_string()) throw fault(fmt::format("needs a string for \"{}\"", key));
    return value == nullptr ? "" : value->get<std::string>();
  }

  std::optional<Wide> limit(const std::string& key) {
    const nlohmann::json* value = find(key);
    if (value == nullptr) return std::nullopt;
    if (value->is_number_unsigned()) return value->get<uint64_t>();
    if (const auto whole = value->is_number_float() ? whole_number(value->get<double>()) : std::nullopt) return whole;
    throw fault(fmt::format("needs a whole number from 0 to 2^128 - 1 for \"{}\", not {:.40}", key, value->dump()));
  }

  Budget::Maxima maxima() {
    Budget::Maxima maxima;
    for (size_t i = 0; i < maxima.size(); ++i) maxima[i] = limit(std::string("max_") + budget_metrics[i]);
    return maxima;
  }

  void finish() const {
    for (const auto& [key, value] : object_.items()) {
      if (std::ranges::count(known_, key) != 0) continue;
      throw fault(fmt::format(R"(has the unknown key "{}"; the nearest is "{}")", key, nearest_name(key, known_)));
    }
  }

 private:
  // The parser rounds an integer of more than 64 bits, so its digits are found again in the text.
  [[nodiscard]] std::optional<Wide> whole_number(double rounded) const {
    constexpr double exact_below = 0x1p53;
    if (rounded >= 0 && rounded < exact_below && rounded == std::floor(rounded)) return static_cast<uint64_t>(rounded);
    constexpr const char* digits = "0123456789";
    const std::string_view text = file_.text;
    for (size_t start = 0, end = 0; (start = text.find_first_of(digits, end)) != std::string_view::npos;) {
      end = std::min(text.find_first_not_of(digits, start), text.size());
      double value = 0;
      std::from_chars(text.data() + start, text.data() + end, value);
      Wide whole = 0;
      if (value == rounded && std::from_chars(text.data() + start, text.data() + end, whole).ec == std::errc()) {
        return whole;
      }
    }
    return std::nullopt;
  }

  const JsonFile& file_;
  const nlohmann::json& object_;
  std::string path_;
  std::string where_;
  std::vector<std::string> known_;
};

Budget::Rule read_rule(BudgetObject object) {
  Budget::Rule rule;
  rule.name = object.text("name");
  for (size_t i = 0; i < selector_keys.size(); ++i) {
    rule.selectors[i] = object.text(selector_keys[i]);
    if (rule.selectors[i].empty() && object.find(selector_keys[i]) != nullptr) {
      throw object.fault(fmt::format("has an empty \"{}\"", selector_keys[i]));
    }
  }
  rule.min_sources = object.limit("min_source_groups").value_or(1);
  rule.max_sources = object.limit("max_source_groups").value_or(1);
  rule.maxima = object.maxima();
  object.finish();
  if (rule.name.empty()) throw object.fault("needs a \"name\"");
  if (std::ranges::all_of(rule.selectors, &std::string::empty)) {
    throw object.fault(fmt::format("needs a selector, such as \"{}\"", selector_keys[0]));
  }
  if (rule.min_sources > rule.max_sources) throw object.fault("has min_source_groups above max_source_groups");
  return rule;
}

bool rule_selects(const Budget::Rule& rule, const ReplayResult& ledger, const SourceKey& source) {
  const auto site = ledger.names.frames(source.site);
  const auto caller = ledger.names.frames(source.caller);
  const bool has_caller = source.caller != 0;
  const std::array<std::string_view, 3> functions{site.front().function,
                                                  has_caller ? std::string_view(caller.front().function) : "",
                                                  has_caller ? std::string_view(caller.back().function) : ""};
  return std::ranges::equal(functions, rule.selectors, [](std::string_view function, const std::string& part) {
    return function.find(part) != std::string_view::npos;
  });
}

Budget::Check with_culprits(Budget::Check check, const std::vector<const RootSource*>& sources, size_t metric) {
  if (check.passes()) return check;
  for (const RootSource* source : sources) check.culprits.emplace_back(source, metric_of(source->counters, metric));
  std::ranges::stable_sort(check.culprits, std::greater<>(), [](const auto& culprit) { return culprit.second; });
  check.culprits.resize(std::min(max_culprits, check.culprits.size()));
  return check;
}

}  // namespace

Budget::Budget(const std::filesystem::path& path) {
  const JsonFile file(path, max_budget_bytes, "InvalidBudget");
  BudgetObject budget(file, file.value, path, "the budget");
  if (budget.text("schema") != budget_schema) throw budget.fault(fmt::format(R"(needs "schema": "{}")", budget_schema));
  name = budget.text("name");
  if (const nlohmann::json* limits = budget.find("totals")) {
    BudgetObject object(file, *limits, path, "\"totals\"");
    totals = object.maxima();
    object.finish();
  }
  if (const nlohmann::json* sources = budget.find("sources")) {
    if (!sources->is_array()) throw budget.fault("needs an array for \"sources\"");
    for (const nlohmann::json& rule : *sources) {
      rules.push_back(read_rule({file, rule, path, fmt::format("rule {} of \"sources\"", rules.size() + 1)}));
    }
  }
  budget.finish();
  if (rules.empty() && totals == Maxima()) {
    throw budget.fault(R"(checks nothing; give it a limit in "totals" or a rule in "sources")");
  }
}

std::vector<Budget::Check> Budget::check(const ReplayResult& ledger, const RootCounters& all,
                                         const std::vector<RootSource>& sources) const {
  std::vector<Check> checks;
  std::vector<const RootSource*> selected;
  selected.reserve(sources.size());
  for (const RootSource& source : sources) selected.push_back(&source);
  for (size_t i = 0; i < totals.size(); ++i) {
    const std::optional<Wide>& max = totals[i];
    if (max)
      checks.push_back(with_culprits({"totals", budget_metrics[i], metric_of(all, i), {}, *max, {}}, selected, i));
  }
  for (const Rule& rule : rules) {
    selected.clear();
    for (const RootSource& source : sources) {
      if (rule_selects(rule, ledger, source.key)) selected.push_back(&source);
    }
    checks.push_back(with_culprits(
        {rule.name, "source_groups", selected.size(), rule.min_sources, rule.max_sources, {}}, selected, 0));
    for (size_t i = 0; i < rule.maxima.size(); ++i) {
      const std::optional<Wide>& max = rule.maxima[i];
      if (!max) continue;
      Wide sum = 0;
      for (const RootSource* source : selected) sum += metric_of(source->counters, i);
      checks.push_back(with_culprits({rule.name, budget_metrics[i], sum, {}, *max, {}}, selected, i));
    }
  }
  return checks;
}

}  // namespace tinyprof::analyzer
