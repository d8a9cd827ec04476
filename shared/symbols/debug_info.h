// Functions, inlined calls and source lines from DWARF. Each compilation unit is indexed when it is first needed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/symbols/dwarf_image.h"
#include "shared/symbols/split_files.h"
#include "shared/symbols/symbol_table.h"

namespace tinyprof::symbols {

struct InlinedCopy {
  std::string function;
  std::string into;  // The function whose code holds the copy.
};

class DebugInfo {
 public:
  // `supplement` is the dwz file that `image` refers to, or null.
  DebugInfo(std::unique_ptr<DwarfImage> image, std::unique_ptr<DwarfImage> supplement, SplitFiles split_files);
  ~DebugInfo();

  // Innermost inlined frame first; empty if the address is not described. `symbol` is the symbol table's entry for
  // the address, or null. It names the outermost frame where it says more than DWARF does.
  std::vector<ledger::SourceFrame> frames_at(uint64_t address, const FunctionSymbol* symbol);
  // Adds where the variable is defined. The first call reads every unit.
  void locate(Variable& variable);
  // See Module::inlined_copy. `symbols` may be null.
  std::optional<InlinedCopy> inlined_copy(std::span<const Span> hooked, SymbolTable* symbols);
  // Whether an answer so far has depended on a .dwo or .dwp file, or on its absence.
  [[nodiscard]] bool uses_split_files() const;

 private:
  class Index;
  std::unique_ptr<DwarfImage> supplement_;
  std::unique_ptr<DwarfImage> image_;
  std::unique_ptr<Index> index_;
};

}  // namespace tinyprof::symbols
