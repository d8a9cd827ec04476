// `check`: a gate for CI, by limits, a budget file or a baseline.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analyzer/commands/compare/budget.h"
#include "analyzer/commands/compare/check_results.h"
#include "analyzer/commands/compare/commands.h"
#include "analyzer/commands/compare/startup_results.h"
#include "analyzer/costs/sampling.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/table.h"

namespace tinyprof::analyzer {
namespace {

class Checker {
 public:
  Checker(const CheckOptions& options, Output& out) : options_(options), out_(out), results_(out) {}

  int run() {
    if (options_.measures()) check_figures();
    if (options_.budget) check_budget(*options_.budget);
    return results_.finish();
  }

 private:
  void check_exit(std::string_view side, const Ending& ending, const std::optional<std::string>& fault) {
    if (!fault) return;
    results_.judge(false, *fault);
    if (out_.is_text()) return;
    ending.add_fields(Row(out_, "check_exit").word("recording", side).text("cause", *fault).word("status", "fail"));
  }

  void require(std::string_view side, const Analysis& analysis, bool (*counts)(const Reason&), std::string_view fault) {
    const std::set<std::string> missing = options_.allowed.missing_for(analysis, counts);
    if (!missing.empty())
      results_.reject(side, fmt::format("{}; --allow {} accepts that", fault, fmt::join(missing, " --allow ")));
  }

  // False if its heap cannot be checked.
  bool require_every_event(std::string_view side, const Analysis& analysis) {
    analysis.write_gaps(out_, side);
    const bool asks_of_heap = !options_.limits.empty() || (options_.baseline && !options_.compared.by_default);
    if (!analysis.heap_recorded() && asks_of_heap) {
      results_.reject(side, "has no allocations to check");
      return false;
    }
    const auto lowers_any = [](const Reason& reason) { return reason.figures_partial; };
    const auto lowers_rss = [](const Reason& reason) { return reason.figures_partial && !reason.hides_only_heap(); };
    require(side, analysis, asks_of_heap || options_.baseline ? +lowers_any : +lowers_rss,
            "lacks events, so its figures may be too low");
    return analysis.heap_recorded();
  }

  // False unless the command itself was scanned, which is a failure if the user has named the cost. Without this, a
  // server that was killed would pass on the scans of its helpers.
  bool require_scan(std::string_view side, const Measurement& measured, Cost cost, bool is_named) {
    const ScanCoverage& scans = measured.tree.scans();
    if (scans.has_command()) {
      if (sides_with_scans_.insert(side).second && out_.is_text()) {
        for (const std::string& notice : scans.notices()) results_.remark(fmt::format("{}: {}", side, notice));
      }
      return true;
    }
    const std::string why = fmt::format("has no scan of the command: {}", scans.why_not());
    if (is_named) {
      results_.reject(side, fmt::format("{}. So {} is unknown", why, info(cost).name));
    } else {
      results_.skip(info(cost).name, side, why);
    }
    return false;
  }

  void check_figures() {
    Measurement now(options_.recording, options_.costs(), options_.baseline.has_value());
    std::optional<Measurement> baseline;
    if (options_.baseline) baseline.emplace(*options_.baseline, options_.costs(), true);

    const Ending& ending = now.analysis().ending();
    now.analysis().write_ending(out_, "recording");
    if (baseline) baseline->analysis().write_ending(out_, "baseline");
    check_exit("recording", ending,
               options_.allowed.fault_of(ending, baseline ? &baseline->analysis().ending() : nullptr));
    const bool has_heap = require_every_event("recording", now.analysis());
    for (const auto& [cost, limit] : options_.limits) {
      if (has_heap && (!needs_scan(cost) || require_scan("recording", now, cost, true)))
        check_limit(results_, now, cost, limit);
    }
    if (options_.rss_limit) check_rss_limit(results_, now, *options_.rss_limit);
    if (baseline) {
      const Ending& earlier = baseline->analysis().ending();
      check_exit("baseline", earlier, options_.allowed.fault_of_baseline(earlier));
      if (require_every_event("baseline", baseline->analysis()) && has_heap) {
        for (const Cost cost : options_.compared.costs) {
          const bool is_named = !options_.compared.by_default;
          if (needs_scan(cost) &&
              !(require_scan("recording", now, cost, is_named) && require_scan("baseline", *baseline, cost, is_named)))
            continue;
          check_growth(results_, *baseline, now, cost, options_.tolerance);
        }
      }
      if (options_.compared.by_default && !now.analysis().window().excludes_rss()) {
        check_rss_growth(results_, *baseline, now, options_.tolerance);
      } else if (options_.compared.by_default) {
        results_.skip("rss", "recording",
                      fmt::format("has RSS only for whole processes, and {}",
                                  now.analysis().window().pool ? "--pool picks a pool" : "--thread picks threads"));
      }
    }
    if (results_.checks() == 0) results_.reject("recording", "has nothing that could be checked");
    now.tree.leaks().write(out_);
    if (out_.is_text()) return;
    if (sides_with_scans_.contains("recording")) now.tree.scans().write(out_, "recording");
    if (baseline && sides_with_scans_.contains("baseline")) baseline->tree.scans().write(out_, "baseline");
  }

