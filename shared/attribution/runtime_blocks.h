// Recognises the blocks that the C, C++ and Rust runtimes allocate once and never free, which no program can avoid.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/ledger/model/stack.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof {

// The live blocks of one stack.
struct LiveStack {
  uint32_t id = 0;
  uint64_t site = 0;    // The innermost address, or 0 if the stack has no frames.
  uint32_t caller = 0;  // The next frame, in the FrameTree.
  ledger::Amount live;
};

struct NamedCode {
  std::span<const ledger::SourceFrame> frames;  // None if the address has no name.
  std::string_view module;                      // Its path, or empty.
};

// For each of `stacks`, the part of its live blocks that the runtime keeps. Blocks of `unjoined` threads are not in
// that part: the program leaked them by never joining the thread.
std::vector<ledger::Amount> kept_by_runtime(std::span<const LiveStack> stacks, const ledger::FrameTree& tree,
                                            const std::function<NamedCode(uint64_t address)>& code_at,
                                            std::span<const ledger::EndNote::Unjoined> unjoined);

}  // namespace tinyprof
