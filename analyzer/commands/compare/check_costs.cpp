#include <cmath>

#include "analyzer/commands/compare/check_results.h"
#include "analyzer/render/cells.h"
#include "shared/base/units.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::analyzer {
namespace {

// One figure that is checked.
struct Figure {
  std::string_view key;   // In JSONL.
  std::string_view name;  // In text.
  Cost unit;              // A cost that is formatted as it is.

  static Figure of(Cost cost) { return {info(cost).name, info(cost).name, cost}; }
};
constexpr Figure rss_figure{"rss", "peak RSS", Cost::resident};
constexpr Figure largest_peak_figure{"largest_peak", "the largest image's peak", Cost::peak};

// What a figure may grow to besides the tolerance, and why.
struct Allowance {
  uint64_t rescheduled = 0;  // The baseline's figure under other scheduling, if that is higher.
  uint64_t noise = 0;
  bool sampled = false;
};

// Formats two figures, in exact bytes if their rounded forms would be equal.
std::pair<std::string, std::string> format_distinctly(Cost cost, uint64_t a, uint64_t b) {
  if (a == b || format_cost(cost, a) != format_cost(cost, b)) return {format_cost(cost, a), format_cost(cost, b)};
  const auto exactly = [cost](uint64_t value) {
    return fmt::format("{}{} B", number_of(cost, value) < 0 ? "-" : "",
                       format_count(magnitude(number_of(cost, value))));
  };
  return {exactly(a), exactly(b)};
}

uint64_t tolerated(uint64_t figure, double tolerance, uint64_t noise = 0) {
  const long double allowed = figure + figure * static_cast<long double>(tolerance) / 100 + noise;
  return allowed >= static_cast<long double>(UINT64_MAX) ? UINT64_MAX : static_cast<uint64_t>(allowed);
}

// For a value of any cost. One below 0 may rise by the same share of its size.
uint64_t tolerated(Cost cost, uint64_t figure, double tolerance, uint64_t noise = 0) {
  if (!is_signed(cost)) return tolerated(figure, tolerance, noise);
  const uint64_t size = magnitude(number_of(cost, figure));
  return static_cast<uint64_t>(
      std::min<__int128>(number_of(cost, figure) + (tolerated(size, tolerance, noise) - size), INT64_MAX));
}

// An estimate passes only if its whole margin is within the limit.
bool judge_limit(CheckResults& results, const Figure& figure, uint64_t actual, uint64_t margin, uint64_t limit) {
  const bool passes = actual <= limit && margin <= limit - actual;
  const auto [actual_text, limit_text] = format_distinctly(figure.unit, actual, limit);
  const std::string doubt = margin == 0 || actual > limit ? ""
                                                          : fmt::format(" by the samples, and may be {}",
                                                                        format_cost(figure.unit, actual + margin));
  results.judge(passes, fmt::format("{} is {}{}; the limit is {}{}", figure.name, actual_text, doubt, limit_text,
                                    passes || doubt.empty() ? "" : ". To see so little, record without --sample"));
  if (!results.is_text()) {
    Row row(results.out(), "check_limit");
    row.word("cost", figure.key).number("actual", actual).number("max", limit);
    if (margin != 0) row.number("margin", margin);
    row.word("status", status_word(passes));
  }
  return passes;
}

bool judge_growth(CheckResults& results, const Figure& figure, uint64_t before, uint64_t actual, double tolerance,
                  Allowance allowance) {
  const auto number = [&](uint64_t value) { return number_of(figure.unit, value); };
  const uint64_t max = tolerated(figure.unit, std::max(before, allowance.rescheduled), tolerance, allowance.noise);
  const bool passes = number(actual) <= number(max);
  const auto [actual_text, before_text] = format_distinctly(figure.unit, actual, before);
  std::string growth = growth_text(figure.unit, before, actual);
  if (growth.empty() && actual != before) growth = format_change(figure.unit, number(actual) - number(before));
  std::string line = against_baseline(figure.name, actual_text, before_text, growth, tolerance);
  if (const __int128 plain = number(tolerated(figure.unit, before, tolerance));
      number(max) > plain && (allowance.sampled || number(actual) > plain)) {
    const char* why = allowance.sampled                                  ? "sampling error"
                      : allowance.rescheduled > before + allowance.noise ? "scheduling"
                                                                         : "noise";
    line += fmt::format("; with the allowance for {}, up to {} passes", why, format_cost(figure.unit, max));
  }
  results.judge(passes, line);
  if (!results.is_text()) {
    Row(results.out(), "check_baseline")
        .word("cost", figure.key)
        .integer("baseline", number(before))
        .integer("actual", number(actual))
        .integer("max", number(max))
        .word("status", status_word(passes));
  }
  return passes;
}

Allowance sampling_allowance(const Measurement& baseline, uint64_t before, const Measurement& now, uint64_t actual,
                             Cost cost) {
  const auto noise = static_cast<uint64_t>(std::hypot(baseline.margin(cost, before), now.margin(cost, actual)));
  return {.noise = noise, .sampled = noise != 0};
}

void check_peak_growth(CheckResults& results, const Measurement& baseline, const Measurement& now, double tolerance) {
  const bool is_tree = baseline.is_tree() || now.is_tree();
  uint64_t before = baseline.figures().largest_peak;
  uint64_t actual = now.figures().largest_peak;
  Allowance allowance = sampling_allowance(baseline, before, now, actual, Cost::peak);
  // Different scheduling of the threads excuses a higher peak only if the sum of their own peaks has not grown.
  const bool same_work =
      now.possible.largest_peak <= tolerated(baseline.possible.largest_peak, tolerance, allowance.noise);
  if (same_work) allowance.rescheduled = baseline.possible.largest_peak;
  if (!judge_growth(results, is_tree ? largest_peak_figure : Figure::of(Cost::peak), before, actual, tolerance,
                    allowance)) {
    results.blame(Cost::peak, changes_of_largest_peak(baseline, now));
  }
  if (!is_tree) return;

  before = baseline.totals()[Cost::peak];
  actual = now.totals()[Cost::peak];
  allowance = sampling_allowance(baseline, before, now, actual, Cost::peak);
  allowance.rescheduled = baseline.possible.peak;
  if (!judge_growth(results, Figure::of(Cost::peak), before, actual, tolerance, allowance)) {
    results.blame(Cost::peak, changes_between(baseline, now, std::array{Cost::peak}));
  }
}

// What scheduling and noise could add to the peak of RSS, they could add to any part of it.
Allowance resident_allowance(const Measurement& baseline, const Measurement& now, uint64_t before) {
  const uint64_t rss = baseline.figures().rss_bytes();
  return {before + baseline.possible.rss - rss, rss_noise(baseline, now)};
}

void reject_for_lack_of_rss(CheckResults& results, std::string_view side) {
  results.reject(side, "has no sample of RSS; to compare only the heap, name its costs with --by");
}

}  // namespace

