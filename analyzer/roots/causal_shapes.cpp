#include "analyzer/roots/causal_shapes.h"

#include "analyzer/costs/cost.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::analyzer {
namespace {

CausalCall& child_of(CausalCall& parent, std::string_view call, std::string_view layer) {
  for (CausalCall& child : parent.children) {
    if (child.call == call && child.layer == layer) return child;
  }
  return parent.children.emplace_back(
      CausalCall{.call = std::string(call), .layer = std::string(layer), .children = {}});
}

void merge_calls(CausalCall& into, const CausalCall& from) {
  into.count += from.count;
  checked_add(into.bytes, from.bytes);
  for (const CausalCall& child : from.children) merge_calls(child_of(into, child.call, child.layer), child);
}

}  // namespace

std::string_view call_name(const ledger::Event& event) {
  const bool named = event.call != Call::unknown && event.call != Call::annotated;
  return named ? name_of(event.call) : name_of(event.kind);
}

void CausalShape::merge(const CausalShape& other) {
  if (root.count == 0 || other.example_weight > example_weight) {
    example_weight = other.example_weight;
    example_operation = other.example_operation;
  }
  frees = other.frees;
  root.call = other.root.call;
  root.layer = other.root.layer;
  merge_calls(root, other.root);
  checked_add(page_bytes, other.page_bytes);
}

void CausalShapes::operation(const ledger::Event& event, StackIndex stack, bool in_window) {
  if (roots_ == Roots::notable && waiting_.empty() && event.parent_operation_id == 0) return;
  Descendants descendants;
  if (auto found = waiting_.extract(event.operation_id)) descendants = std::move(found.mapped());
  if (event.parent_operation_id == 0) {
    if (in_window && (roots_ != Roots::notable || !descendants.empty())) add_root(event, stack, descendants);
    return;
  }
  Descendants& siblings = waiting_[event.parent_operation_id];
  siblings.push_back({call_name(event), ledger::requested_bytes(event), event.layer, 1});
  for (Descendant& descendant : descendants) {
    if (++descendant.depth <= max_depth) siblings.push_back(descendant);
  }
}

void CausalShapes::add_root(const ledger::Event& event, StackIndex stack, const Descendants& descendants) {
  uint64_t page_bytes = 0;
  for (const Descendant& descendant : descendants) {
    if (descendant.layer == ledger::Layer::physical_page) checked_add(page_bytes, descendant.bytes);
  }
  using ledger::Kind;
  if (roots_ == Roots::notable && event.kind == Kind::free && page_bytes == 0) return;
  const bool asks = event.kind == Kind::alloc || event.kind == Kind::map || event.kind == Kind::remap;
  if (roots_ == Roots::allocations ? !asks : event.kind == Kind::lifecycle) return;

  CausalShape& shape = shapes_[{stack, call_name(event)}];
  const std::pair weight(page_bytes, ledger::requested_bytes(event));
  if (shape.root.count++ == 0) {
    shape.frees = event.kind == ledger::Kind::free;
    shape.root.call = call_name(event);
    shape.root.layer = name_of(event.layer);
  }
  if (shape.root.count == 1 || weight > shape.example_weight) {
    shape.example_weight = weight;
    shape.example_operation = event.operation_id;
  }
  checked_add(shape.root.bytes, weight.second);
  checked_add(shape.page_bytes, page_bytes);

  std::array<CausalCall*, max_depth + 1> path{&shape.root};
  for (const Descendant& descendant : descendants) {
    CausalCall& call = child_of(*path[descendant.depth - 1], descendant.call, name_of(descendant.layer));
    ++call.count;
    checked_add(call.bytes, descendant.bytes);
    path[descendant.depth] = &call;
  }
}

}  // namespace tinyprof::analyzer
