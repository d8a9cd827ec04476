// Bounds the unwinder's reads, so that wrong unwind information ends a stack and never the program.
#pragma once

#include <cstdint>

#include "agent/base/process.h"

namespace tinyprof::agent {

class StackMemory {
 public:
  [[gnu::always_inline]] bool read(uint64_t address, uint64_t& value) {
    if (!known_.contains(address) && !learn(address)) [[unlikely]]
      return false;
    value = *reinterpret_cast<const uint64_t*>(address);
    return true;
  }

  // These pages may no longer be readable.
  void forget(Range pages) {
    if (pages.start < known_.start + known_.size && known_.start < pages.start + pages.size) known_ = {};
  }

 private:
  bool learn(uint64_t address);

  Range known_;  // The addresses at which a whole word can be read.
};

}  // namespace tinyprof::agent
