#include "analyzer/ranking/scorecard.h"

#include "analyzer/ranking/table.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_blamed_sites = 5;

}  // namespace

void Scorecard::judge(bool passes, const std::string& line) {
  ++checks_;
  failures_ += passes ? 0 : 1;
  if (!text_) return;
  out_.print("{}  {}\n", passes ? out_.styled(Style::good, "pass") : out_.styled(Style::warning, "FAIL"),
             terminal_safe(line));
}

void Scorecard::reject(std::string_view side, const std::string& why) {
  judge(false, fmt::format("the {} {}", side, why));
  if (text_) return;
  Row(out_, Format::jsonl, "check_integrity").word("recording", side).text("cause", why).word("status", "fail");
}

void Scorecard::blame(Cost cost, const Ranking& lines) {
  Table table("<><<");
  for (const Site& site : lines.top(max_blamed_sites)) {
    if (text_) {
      table.add({"  ", format_cost(cost, site.value), function_cell(site.place), location_text(site.place)});
    } else {
      add_place(Row(out_, Format::jsonl, "check_site").word("cost", info(cost).name).number("value", site.value),
                site.place);
    }
  }
  table.write(out_);
}

void Scorecard::blame(Cost cost, std::vector<Change> changes) {
  std::erase_if(changes, [&](const Change& change) { return !change.grew(cost); });
  // Beside the cause, a few bytes here and there are noise.
  const uint64_t least = changes.empty() ? 0 : changes.front().distance(cost) / 1000;
  std::erase_if(changes, [&](const Change& change) { return change.distance(cost) < least; });
  Table table("<><<");
  for (const Change& change : std::span(changes).first(std::min(max_blamed_sites, changes.size()))) {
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

int Scorecard::finish() const {
  const bool passes = failures_ == 0;
  if (text_) {
    const std::string checks = count_of(checks_, "check");
    out_.print("{}\n", passes ? out_.styled(Style::good, "passed: " + checks)
                              : out_.styled(Style::warning, fmt::format("failed: {} of {}", failures_, checks)));
  } else {
    Row(out_, Format::jsonl, "check")
        .number("checks", checks_)
        .number("failures", failures_)
        .word("status", status_word(passes));
  }
  return passes ? 0 : 1;
}

}  // namespace tinyprof::analyzer
