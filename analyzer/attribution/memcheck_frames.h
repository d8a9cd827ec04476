// Matches one location line of a memcheck suppression against one frame.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/attribution/suppression_file.h"
#include "shared/ledger/model/notes.h"
#include "shared/protocol/call.h"

namespace tinyprof::analyzer {

// A frame as memcheck would describe it.
//
// memcheck matches mangled symbols, and a recording has only demangled names. So a whole symbol in a rule is demangled
// and compared, and a pattern with wildcards is tried on the frame's name mangled again, as far as that can be done:
// with its scopes, and without template arguments or parameters.
struct MemcheckFrame {
  std::string function;              // Demangled. Empty if it has no name.
  std::vector<std::string> symbols;  // Each way in which memcheck may spell it.
  std::string object;
  std::string file;  // Without its folder.
  uint32_t line = 0;

  static MemcheckFrame of(const ledger::SourceFrame& frame, std::string_view module, bool is_inlined);
  // One of memcheck's replacements for the allocation functions.
  static MemcheckFrame of_allocator(std::span<const std::string_view> symbols);
};

// The frames that memcheck shows for a call, above its caller: each list is one possibility, innermost first.
std::vector<std::vector<MemcheckFrame>> memcheck_frames_of(Call call);

class FrameMatcher {
 public:
  // Not for the pattern `...`.
  explicit FrameMatcher(const FramePattern& pattern);
  [[nodiscard]] bool matches(const MemcheckFrame& frame) const;

 private:
  [[nodiscard]] bool matches_function(const MemcheckFrame& frame) const;

  FramePattern::Kind kind_;
  uint32_t line_;
  std::vector<std::string> globs_;  // For fnmatch. Any one will do.
  std::string demangled_;           // If the pattern is a whole mangled symbol.
};

}  // namespace tinyprof::analyzer
