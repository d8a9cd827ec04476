// `check`: a gate for CI, by limits, a budget file or a baseline.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "analyzer/costs/sampling.h"
#include "analyzer/ranking/budget.h"
#include "analyzer/ranking/check_costs.h"
#include "analyzer/ranking/commands.h"
#include "analyzer/ranking/excuses.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/ranking/startup_results.h"
#include "analyzer/ranking/table.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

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

class Gate {
 public:
  explicit Gate(const Invocation& invocation)
      : invocation_(invocation),
        card_(invocation),
        out_(invocation.out()),
        text_(card_.is_text()),
        has_baseline_(invocation.has("--baseline")),
        tolerance_(tolerance_of(invocation)),
        limits_(limits_given(invocation)),
        excuses_(invocation) {
    if (invocation.has("--max-rss")) rss_limit_ = parse_size(invocation.value("--max-rss"));
    if (invocation.has("--budget")) budget_.emplace(invocation.value("--budget"));
    if (!has_baseline_) invocation.refuse({"--by"}, "needs --baseline");
    if (!measures() && !budget_) {
      throw Error("InvalidArgument",
                  "check needs --max-peak, --max-rss, --max-leaked, --max-calls, --budget or --baseline");
    }
    if (!measures()) {
      invocation.refuse({"--alloc-fn", "--suppressions", "--runtime-leaks"},
                        "has no effect on a budget, which sees every call");
    }
  }

  int run() {
    const auto startups = has_baseline_ ? open_startup_results(invocation_, "--baseline", "RECORDING") : std::nullopt;
    if (startups) {
      check_startup(startups->first, startups->second);
    } else {
      if (measures()) check_recording();
      if (budget_) check_budget(*budget_);
    }
    return card_.finish();
  }

 private:
  [[nodiscard]] bool measures() const { return !limits_.empty() || rss_limit_ || has_baseline_; }

  void check_exit(std::string_view side, const Ending& ending, const std::optional<std::string>& fault) {
    if (!fault) return;
    card_.judge(false, *fault);
    if (text_) return;
    ending.add_fields(
        Row(out_, Format::jsonl, "check_exit").word("recording", side).text("cause", *fault).word("status", "fail"));
  }

  void require(std::string_view side, const Analysis& analysis, bool (*counts)(const Reason&), std::string_view fault) {
    const std::set<std::string> missing = excuses_.missing_for(analysis, counts);
    if (!missing.empty())
      card_.reject(side, fmt::format("{}; --allow {} accepts that", fault, fmt::join(missing, " --allow ")));
  }

  // False if its heap cannot be checked.
  bool require_every_event(std::string_view side, const Analysis& analysis) {
    write_gaps_of(side, analysis, invocation_);
    const bool asks_of_heap = !limits_.empty() || invocation_.has("--by");
    if (!analysis.heap_recorded() && asks_of_heap) {
      card_.reject(side, "has no allocations to check");
      return false;
    }
    const auto lowers_any = [](const Reason& reason) { return reason.figures_partial; };
    const auto lowers_rss = [](const Reason& reason) { return reason.figures_partial && !reason.hides_only_heap(); };
    require(side, analysis, asks_of_heap || has_baseline_ ? +lowers_any : +lowers_rss,
            "lacks events, so its figures may be too low");
    return analysis.heap_recorded();
  }

  void check_recording() {
    const std::vector<Cost> compared = has_baseline_ ? compared_costs(invocation_) : std::vector<Cost>{};
    std::vector<Cost> costs = compared;
    for (const auto& [cost, limit] : limits_) {
      if (std::ranges::count(costs, cost) == 0) costs.push_back(cost);
    }
    Measurement now(invocation_, "RECORDING", costs);
    std::optional<Measurement> baseline;
    if (has_baseline_) baseline.emplace(invocation_, "--baseline", costs);

    const Ending& ending = now.analysis().ending();
    write_ending_of("recording", now.analysis(), invocation_);
    if (baseline) write_ending_of("baseline", baseline->analysis(), invocation_);
    check_exit("recording", ending, excuses_.fault_of(ending, baseline ? &baseline->analysis().ending() : nullptr));
    const bool has_heap = require_every_event("recording", now.analysis());
    for (const auto& [cost, limit] : limits_) {
      if (has_heap) check_limit(card_, now, cost, limit);
    }
    if (rss_limit_) check_rss_limit(card_, now, *rss_limit_);
    if (baseline) {
      const Ending& earlier = baseline->analysis().ending();
      check_exit("baseline", earlier, excuses_.fault_of_baseline(earlier));
      if (require_every_event("baseline", baseline->analysis()) && has_heap) {
        for (const Cost cost : compared) check_growth(card_, *baseline, now, cost, tolerance_);
      }
      if (compares_rss(invocation_)) check_rss_growth(card_, *baseline, now, tolerance_);
    }
    if (card_.checks() == 0) card_.reject("recording", "has nothing that could be checked");
    now.tree.leaks().write(out_, invocation_.format());
  }

