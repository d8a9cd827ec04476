// Names the C++ class of a block from its first word, which for a class with virtual functions points into its vtable.
#pragma once

#include <string>
#include <vector>

#include "runner/scan/heap_graph.h"
#include "runner/symbolizer/symbolizer.h"

namespace tinyprof::runner {

class ClassNames {
 public:
  // Looks at the vtables of the blocks that are not `skipped`, and takes the type from those that have none.
  ClassNames(HeapGraph& graph, const std::vector<bool>* skipped, const proc::RemoteMemory& memory, const CodeMap& code);

  [[nodiscard]] bool empty() const { return vtables_.empty(); }
  // As in ScanNames::types.
  [[nodiscard]] std::vector<std::string> names(const ImageSymbolizer::VariableAt& variable_at) const;

 private:
  struct Vtable {
    uint64_t ledger_address;
    std::string mangled_type;  // From its run-time type information, which a stripped program has too.
  };

  std::vector<Vtable> vtables_;
};

}  // namespace tinyprof::runner
