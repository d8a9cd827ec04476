// Stacks, as paths in one tree of call addresses, so that their common outer frames are held once.
#pragma once

#include <cstdint>
#include <vector>

#include "shared/base/page_array.h"

namespace tinyprof::ledger {

inline constexpr uint32_t max_frames = 512;  // v3's limit on `call_addresses`, the repeated site included.

struct FrameNode {
  uint64_t address = 0;  // A call address: the return address minus 1.
  uint32_t caller = 0;   // The index of the next frame outwards, always a lower one. 0 ends the stack.
};

// Only grows. Element 0 is no frame.
using FrameTree = PageVector<FrameNode>;

struct Stack {
  uint32_t id = 0;
  uint32_t leaf = 0;          // The innermost frame, in the FrameTree.
  bool site_repeated = true;  // `call_addresses` is [leaf, leaf, caller...] rather than [leaf, caller...].
  bool truncated = false;
  bool unwind_failed = false;
  bool missing_return_address = false;
  bool no_unwind_info = false;  // Ours. The outermost frame is code with no unwind information.
};

// v3's list for this stack, innermost first.
inline std::vector<uint64_t> call_addresses(const Stack& stack, const FrameTree& tree) {
  std::vector<uint64_t> addresses;
  if (stack.site_repeated) addresses.push_back(tree[stack.leaf].address);
  for (uint32_t node = stack.leaf; node != 0; node = tree[node].caller) addresses.push_back(tree[node].address);
  return addresses;
}

}  // namespace tinyprof::ledger
