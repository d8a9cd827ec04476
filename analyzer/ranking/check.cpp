// `check`: a gate for CI, by limits, a budget file or a baseline.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "analyzer/costs/sampling.h"
#include "analyzer/ranking/budget.h"
#include "analyzer/ranking/commands.h"
#include "analyzer/ranking/comparison.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/ranking/startup_results.h"
#include "analyzer/ranking/table.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_blamed_sites = 5;

const char* status_word(bool passes) { return passes ? "pass" : "fail"; }

// In percent.
double tolerance_of(const Invocation& invocation) {
  constexpr double usual = 5;
  if (!invocation.has("--tolerance")) return usual;
  if (!invocation.has("--baseline")) throw Error("InvalidArgument", "--tolerance needs --baseline");
  const std::string typed = invocation.value("--tolerance");
  const std::string_view text = trim(typed);
  double percent = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), percent, std::chars_format::fixed);
  const std::string_view unit = trim({end, text.end()});
  // Without its sign, 0.5 could be a half or a two-hundredth.
  if (error != std::errc() || !std::isfinite(percent) || percent < 0 ||
      !(unit == "%" || (unit.empty() && percent == 0))) {
    throw Error("InvalidArgument", fmt::format("--tolerance takes a percentage such as 5%, not \"{}\"", typed));
  }
  return percent;
}

std::map<Cost, uint64_t> limits_given(const Invocation& invocation) {
  std::map<Cost, uint64_t> limits;
  for (const Cost cost : {Cost::peak, Cost::leaked, Cost::bytes}) {
    const std::string flag = fmt::format("--max-{}", info(cost).name);
    if (invocation.has(flag)) limits[cost] = parse_size(invocation.value(flag));
  }
  if (const auto calls = invocation.number("--max-calls")) limits[Cost::calls] = *calls;
  return limits;
}

// Two figures as people read them, and to the byte if they would look the same.
std::pair<std::string, std::string> told_apart(Cost cost, uint64_t a, uint64_t b) {
  if (a == b || format_cost(cost, a) != format_cost(cost, b)) return {format_cost(cost, a), format_cost(cost, b)};
  return {format_count(a) + " B", format_count(b) + " B"};
}

class Gate {
 public:
  explicit Gate(const Invocation& invocation)
      : invocation_(invocation),
        out_(invocation.out()),
        text_(invocation.format() == Format::text),
        tolerance_(tolerance_of(invocation)),
        limits_(limits_given(invocation)) {
    if (invocation.has("--budget")) budget_.emplace(invocation.value("--budget"));
    if (invocation.has("--by") && !invocation.has("--baseline"))
      throw Error("InvalidArgument", "--by needs --baseline");
    if (limits_.empty() && !budget_ && !invocation.has("--baseline")) {
      throw Error("InvalidArgument", "check needs --max-peak, --max-leaked, --max-calls, --budget or --baseline");
    }
  }

  int run() {
    const auto startups =
        invocation_.has("--baseline") ? open_startup_results(invocation_, "--baseline", "RECORDING") : std::nullopt;
    if (startups) {
      check_startup(startups->first, startups->second);
    } else {
      check_recording();
    }
    if (text_) {
      out_.print("{}\n", failures_ == 0 ? out_.styled(Style::good, "passed: " + count_of(checks_, "check"))
                                        : out_.styled(Style::warning, fmt::format("failed: {} of {}", failures_,
                                                                                  count_of(checks_, "check"))));
    } else {
      Row(out_, Format::jsonl, "check")
          .number("checks", checks_)
          .number("failures", failures_)
          .word("status", status_word(failures_ == 0));
    }
    return failures_ == 0 ? 0 : 1;
  }

 private:
  // Counts one check, and gives it its line of text.
  void judge(bool passes, const std::string& line) {
    ++checks_;
    failures_ += passes ? 0 : 1;
    if (!text_) return;
    out_.print("{}  {}\n", passes ? out_.styled(Style::good, "pass") : out_.styled(Style::warning, "FAIL"),
               terminal_safe(line));
  }

  void reject(std::string_view side, const std::string& why) {
    judge(false, fmt::format("the {} {}", side, why));
    if (!text_)
      Row(out_, Format::jsonl, "check_integrity").word("recording", side).text("cause", why).word("status", "fail");
  }

  void require_every_event(std::string_view side, const Analysis& analysis) {
    write_caveats_of(side, analysis, invocation_);
    if (analysis.figures_partial()) reject(side, "lacks events, so its figures may be too low");
  }

