// The code objects of an image's Python, and a ledger address and a name for each of their lines that is in a stack.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "runner/events/event_stream.h"
#include "runner/python/line_table.h"
#include "runner/rings/ring_reader.h"
#include "shared/protocol/python.h"

namespace tinyprof::runner {

// The parts of the code object that a ring is sending.
struct ArrivingCode {
  std::string function;
  std::string file;
  std::string line_table;
};

class CodeObjects {
 public:
  explicit CodeObjects(EventStream& events) : events_(events) {}

  void set_version(uint32_t version) { minor_version_ = protocol::minor_version(version); }
  // Takes a PythonCodeMessage.
  void add_part(const Record& record, ArrivingCode& arriving);

  // 0 for a frame that has no code, or whose code was in records that were lost.
  uint64_t address_of(const protocol::PythonFrame& frame) {
    Recent& recent = recent_[(frame.code + frame.offset) * 0x9e3779b97f4a7c15 >> (64 - recent_bits)];
    if (recent.code != frame.code || recent.offset != frame.offset || recent.epoch != epoch_)
      recent = {frame.code, frame.offset, epoch_, look_up(frame)};
    return recent.address;
  }

  // Adds the notes for the addresses that were given out since the last call.
  void write_notes();

 private:
  struct Code {
    std::string function;
    std::string file;
    uint32_t first_line;
    std::vector<LineRange> ranges;
    std::vector<uint64_t> addresses;  // Of each range, or 0.
  };

  struct Recent {
    uint64_t code;
    uint32_t offset;
    uint32_t epoch;
    uint64_t address;
  };
  static constexpr unsigned recent_bits = 9;

  uint64_t look_up(const protocol::PythonFrame& frame);
  uint64_t address_of_line(const Code& code, uint32_t line);

  EventStream& events_;
  uint32_t minor_version_ = 0;
  uint32_t epoch_ = 1;  // Changes with `code_`.
  std::array<Recent, 1 << recent_bits> recent_{};
  absl::flat_hash_map<uint64_t, Code> code_;  // By address in the process.
  // Code that is compiled again and again keeps its addresses.
  absl::flat_hash_map<std::tuple<uint64_t, std::string, uint32_t>, uint64_t> lines_;  // By module, function and line.
  absl::flat_hash_map<std::string, Span> files_;                                      // The addresses in use.
  std::vector<ledger::ModuleNote> new_modules_;
  ledger::SymbolsNote new_names_;
};

}  // namespace tinyprof::runner
