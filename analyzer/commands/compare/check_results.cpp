#include "analyzer/commands/compare/check_results.h"

#include "analyzer/render/table.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {

constexpr size_t max_blamed_sites = 5;

void CheckResults::judge(bool passes, const std::string& line) {
  ++checks_;
  failures_ += passes ? 0 : 1;
  if (!is_text()) return;
  out_.print("{}  {}\n", passes ? out_.styled(Style::good, "pass") : out_.styled(Style::warning, "FAIL"),
             terminal_safe(line));
}

void CheckResults::reject(std::string_view side, const std::string& why) {
  judge(false, fmt::format("the {} {}", side, why));
  if (is_text()) return;
  Row(out_, "check_integrity").word("recording", side).text("cause", why).word("status", "fail");
}

void CheckResults::skip(std::string_view cost, std::string_view side, const std::string& why) {
  remark(terminal_safe(fmt::format("{} is not checked, as the {} {}", cost, side, why)));
  if (!is_text()) Row(out_, "check_skipped").word("cost", cost).word("recording", side).text("cause", why);
}

void CheckResults::remark(const std::string& line) {
  if (is_text()) out_.print("      {}\n", line);
}

void CheckResults::blame(Cost cost, const Ranking& lines) {
  StyledTable table("<><<");
  for (const Site& site : lines.top(max_blamed_sites)) {
    if (is_text()) {
      table.add({"  ", format_cost(cost, site.value), function_cell(site.place), location_text(site.place)});
    } else {
      add_place(Row(out_, "check_site").word("cost", info(cost).name).number("value", site.value), site.place);
    }
  }
  table.write(out_);
}

void CheckResults::blame(Cost cost, std::vector<Change> changes) {
  std::erase_if(changes, [&](const Change& change) { return !change.grew(cost); });
  // Beside the cause, a few bytes here and there are noise.
  const uint64_t least = changes.empty() ? 0 : changes.front().distance(cost) / 1000;
  std::erase_if(changes, [&](const Change& change) { return change.distance(cost) < least; });
  StyledTable table("<><<");
  for (const Change& change : std::span(changes).first(std::min(max_blamed_sites, changes.size()))) {
    if (is_text()) {
      table.add({"  ", change.text(cost), function_cell(change.place), location_text(change.place)});
      continue;
    }
    Row row(out_, "check_site");
    row.word("cost", info(cost).name)
        .integer("value", number_of(cost, change.after[cost]))
        .integer("baseline", number_of(cost, change.before[cost]));
    add_place(row, change.place);
  }
  table.write(out_);
}

int CheckResults::finish() const {
  const bool passes = failures_ == 0;
  if (is_text()) {
    const std::string checks = count_of(checks_, "check");
    out_.print("{}\n", passes ? out_.styled(Style::good, "passed: " + checks)
                              : out_.styled(Style::warning, fmt::format("failed: {} of {}", failures_, checks)));
  } else {
    Row(out_, "check").number("checks", checks_).number("failures", failures_).word("status", status_word(passes));
  }
  return passes ? 0 : 1;
}

}  // namespace tinyprof::analyzer
