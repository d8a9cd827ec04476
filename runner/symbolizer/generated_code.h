// Names the generated code of one image from its perf map, which grows while the image runs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "runner/symbolizer/run_files.h"
#include "shared/ledger/model/notes.h"
#include "shared/symbols/perf_map.h"

namespace tinyprof::runner {

class GeneratedCode {
 public:
  explicit GeneratedCode(ImageOwner owner) : owner_(std::move(owner)) {}

  // Reads what is new in the map, and adds to `note` each address, of these or earlier ones, whose name is new.
  void name(std::span<const uint64_t> addresses, bool last, ledger::SymbolsNote& note);

 private:
  bool read_map(bool last);

  ImageOwner owner_;
  std::optional<int64_t> process_start_unix_ns_;
  symbols::PerfMap map_;
  symbols::FileVersion read_;  // The file as it was when it was last read.
  std::map<uint64_t, std::string> names_;
};

}  // namespace tinyprof::runner