  void check_budget(const Budget& budget) {
    Analysis analysis(options_.recording.recording);
    RootCounter counter;
    const ReplayResult ledger = analysis.replay_command({&counter});
    require_every_block(ledger, "a budget");
    if (!options_.measures()) {
      analysis.write_ending(out_, "recording");
      analysis.write_gaps(out_, "recording");
      check_exit("recording", analysis.ending(), options_.allowed.fault_of(analysis.ending(), nullptr));
    }
    const size_t earlier_checks = results_.checks();
    const size_t earlier_failures = results_.failures();
    if (analysis.heap_recorded()) {
      require(
          "recording", analysis, [](const Reason&) { return true; },
          "is incomplete, and a budget needs a complete one");
    } else {
      results_.reject("recording", "has no allocations to check");
    }
    counter.keep_allocations();
    const std::vector<RootSource> sources = counter.sources(ledger.stacks);
    for (const Budget::Check& check : budget.check(ledger, counter.totals(), sources))
      write_budget_check(ledger, check);
    if (!out_.is_text()) {
      Row(out_, "causal_budget")
          .text("name", budget.name)
          .text("report", analysis.recording().path.native())
          .number("checks", results_.checks() - earlier_checks)
          .number("failures", results_.failures() - earlier_failures)
          .word("status", status_word(results_.failures() == earlier_failures));
    } else if (analysis.images().size() > 1 && ledger.process) {
      out_.print("The budget is for the last image of pid {} alone; --pid picks another process.\n",
                 ledger.process->pid);
    }
  }

  void write_budget_check(const ReplayResult& ledger, const Budget::Check& check) {
    results_.judge(check.passes(),
                   fmt::format("{}: {} is {}; the budget is {}{}", check.scope, check.metric, check.actual,
                               check.min ? fmt::format("{} to ", *check.min) : "", check.max));
    if (!out_.is_text()) {
      Row row(out_, "causal_budget_check");
      row.text("scope", check.scope).word("metric", check.metric).number("actual", check.actual);
      if (check.min) row.number("min", *check.min);
      row.number("max", check.max).word("status", status_word(check.passes()));
    }
    StyledTable table("<><<<");
    for (const auto& [source, value] : check.culprits) {
      const Place site = place_at(ledger, {source->key.site});
      const Place caller = place_at(ledger, {source->key.caller});
      if (out_.is_text()) {
        table.add(
            {"  ", fmt::format("{}", value), function_cell(site), location_text(site), "<- " + function_cell(caller)});
      } else {
        add_place(Row(out_, "check_site").word("cost", check.metric).number("value", value), site);
      }
    }
    table.write(out_);
  }

  const CheckOptions& options_;
  Output& out_;
  CheckResults results_;
  std::set<std::string_view> sides_with_scans_;  // Those whose scans a check has asked for.
};

}  // namespace

std::vector<Cost> CheckOptions::costs() const {
  std::vector<Cost> all = compared.costs;
  for (const auto& [cost, limit] : limits) {
    if (std::ranges::count(all, cost) == 0) all.push_back(cost);
  }
  return all;
}

int check_recording(const CheckOptions& options, Output& out) { return Checker(options, out).run(); }

int check_startup(const StartupResult& baseline, const StartupResult& now, double tolerance, Output& out) {
  CheckResults results(out);
  if (now.failure) results.reject("result", "is incomplete: " + *now.failure);
  if (baseline.failure) results.reject("baseline", "is incomplete: " + *baseline.failure);
  for (const StartupChange& change : changes_between(baseline, now)) {
    if (!change.gated || !change.before) continue;
    const double tolerated = *change.before * (1 + tolerance / 100);
    const double max = std::max(tolerated, *change.before + change.noise);
    const bool passes = change.after && *change.after <= max;
    const std::string growth = change.after ? growth_cell(*change.before, *change.after) : "gone";
    results.judge(passes,
                  against_baseline(change.name, change.text(change.after), change.text(change.before),
                                   growth + (passes && *change.after > tolerated ? ", within noise" : ""), tolerance));
    if (out.is_text()) continue;
    Row row(out, "check_startup");
    change.add_fields(row);
    row.real("max", max).word("status", status_word(passes));
  }
  return results.finish();
}

}  // namespace tinyprof::analyzer
