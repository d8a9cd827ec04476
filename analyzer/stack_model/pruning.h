// Shortens the least costly stacks of a StackTable, so that they merge and the table fits a limit.
//
// The frames below a site go first. After that, a stack keeps its outer frames, as far as they are costly, and its site
// with the nearest callers. One frame stands for those in between. So the sums of a site stay exact.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analyzer/stack_model/stack_table.h"

namespace tinyprof::analyzer {

class Pruning {
 public:
  // So many sites of each cost are kept whatever the limit. The costliest stack of each is the last to be shortened.
  static constexpr size_t sure_sites = 20;

  // What is left of a row. Rows of one form stay alike at every lower limit.
  struct Form {
    uint32_t outer = 0;  // The innermost node that is kept.
    uint32_t site = 0;   // The site's node, if that is `outer` or above it.
    uint32_t inner = 0;  // Otherwise the site and its callers, for inner_frames(). 0 if the site is too small as well.
    uint32_t group = 0;
    bool is_whole = false;

    bool operator==(const Form&) const = default;
    template <class Hash>
    friend Hash AbslHashValue(Hash hash, const Form& form) {  // NOLINT(readability-identifier-naming)
      return Hash::combine(std::move(hash), form.outer, form.site, form.inner, form.group, form.is_whole);
    }
  };

  Pruning(const StackTable& table, std::span<const Cost> costs);

  [[nodiscard]] const StackTable& table() const { return table_; }
  // `limit` is how many of the table's nodes are kept.
  [[nodiscard]] Form form_of(uint32_t row, size_t limit) const;
  // The outermost first, and the site last.
  [[nodiscard]] std::vector<uint32_t> inner_frames(const Form& form) const { return inverted_.labels(form.inner); }

 private:
  void favour_largest_sites(Cost cost, std::span<const uint32_t> site_of_row, std::vector<double>& weights);

  const StackTable& table_;
  std::vector<uint32_t> ranks_;  // By node, from 0 for the root. A caller comes before its callees.

  LabelTree inverted_;                     // The children of its root are the sites, and theirs are their callers.
  std::vector<uint32_t> inverted_leaves_;  // By row.
  std::vector<uint32_t> inverted_ranks_;
  std::vector<bool> is_sure_site_;  // By node of `inverted_`.
};

}  // namespace tinyprof::analyzer