  void check_budget(const Budget& budget) {
    Analysis analysis = invocation_.analysis();
    RootCounter counter;
    const Ledger ledger = analysis.replay_command({&counter});
    require_every_block(ledger, "a budget");
    if (!measures()) {
      write_ending_of("recording", analysis, invocation_);
      write_gaps_of("recording", analysis, invocation_);
      check_exit("recording", analysis.ending(), excuses_.fault_of(analysis.ending(), nullptr));
    }
    const size_t earlier_checks = card_.checks();
    const size_t earlier_failures = card_.failures();
    if (analysis.heap_recorded()) {
      require(
          "recording", analysis, [](const Reason&) { return true; },
          "is incomplete, and a budget needs a complete one");
    } else {
      card_.reject("recording", "has no allocations to check");
    }
    counter.keep_allocations();
    const std::vector<RootSource> sources = counter.sources(ledger.stacks);
    for (const Budget::Check& check : budget.check(ledger, counter.totals(), sources))
      write_budget_check(ledger, check);
    if (!text_) {
      Row(out_, Format::jsonl, "causal_budget")
          .text("name", budget.name)
          .text("report", invocation_.value("RECORDING"))
          .number("checks", card_.checks() - earlier_checks)
          .number("failures", card_.failures() - earlier_failures)
          .word("status", status_word(card_.failures() == earlier_failures));
    } else if (analysis.images().size() > 1 && ledger.process) {
      out_.print("The budget is for the last image of pid {} alone; --pid picks another process.\n",
                 ledger.process->pid);
    }
  }

  void write_budget_check(const Ledger& ledger, const Budget::Check& check) {
    card_.judge(check.passes(), fmt::format("{}: {} is {}; the budget is {}{}", check.scope, check.metric, check.actual,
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
    if (now.failure) card_.reject("result", "is incomplete: " + *now.failure);
    if (baseline.failure) card_.reject("baseline", "is incomplete: " + *baseline.failure);
    for (const StartupChange& change : changes_between(baseline, now)) {
      if (!change.gated || !change.before) continue;
      const double tolerated = *change.before * (1 + tolerance_ / 100);
      const double max = std::max(tolerated, *change.before + change.noise);
      const bool passes = change.after && *change.after <= max;
      const std::string growth = change.after ? growth_cell(*change.before, *change.after) : "gone";
      card_.judge(passes,
                  against_baseline(change.name, change.text(change.after), change.text(change.before),
                                   growth + (passes && *change.after > tolerated ? ", within noise" : ""), tolerance_));
      if (text_) continue;
      Row row(out_, Format::jsonl, "check_startup");
      change.add_fields(row);
      row.real("max", max).word("status", status_word(passes));
    }
  }

  const Invocation& invocation_;
  Scorecard card_;
  Output& out_;
  bool text_;
  bool has_baseline_;
  double tolerance_;
  std::map<Cost, uint64_t> limits_;
  std::optional<uint64_t> rss_limit_;
  Excuses excuses_;
  std::optional<Budget> budget_;
};

}  // namespace

Command check_command() {
  return {"check",
          "A gate for CI: exits 1 if a limit is passed, the command failed or events were lost",
          with_site_flags({
              {"RECORDING", "PATH", "A recording or, with --baseline, a startup.json"},
              {"--max-peak", "SIZE", "The most heap that all processes together may have at once"},
              {"--max-rss", "SIZE", "The most RSS that they may have at once, with shared pages counted once"},
              {"--max-leaked", "SIZE", "The most that they may leak"},
              {"--max-calls", "N", "The most allocations that they may make"},
              {"--max-bytes", "SIZE", "The most that they may allocate in all"},
              {"--budget", "FILE", "A JSON file of limits on the totals and the sources of roots"},
              {"--baseline", "PATH", "An earlier recording or startup.json, which this one must not outgrow"},
              {"--tolerance", "PERCENT", "How far a figure may exceed the baseline's (default 5%)"},
              compared_costs_flag(),
              {.name = "--allow-exit",
               .value = "CODE",
               .help = "Accept this status of the command: a number, a signal such as SIGTERM, or timeout",
               .repeatable = true},
              {.name = "--allow",
               .value = "REASON",
               .help = "Accept a recording that is incomplete for this reason, as the failure names it",
               .repeatable = true},
          }),
          {"tinyprof-analyze check RECORDING --max-peak 64MiB --max-leaked 0",
           "tinyprof-analyze check RECORDING --baseline main --tolerance 5%",
           "tinyprof-analyze check RECORDING --budget budget.json"},
          [](const Invocation& invocation) { return Gate(invocation).run(); }};
}

}  // namespace tinyprof::analyzer