void check_limit(CheckResults& results, const Measurement& now, Cost cost, uint64_t limit) {
  const uint64_t actual = now.totals()[cost];
  if (!judge_limit(results, Figure::of(cost), actual, now.margin(cost, actual), limit))
    results.blame(cost, now.lines.at(cost));
}

void check_rss_limit(CheckResults& results, Measurement& now, uint64_t limit) {
  const std::optional<ledger::PeakRss>& rss = now.figures().rss;
  if (!rss) return results.reject("recording", "has no sample of RSS");
  if (!judge_limit(results, rss_figure, rss->bytes, 0, limit) && now.tree.add_cost(Cost::resident)) {
    results.blame(Cost::resident, now.lines.at(Cost::resident));
  }
}

void check_growth(CheckResults& results, const Measurement& baseline, const Measurement& now, Cost cost,
                  double tolerance) {
  if (cost == Cost::peak) return check_peak_growth(results, baseline, now, tolerance);
  const uint64_t before = baseline.totals()[cost];
  const uint64_t actual = now.totals()[cost];
  Allowance allowance = sampling_allowance(baseline, before, now, actual, cost);
  if (needs_snapshot(cost)) {
    const Allowance resident = resident_allowance(baseline, now, before);
    allowance.rescheduled = resident.rescheduled;
    allowance.noise += resident.noise;
  }
  if (!judge_growth(results, Figure::of(cost), before, actual, tolerance, allowance)) {
    results.blame(cost, changes_between(baseline, now, {&cost, 1}));
  }
}

void check_rss_growth(CheckResults& results, Measurement& baseline, Measurement& now, double tolerance) {
  const std::optional<ledger::PeakRss>& before = baseline.figures().rss;
  const std::optional<ledger::PeakRss>& actual = now.figures().rss;
  if (!before && !actual) {  // As in the ledgers of other writers.
    return results.remark("peak RSS is not checked, as neither recording has a sample of it");
  }
  if (!before || !actual) return reject_for_lack_of_rss(results, before ? "recording" : "baseline");
  if (judge_growth(results, rss_figure, before->bytes, actual->bytes, tolerance,
                   resident_allowance(baseline, now, before->bytes)))
    return;
  if (!baseline.tree.add_cost(Cost::resident) || !now.tree.add_cost(Cost::resident)) return;
  results.blame(Cost::resident, changes_between(baseline, now, std::array{Cost::resident}));
  const uint64_t of_lines = excess(now.totals()[Cost::resident], baseline.totals()[Cost::resident]);
  if (of_lines < (actual->bytes - before->bytes) / 2) {
    results.remark("Most of the growth is in no line's blocks or mappings; the overview says what it is");
  }
}

std::string against_baseline(std::string_view name, const std::string& actual, const std::string& before,
                             const std::string& growth, double tolerance) {
  if (growth.empty()) return fmt::format("{} is {}, as in the baseline", name, actual);
  return fmt::format("{} is {}, and was {} ({}; the tolerance is {:g}%)", name, actual, before, growth, tolerance);
}

}  // namespace tinyprof::analyzer