  void check_recording() {
    if (limits_.empty() && !invocation_.has("--baseline")) return check_budget(true);
    const std::vector<Cost> compared =
        invocation_.has("--baseline") ? compared_costs(invocation_) : std::vector<Cost>{};
    std::vector<Cost> costs = compared;
    for (const auto& [cost, limit] : limits_) costs.push_back(cost);
    const Measurement now(invocation_, "RECORDING", costs);
    require_every_event("recording", now.analysis);
    if (!now.analysis.heap_recorded()) return;
    for (const auto& [cost, limit] : limits_) check_limit(now, cost, limit);
    if (!compared.empty()) {
      const Measurement baseline(invocation_, "--baseline", compared);
      require_every_event("baseline", baseline.analysis);
      if (!baseline.analysis.heap_recorded()) return;
      for (const Cost cost : compared) check_growth(baseline, now, cost);
    }
    if (now.functions.contains(Cost::leaked)) now.leaks.write(out_, invocation_.format());
    check_budget(false);
  }

  void check_limit(const Measurement& now, Cost cost, uint64_t limit) {
    const uint64_t actual = now.totals[cost];
    const bool passes = actual <= limit;
    const auto [actual_text, limit_text] = told_apart(cost, actual, limit);
    judge(passes, fmt::format("{} is {}; the limit is {}", info(cost).name, actual_text, limit_text));
    if (!text_) {
      Row(out_, Format::jsonl, "check_limit")
          .word("cost", info(cost).name)
          .number("actual", actual)
          .number("max", limit)
          .word("status", status_word(passes));
    }
    if (passes) return;
    Table table("<><<");
    for (const Site& site : (cost == Cost::peak ? now.largest_peak : now.functions.at(cost)).top(max_blamed_sites)) {
      if (text_) {
        table.add({"  ", format_cost(cost, site.value), function_cell(site.place), location_text(site.place)});
      } else {
        add_place(Row(out_, Format::jsonl, "check_site").word("cost", info(cost).name).number("value", site.value),
                  site.place);
      }
    }
    table.write(out_);
  }

  void check_growth(const Measurement& baseline, const Measurement& now, Cost cost) {
    const uint64_t before = baseline.totals[cost];
    const uint64_t actual = now.totals[cost];
    const long double allowed = before + before * static_cast<long double>(tolerance_) / 100;
    const uint64_t max = allowed >= static_cast<long double>(UINT64_MAX) ? UINT64_MAX : static_cast<uint64_t>(allowed);
    const bool passes = actual <= max;
    const auto [actual_text, before_text] = told_apart(cost, actual, before);
    judge(passes, against_baseline(info(cost).name, actual_text, before_text, growth_cell(before, actual)));
    if (!text_) {
      Row(out_, Format::jsonl, "check_baseline")
          .word("cost", info(cost).name)
          .number("baseline", before)
          .number("actual", actual)
          .number("max", max)
          .word("status", status_word(passes));
    }
    if (passes) return;
    std::vector<Change> grown = changes_between(baseline, now, {&cost, 1});
    std::erase_if(grown, [&](const Change& change) { return !change.grew(cost); });
    Table table("<><<");
    for (const Change& change : std::span(grown).first(std::min(max_blamed_sites, grown.size()))) {
      if (text_) {
        table.add({"  ", change.text(cost), function_cell(change.place), location_text(change.place)});
        continue;
      }
      Row row(out_, Format::jsonl, "check_site");
      row.word("cost", info(cost).name).number("value", change.after[cost]).number("baseline", change.before[cost]);
      add_place(row, change.place);
    }
    table.write(out_);
  }

  [[nodiscard]] std::string against_baseline(std::string_view name, const std::string& actual,
                                             const std::string& before, const std::string& growth) const {
    if (growth.empty()) return fmt::format("{} is {}, as in the baseline", name, actual);
    return fmt::format("{} is {}, and was {} ({}; the tolerance is {:g}%)", name, actual, before, growth, tolerance_);
  }

