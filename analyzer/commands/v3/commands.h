// The reports that the v3 format defines, on the command's own ledger. Each throws Error. See docs/reports.md.
#pragma once

#include "analyzer/figures/query.h"
#include "analyzer/replay/result.h"
#include "analyzer/roots/root_counter.h"

namespace tinyprof::analyzer {

struct V3Options : Query {
  uint64_t max_rows = 0;    // Of sources, and of stacks.
  uint64_t max_frames = 0;  // Of each stack.
  bool draws_tree = false;
};

enum class Selection : uint8_t { allocations, all };
constexpr auto names_of(Selection) { return name_list("allocations", "all"); }

enum class RootsDetail : uint8_t { summary, sources, full };
constexpr auto names_of(RootsDetail) { return name_list("summary", "sources", "full"); }

struct RootsOptions : V3Options {
  Selection selection = Selection::allocations;
  RootsDetail detail = RootsDetail::full;
  std::optional<RootMetric> sort;  // None: by high water or, in a tree, by the bytes that are drawn.
};
void write_roots(const RootsOptions& options, Output& out);
// As a tree: for each line of the program, what it asked for and what that cost.
void draw_roots(const RootsOptions& options, Output& out);

// The first three are ledger::Layer's.
enum class LayerChoice : uint8_t { backing, logical, physical, all };
constexpr auto names_of(LayerChoice) { return name_list("backing", "logical", "physical", "all"); }

void write_operations(V3Options options, Selection selection, LayerChoice layer, Output& out);
void write_operation(const V3Options& options, uint64_t id, Output& out);

// The report of each missing parent, which goes with the refusal of a ledger.
void write_dangling_parents(const DanglingParents::Evidence& evidence, uint64_t max_rows, Output& out);

}  // namespace tinyprof::analyzer
