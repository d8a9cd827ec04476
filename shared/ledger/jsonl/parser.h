// Turns one JSONL line into an event or a piece of metadata.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "shared/ledger/model/sink.h"

namespace tinyprof::ledger::jsonl {

// Only the members of its type are set.
struct Line {
  enum class Type : uint8_t { event, executable, coverage, stack };
  Type type = Type::event;

  Event event;  // Its `detail` is null, or points to the one below.
  Detail detail;
  Digest sha256{};
  Coverage coverage;
  Stack stack;  // Without its place in the tree.
  std::vector<uint64_t> call_addresses;
};

class Parser {
 public:
  Parser();
  ~Parser();

  // `text` is followed by Lines::padding. The result is valid until the next call. Throws Error, with no place.
  Line& parse(std::string_view text);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tinyprof::ledger::jsonl
