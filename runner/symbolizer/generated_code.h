// Names the generated code of one image from its perf map, which grows while the image runs.
//
// The map has no times. It is read on the collector's thread before each round of records, so a line applies from the
// round in which it was written.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/symbolizer/run_files.h"
#include "shared/ledger/model/notes.h"
#include "shared/proc/memory.h"
#include "shared/symbols/perf_map.h"

namespace tinyprof::runner {

class GeneratedCode {
 public:
  explicit GeneratedCode(ImageOwner owner) : owner_(std::move(owner)) {}

  // A ledger address, whose low bits are the process's. False if the map has no name for it yet.
  bool want(uint64_t address);
  // The file that the process has mapped at such an address, if any, with the offset of that address.
  std::optional<proc::Mapping> file_at(uint64_t address);
  // Reads what is new in the map. Gives the wanted addresses where another function lies now; they keep their names.
  // `last`: the image has ended.
  std::vector<uint64_t> refresh(bool last);
  // The names that have become known since the last call.
  ledger::SymbolsNote take_names() { return std::exchange(names_, {}); }

 private:
  struct Wanted {
    uint64_t ledger_address = 0;
    std::optional<ledger::SourceFrame> frame = {};
  };

  void read_map(bool last);
  void read_from(const symbols::HeldFile& file, bool last);
  // False if the address already has another name.
  bool name(uint64_t address, Wanted& wanted);

  ImageOwner owner_;
  std::optional<int64_t> process_start_unix_ns_;
  symbols::PerfMap map_;
  std::pair<int64_t, int64_t> size_and_time_;  // Of the file, when it was last read.
  uint64_t offset_ = 0;
  std::string tail_;  // The bytes before the offset.
  bool is_behind_ = false;
  std::vector<Span> changed_;          // Where `wanted_` has yet to be compared with the map.
  std::map<uint64_t, Wanted> wanted_;  // By the process's address.
  ledger::SymbolsNote names_;
  std::vector<proc::Mapping> mappings_;
  bool has_fresh_mappings_ = false;  // They are read at most once for each refresh.
};

}  // namespace tinyprof::runner
