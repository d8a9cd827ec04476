#include "runner/python/python_stacks.h"

#include <algorithm>
#include <cstring>

#include "shared/attribution/installed_code.h"

namespace tinyprof::runner {

using protocol::max_stack_depth;

void PythonStacks::announce(const Record& record) {
  const auto message = record.fixed<protocol::PythonMessage>();
  code_objects_.set_version(message.version);
  const std::string_view payload = record.payload(message.payload_bytes);
  evaluator_.resize(payload.size() / sizeof(Span));
  if (evaluator_.empty()) return;
  memcpy(static_cast<void*>(evaluator_.data()), payload.data(), evaluator_.size() * sizeof(Span));
  for (const CodeMap::Loaded& module : code_.loaded()) {
    if (!module.extent.contains(evaluator_.front().start)) continue;
    const auto shifted = [&](Span span) { return Span{span.start + module.shift, span.end + module.shift}; };
    if (is_python_file(module.path)) interpreter_ = shifted(module.extent);
    std::ranges::transform(evaluator_, evaluator_.begin(), shifted);
    break;
  }
}

void PythonStacks::follow(PythonPath& path, const Record& record) {
  path.nodes.resize(std::min<size_t>(path.nodes.size(), record.head.keep + 1));
  for (auto words = record.extra(); words.size() >= protocol::words_in_python_frame && !path.is_cut();
       words = words.subspan(protocol::words_in_python_frame)) {
    protocol::PythonFrame frame;
    memcpy(&frame, words.data(), sizeof frame);
    path.nodes.push_back(child(path.nodes.back(), code_objects_.address_of(frame), frame.is_entry != 0));
  }
}

uint32_t PythonStacks::child(uint32_t caller, uint64_t address, bool is_entry) {
  const auto next = static_cast<uint32_t>(nodes_.size());
  uint32_t& child = children_.value(nodes_[caller].children, caller, address << 1 | uint64_t{is_entry});
  if (child != 0) return child;
  child = next;
  nodes_.push_back({address, {}, caller, {}, is_entry});
  return next;
}

// One line of Python may lead to a great many native stacks, as in a parser. Each of those then has few callers.
uint32_t& PythonStacks::splice_of(uint32_t native, uint32_t python) {
  if (uint32_t* const spliced = splices_.near_value(nodes_[python].splices, native)) return *spliced;
  splices_by_native_.grow_to(size_t{native} + 1);
  return splices_.value(splices_by_native_[native], native, python);
}

bool PythonStacks::is_evaluator(uint64_t address) const {
  return std::ranges::any_of(evaluator_, [address](Span part) { return part.contains(address); });
}

// Goes outwards. Each native frame of the evaluator gives way to the Python frames that it runs. The interpreter's
// innermost frames tell what it allocated. Its others only lead from one call to the next, and are left out too.
uint32_t PythonStacks::splice_anew(uint32_t native, uint32_t python, bool python_is_cut) {
  addresses_.clear();
  const auto take_python_frames = [&] {
    for (bool is_entry = false; python != 0 && !is_entry; python = nodes_[python].caller) {
      if (nodes_[python].address != 0) addresses_.push_back(nodes_[python].address);
      is_entry = nodes_[python].is_entry;
    }
  };
  bool has_callee = false;  // In Python, or in an extension module.
  bool follows_evaluator = false;
  for (uint32_t node = native; node != 0 && !(python_is_cut && python == 0); node = stacks_.frame(node).caller) {
    const auto [address, caller] = stacks_.frame(node);
    if (python != 0 && is_evaluator(address)) {
      take_python_frames();
      has_callee = follows_evaluator = true;
      continue;
    }
    const bool calls_evaluator = std::exchange(follows_evaluator, false);
    if (interpreter_.contains(address)) {
      if (!has_callee) addresses_.push_back(address);
      continue;
    }
    // With `-X perf`, generated code stands before each call of the evaluator, and has the same name as the frame.
    if (calls_evaluator && code_.place_of(address).role == CodeMap::Role::no_module) continue;
    addresses_.push_back(address);
    has_callee = has_callee || code_.place_of(address).role == CodeMap::Role::library;
  }
  // A native stack that was cut short has fewer calls of the evaluator.
  while (python != 0) take_python_frames();

  uint8_t flags = stacks_.end_flags(native);
  if (python_is_cut || addresses_.size() > max_stack_depth) flags = protocol::truncated;
  addresses_.resize(std::min<size_t>(addresses_.size(), max_stack_depth));
  return add_to_tree(flags);
}

// A new stack mostly begins as the last one did, and finding that out is quicker than going down the tree.
uint32_t PythonStacks::add_to_tree(uint8_t flags) {
  if (std::exchange(last_flags_, flags) != flags) last_path_.clear();
  size_t depth = 0;
  while (depth < std::min(last_path_.size(), addresses_.size()) &&
         last_path_[depth].first == addresses_[addresses_.size() - 1 - depth])
    ++depth;
  last_path_.resize(depth);
  uint32_t node = depth == 0 ? 0 : last_path_.back().second;
  for (size_t left = addresses_.size() - depth; left-- > 0;) {
    node = stacks_.child(node, addresses_[left], flags);
    last_path_.emplace_back(addresses_[left], node);
  }
  return node;
}

}  // namespace tinyprof::runner
