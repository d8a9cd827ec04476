#include "analyzer/exports/html/process_tree.h"

#include <unordered_map>

namespace tinyprof::analyzer::html {

std::vector<TreePlace> in_tree_order(const std::vector<Receipt::Process>& processes) {
  std::unordered_map<uint32_t, size_t> index_of;
  std::vector<std::vector<size_t>> children(processes.size());
  std::vector<TreePlace> roots;
  for (size_t index = 0; index < processes.size(); ++index) {
    if (const auto parent = index_of.find(processes[index].parent_image); parent != index_of.end()) {
      children[parent->second].push_back(index);
    } else {
      roots.push_back({index, 0});
    }
    if (processes[index].image != 0) index_of[processes[index].image] = index;
  }

  std::vector<TreePlace> order;
  std::vector<TreePlace> waiting(roots.rbegin(), roots.rend());
  while (!waiting.empty()) {
    const auto [index, depth] = order.emplace_back(waiting.back());
    waiting.pop_back();
    for (auto child = children[index].rbegin(); child != children[index].rend(); ++child) {
      waiting.push_back({*child, processes[*child].pid == processes[index].pid ? depth : depth + 1});
    }
  }
  return order;
}

}  // namespace tinyprof::analyzer::html
