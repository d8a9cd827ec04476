// The stacks of one ledger, numbered densely so that reports keep what they count in plain arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "shared/ledger/model/stack.h"

namespace tinyprof::analyzer {

// A place in Stacks. Index 0 is "no stack". Reports print `Stack::id`, never an index.
using StackIndex = uint32_t;

// What reports and exports call the one frame of a stack that has none.
inline constexpr const char* no_stack_name = "(no stack)";

class Stacks {
 public:
  [[nodiscard]] size_t size() const { return stacks_.size(); }
  // `leaf` is 0 for a stack that is used but not defined, as in a ledger that was cut short: it has no frames.
  [[nodiscard]] const ledger::Stack& operator[](StackIndex index) const { return stacks_[index]; }
  [[nodiscard]] const ledger::FrameTree& tree() const { return borrowed_ != nullptr ? *borrowed_ : kept_; }

  // The call addresses as the program made them, innermost first: the site once, and no frame of a recorder's.
  [[nodiscard]] std::vector<uint64_t> frames(StackIndex index) const;
  // The same without a list: the node in tree() of the frame after the site. Follow `caller` from there to 0.
  [[nodiscard]] uint32_t caller_node(StackIndex index) const;
  [[nodiscard]] uint64_t site(StackIndex index) const { return tree()[stacks_[index].leaf].address; }
  // v3's caller: what follows the first repeat of the site, or 0.
  [[nodiscard]] uint64_t v3_caller(StackIndex index) const;
  // v3's list, with the repeated site.
  [[nodiscard]] std::vector<uint64_t> call_addresses(StackIndex index) const;

  // The index of an id, or 0 for one that has not been seen.
  [[nodiscard]] StackIndex find(uint32_t id) const;

  // For the replay. Gives an id that is new the next index.
  StackIndex index_of(uint32_t id) { return id < in_order_ ? id : find_or_add(id); }
  // The ids below this have been seen, and are their own index.
  [[nodiscard]] uint32_t in_order() const { return in_order_; }
  // Returns false if the id was defined before.
  bool define(const ledger::Stack& stack, const ledger::FrameTree& tree);
  // Takes the reader's tree, so that the reader may go.
  void keep_tree(ledger::FrameTree tree);

 private:
  StackIndex find_or_add(uint32_t id);
  // The node of the first repeat of the site, or 0.
  [[nodiscard]] uint32_t repeated_site_node(StackIndex index) const;

  PageVector<ledger::Stack> stacks_{ledger::Stack{.site_repeated = false}};
  uint32_t in_order_ = 1;                               // The ids below this are their own index.
  std::unordered_map<uint32_t, StackIndex> displaced_;  // The others.
  const ledger::FrameTree* borrowed_ = nullptr;
  ledger::FrameTree kept_{ledger::FrameNode{}};
};

}  // namespace tinyprof::analyzer
