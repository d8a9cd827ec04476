// Sets of stacks that share their parts, so that millions of lost blocks need few of them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::runner {

// Every result is exactly the set that was asked for, though one set may have several numbers.
class Ancestries {
 public:
  static constexpr uint32_t empty = UINT32_MAX;

  // `blocks` bounds the work that goes into finding that a set is not new.
  explicit Ancestries(uint64_t blocks) : steps_left_(32 * blocks + (1 << 24)) {}

  uint32_t with_stack(uint32_t set, uint32_t stack);
  uint32_t united(uint32_t one, uint32_t other);

  [[nodiscard]] std::vector<ledger::LostBlocks::Ancestry> list() const;

 private:
  // `first` and either a stack or a second set.
  struct Node {
    uint32_t first;
    uint32_t second;
    uint32_t stack;
    uint32_t last_search;
  };

  // May give up, and say no.
  bool has_part(uint32_t set, auto is_wanted);
  uint32_t add(Node node);

  std::vector<Node> nodes_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> with_stack_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> united_;
  std::vector<uint32_t> pending_;
  uint32_t searches_ = 0;
  uint64_t steps_left_;
};

}  // namespace tinyprof::runner
