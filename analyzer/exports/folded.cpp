// `export --to folded`: `outer;...;inner VALUE` lines, for flame graph tools.
#include <algorithm>

#include "analyzer/attribution/label_tree.h"
#include "analyzer/exports/exports.h"
#include "analyzer/exports/numbering.h"
#include "analyzer/figures/recording_sum.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

// The stacks of all processes, merged by name. Lines repeat their outer frames, so they are made only as they go out.
class FoldedStacks {
 public:
  explicit FoldedStacks(Cost cost) : cost_(cost) {}

  void add(const ImageProfile& image) {
    tree_.use_stacks(image.ledger.stacks, [&](uint64_t address) { return names_at(image.ledger, address); });
    for (const Charge& charge : charges(image.profile, cost_)) {
      const uint32_t node = tree_.add(charge.stack);
      values_.resize(tree_.nodes().size());
      checked_add(cost_, values_[node], charge.value);
    }
  }

  void write(Output& out) const {
    const auto name = [&](uint32_t node) -> const std::string& { return names_.texts()[tree_.nodes()[node].label]; };
    std::string line;
    std::vector<std::pair<uint32_t, size_t>> due{{0, 0}};  // A node, and the length of the line above it.
    while (!due.empty()) {
      const auto [node, length] = due.back();
      due.pop_back();
      line.resize(length);
      if (node != 0) line.append(length == 0 ? "" : ";").append(name(node));
      if (values_[node] != 0) out.print("{} {}\n", line, number_of(cost_, values_[node]));
      std::vector<uint32_t> children = tree_.children(node);
      std::ranges::sort(children, std::greater<>(), name);
      for (const uint32_t child : children) due.emplace_back(child, line.size());
    }
  }

 private:
  std::vector<uint32_t> names_at(const ReplayResult& ledger, uint64_t address) {
    std::vector<uint32_t> labels;
    for (const ledger::SourceFrame& frame : ledger.names.frames(address)) {
      std::string name = terminal_safe(frame.function);
      std::ranges::replace(name, ';', ':');  // The format has no escapes.
      labels.push_back(names_.index(name));
    }
    return labels;
  }

  Cost cost_;
  LabelTree tree_;
  Strings names_;
  std::vector<uint64_t> values_{0};  // By node.
};

}  // namespace

void export_folded(const CostQuery& query, const std::filesystem::path& file) {
  FoldedStacks stacks(query.cost);
  const auto charge = [&](const ImageProfile& image, auto) { stacks.add(image); };
  RecordingSum sum(query, {.costs = {query.cost}, .at = query.at, .charger = charge});
  Output out(file);
  for (TreeProfiler& tree : sum.trees()) tree.finish();
  sum.require_heap();
  sum.require_scans(query.cost);
  sum.warn(query.cost);
  stacks.write(out);
  out.finish();
}

}  // namespace tinyprof::analyzer
