// Merges the dominator trees of scans, which are by stack and class, into one tree by site.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analyzer/attribution/label_tree.h"
#include "analyzer/attribution/place.h"
#include "analyzer/attribution/typed_blocks.h"

namespace tinyprof::analyzer {

struct Retainer {
  size_t depth = 0;
  std::optional<ledger::RootKind> root;  // At depth 0.
  Place place;                           // A root's name is its `function`.
  TypedBlocks own;                       // None for a root.
  Amount retained;                       // Its own blocks, and all below it.

  // Safe for a terminal.
  [[nodiscard]] std::string root_text() const;
};

class RetainerTree {
 public:
  // Throws the Error Overflow.
  void add(const ReplayResult& ledger, const ledger::ScanNames& names, SiteFinder& finder);

  struct Selection {
    std::vector<Retainer> rows;  // Parents first, and the largest first among the children of one.
    Amount total;
    size_t rows_left_out = 0;
    uint64_t bytes_left_out = 0;  // Of those rows' own blocks.
  };
  // The rows that retain most. Any row's parent retains at least as much, so it is among them.
  [[nodiscard]] Selection largest(size_t max_rows) const;

 private:
  uint32_t root_node(const ledger::ScanNames::Root& root);
  uint32_t site_node(uint32_t parent, uint32_t place);

  LabelTree tree_;  // Its labels are places. The children of its node 0 are the roots.
  Places places_;
  std::vector<TypedBlocks> own_{1};                  // By node.
  std::map<uint32_t, ledger::RootKind> root_kinds_;  // By node.
};

}  // namespace tinyprof::analyzer
