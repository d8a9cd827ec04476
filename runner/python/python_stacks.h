// Splices each ring's Python frames into its native stacks, so that the ledger has one stack for each event.
#pragma once

#include <cstdint>
#include <vector>

#include "runner/events/stack_tree.h"
#include "runner/python/code_objects.h"

namespace tinyprof::runner {

// The Python frames of one ring.
struct PythonPath {
  std::vector<uint32_t> nodes{0};  // The node of each depth.
  ArrivingCode arriving;

  [[nodiscard]] bool is_cut() const { return nodes.size() > protocol::max_stack_depth; }
};

class PythonStacks {
 public:
  PythonStacks(EventStream& events, const CodeMap& code, StackTree& stacks)
      : code_(code), stacks_(stacks), code_objects_(events) {}

  // Takes a PythonMessage. Another comes if Python is unloaded and loaded again.
  void announce(const Record& record);

  CodeObjects& code_objects() { return code_objects_; }

  // Takes a record of Type::python_stack.
  void follow(PythonPath& path, const Record& record);

  // The node in the StackTree for a record whose native stack ends at `native`.
  uint32_t splice(uint32_t native, const PythonPath& path, const Record& record) {
    const uint32_t python = path.nodes.back();
    if (python == 0 || !protocol::has_python_stack(record.head.type, record.head.call)) return native;
    uint32_t& spliced = splice_of(native, python);
    return spliced != 0 ? spliced : spliced = splice_anew(native, python, path.is_cut());
  }

 private:
  struct Node {
    uint64_t address = 0;                              // In the ledger. 0: the frame is not shown.
    [[no_unique_address]] EdgeTable::OfNode children;  // By address and is_entry.
    uint32_t caller = 0;
    [[no_unique_address]] EdgeTable::OfNode splices;  // Nodes of the StackTree, by the native stack.
    bool is_entry = false;
  };

  uint32_t child(uint32_t caller, uint64_t address, bool is_entry);
  uint32_t& splice_of(uint32_t native, uint32_t python);
  uint32_t splice_anew(uint32_t native, uint32_t python, bool python_is_cut);
  uint32_t add_to_tree(uint8_t flags);
  [[nodiscard]] bool is_evaluator(uint64_t address) const;

  const CodeMap& code_;
  StackTree& stacks_;
  CodeObjects code_objects_;
  std::vector<Span> evaluator_;  // These two have the ledger's addresses.
  Span interpreter_;             // Its module, if that holds nothing else.
  PageVector<Node> nodes_{Node{}};
  EdgeTable children_;
  EdgeTable splices_;
  PageArray<EdgeTable::OfNode> splices_by_native_{0};
  std::vector<uint64_t> addresses_;                       // Those of the stack that is being spliced, innermost first.
  std::vector<std::pair<uint64_t, uint32_t>> last_path_;  // The addresses and nodes of the last one, outermost first.
  uint8_t last_flags_ = 0;
};

}  // namespace tinyprof::runner
