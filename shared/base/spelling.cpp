#include "shared/base/spelling.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace tinyprof {
namespace {

// Insertions, deletions, replacements and swaps of neighbours count one each.
size_t edits_between(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  std::vector<size_t> before_last = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      if (swapped) row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_name(std::string_view typed, std::span<const std::string> names) {
  constexpr size_t longest_compared = 200;
  typed = typed.substr(0, longest_compared);
  const auto nearest = std::ranges::min_element(names, {}, [&](const std::string& name) {
    // A name that starts with what was typed ranks just behind a name that is one edit away.
    const size_t edits = edits_between(typed, name);
    return name.starts_with(typed) ? std::min<size_t>(2 * edits, 3) : 2 * edits;
  });
  return nearest == names.end() ? std::string() : *nearest;
}

}  // namespace tinyprof
