// Turns the stack differences of an image's rings into the ledger's frame tree and stack ids.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runner/events/code_map.h"
#include "runner/events/edge_table.h"
#include "runner/rings/ring_reader.h"
#include "shared/ledger/model/sink.h"

namespace tinyprof::runner {

// The last stack of one ring: the node of each of its depths. The agent's own frames repeat the node before them.
struct StackPath {
  struct Known {
    uint32_t node;
    uint32_t stack_id;
  };

  std::vector<Known> known;  // The stacks that the ring names by number.
  uint32_t depth = 0;
  uint32_t nodes[protocol::max_stack_depth + 1] = {};

  [[nodiscard]] uint32_t leaf() const { return nodes[depth]; }
  // Of a page operation inside a heap call: the node of that call's site.
  [[nodiscard]] uint32_t hook_caller() const;
};

class StackTree {
 public:
  StackTree(CodeMap& code, ledger::Sink& sink) : code_(code), sink_(sink) {}

  // The node for a call at this ledger address. `flags` tell how a stack ends that has no `parent`.
  [[gnu::always_inline]] uint32_t child(uint32_t parent, uint64_t address, uint8_t flags) {
    const uint32_t only = EdgeTable::only(links_[parent].children, address);
    return only != 0 ? only : other_child(parent, address, flags);
  }
  [[nodiscard]] uint8_t end_flags(uint32_t node) const { return end_flags_[node]; }

  // Applies the record's difference, and gives the innermost node.
  uint32_t follow(StackPath& path, const Record& record) {
    uint32_t* at = path.nodes + protocol::number_in(record.head.keep);
    uint32_t node = *at;
    for (const uint64_t return_address : record.extra()) {
      *++at = node = child(node, code_.ledger_address(return_address - 1), record.head.flags);
    }
    path.depth = static_cast<uint32_t>(at - path.nodes);
    return node;
  }

  // The same for the record of a heap call, which may name a known stack. Without `with_id`, the result may have none,
  // and then so may all later ones.
  [[gnu::always_inline]] StackPath::Known follow_or_look_up(StackPath& path, const Record& record,
                                                            bool with_id = true) {
    const uint32_t keep = record.head.keep;
    if ((keep & protocol::known_stack) != 0) return path.known[protocol::number_in(keep)];
    const uint32_t node = follow(path, record);
    const StackPath::Known stack{node, with_id ? stack_id(node) : 0};
    if (keep >= protocol::first_stack_to_know) path.known.clear();
    if (keep > protocol::number_in(keep)) path.known.push_back(stack);
    return stack;
  }

  // After CodeMap::notice_replaced_code(): the agent goes on referring to these frames, which now have other names.
  void renew(StackPath& path);

  // Defines the stack in the ledger when it is first asked for.
  uint32_t stack_id(uint32_t leaf) {
    const uint32_t id = links_[leaf].stack_id;
    return id != 0 ? id : define(leaf);
  }

  [[nodiscard]] const ledger::FrameNode& frame(uint32_t node) const { return tree_[node]; }
  // Stack ids count from 1 to this.
  [[nodiscard]] uint32_t count() const { return static_cast<uint32_t>(leaves_.size() - 1); }
  [[nodiscard]] const ledger::FrameNode& leaf_of(uint32_t stack_id) const { return tree_[leaves_[stack_id]]; }
  // For each stack id, whether it has a frame among these ledger addresses.
  [[nodiscard]] std::vector<bool> stacks_through(Span code) const;
  // Nothing may be asked of this object afterwards.
  ledger::FrameTree take_tree() { return std::move(tree_); }

  // How many signal handlers are running at this node.
  [[nodiscard]] uint32_t signal_frames(uint32_t node) const;

 private:
  struct Links {
    [[no_unique_address]] EdgeTable::OfNode children;  // By address.
    uint32_t stack_id = 0;
  };
  static_assert(sizeof(Links) == 16);

  uint32_t other_child(uint32_t parent, uint64_t address, uint8_t flags);
  uint32_t add_node(uint32_t parent, uint64_t address, uint8_t end_flags);
  uint32_t define(uint32_t leaf);
  uint32_t renewed(uint32_t node, std::unordered_map<uint32_t, uint32_t>& done);

  PageVector<Links> links_{Links{}};
  std::array<EdgeTable::OfNode, 4> outermost_;  // Stacks that end differently share no node.
  EdgeTable edges_;
  ledger::FrameTree tree_{ledger::FrameNode{}};
  PageVector<uint8_t> end_flags_{0};  // Of each node: how its stack ends, as protocol::RecordFlag.
  std::vector<uint64_t> trampolines_;
  PageVector<uint32_t> leaves_{0};  // By stack id.
  CodeMap& code_;
  ledger::Sink& sink_;
};

}  // namespace tinyprof::runner