  void check_budget(bool with_caveats) {
    if (!budget_) return;
    Analysis analysis = invocation_.analysis();
    RootCounter counter;
    const Ledger ledger = analysis.replay_main({&counter});
    require_every_block(ledger, "a budget");
    if (with_caveats) write_caveats_of("recording", analysis, invocation_);
    const size_t earlier_checks = checks_;
    const size_t earlier_failures = failures_;
    if (!analysis.complete()) reject("recording", "is incomplete, and a budget needs a complete one");
    counter.keep_allocations();
    const std::vector<RootSource> sources = counter.sources(ledger.stacks);
    for (const Budget::Check& check : budget_->check(ledger, counter.totals(), sources))
      write_budget_check(ledger, check);
    if (!text_) {
      Row(out_, Format::jsonl, "causal_budget")
          .text("name", budget_->name)
          .text("report", invocation_.value("RECORDING"))
          .number("checks", checks_ - earlier_checks)
          .number("failures", failures_ - earlier_failures)
          .word("status", status_word(failures_ == earlier_failures));
    } else if (analysis.images().size() > 1 && ledger.process) {
      out_.print("The budget is for the last image of pid {} alone; --pid picks another process.\n",
                 ledger.process->pid);
    }
  }

  void write_budget_check(const Ledger& ledger, const Budget::Check& check) {
    judge(check.passes(), fmt::format("{}: {} is {}; the budget is {}{}", check.scope, check.metric, check.actual,
                                      check.min ? fmt::format("{} to ", *check.min) : "", check.max));
    if (!text_) {
      Row row(out_, Format::jsonl, "causal_budget_check");
      row.text("scope", check.scope).word("metric", check.metric).number("actual", check.actual);
      if (check.min) row.number("min", *check.min);
      row.number("max", check.max).word("status", status_word(check.passes()));
    }
    Table table("<><<<");
    for (const auto& [source, value] : check.culprits) {
      const Place site = place_at(ledger, {source->key.site});
      const Place caller = place_at(ledger, {source->key.caller});
      if (text_) {
        table.add(
            {"  ", fmt::format("{}", value), function_cell(site), location_text(site), "<- " + function_cell(caller)});
      } else {
        add_place(Row(out_, Format::jsonl, "check_site").word("cost", check.metric).number("value", value), site);
      }
    }
    table.write(out_);
  }

  void check_startup(const StartupResult& baseline, const StartupResult& now) {
    if (now.failure) reject("result", "is incomplete: " + *now.failure);
    if (baseline.failure) reject("baseline", "is incomplete: " + *baseline.failure);
    for (const StartupChange& change : changes_between(baseline, now)) {
      if (!change.gated || !change.before) continue;
      const double tolerated = *change.before * (1 + tolerance_ / 100);
      const double max = std::max(tolerated, *change.before + change.noise);
      const bool passes = change.after && *change.after <= max;
      const std::string growth = change.after ? growth_cell(*change.before, *change.after) : "gone";
      judge(passes, against_baseline(change.name, change.text(change.after), change.text(change.before),
                                     growth + (passes && *change.after > tolerated ? ", within noise" : "")));
      if (text_) continue;
      Row row(out_, Format::jsonl, "check_startup");
      change.add_fields(row);
      row.real("max", max).word("status", status_word(passes));
    }
  }

  const Invocation& invocation_;
  Output& out_;
  bool text_;
  double tolerance_;
  std::map<Cost, uint64_t> limits_;
  std::optional<Budget> budget_;
  size_t checks_ = 0;
  size_t failures_ = 0;
};

}  // namespace

Command check_command() {
  return {"check",
          "A gate for CI: exits 1 if a limit is passed or events were lost",
          with_site_flags({
              {"RECORDING", "PATH", "A recording or, with --baseline, a startup.json"},
              {"--max-peak", "SIZE", "The most heap that any one process may have at once"},
              {"--max-leaked", "SIZE", "The most that all processes may leak"},
              {"--max-calls", "N", "The most allocations that they may make"},
              {"--max-bytes", "SIZE", "The most that they may allocate in all"},
              {"--budget", "FILE", "A JSON file of limits on the totals and the sources of roots"},
              {"--baseline", "PATH", "An earlier recording or startup.json, which this one must not outgrow"},
              {"--tolerance", "PERCENT", "How far a figure may exceed the baseline's (default 5%)"},
              compared_costs_flag(),
          }),
          {"tinyprof-analyze check RECORDING --max-peak 64MiB --max-leaked 0",
           "tinyprof-analyze check RECORDING --baseline main --tolerance 5%",
           "tinyprof-analyze check RECORDING --budget budget.json"},
          [](const Invocation& invocation) { return Gate(invocation).run(); }};
}

}  // namespace tinyprof::analyzer
