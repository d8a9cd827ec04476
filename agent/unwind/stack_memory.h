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

  // For an address that may be rubbish. It must be aligned, and a little way above `sp` on the same stack.
  bool read_above(uint64_t sp, uint64_t address, uint64_t& value);
  // Whether a word that read_above() has read can be read for as long as there is a frame at `sp`.
  [[nodiscard]] bool stays_readable(uint64_t sp, uint64_t address) const {
    return own_stack_.contains(sp) || arch::page_floor(address) == arch::page_floor(sp);
  }

  // These pages may no longer be readable.
  void forget(Range pages) {
    if (pages.start < known_.start + known_.size && known_.start < pages.start + pages.size) known_ = {};
  }

 private:
  bool learn(uint64_t address);

  Range known_;      // The addresses at which a whole word can be read.
  Range own_stack_;  // The thread's, as far down as read_above() has needed it.
};

}  // namespace tinyprof::agent
