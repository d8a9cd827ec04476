#include "shared/ledger/packed/stacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "shared/base/error.h"
#include "shared/ledger/model/limits.h"

namespace tinyprof::ledger::packed {

constexpr uint64_t new_address = 0;  // In place of a number: the address itself follows.

constexpr std::array stack_bits{&Stack::site_repeated, &Stack::truncated, &Stack::unwind_failed,
                                &Stack::missing_return_address, &Stack::no_unwind_info};

void StackEncoder::put_node(ColumnWriters& columns, const FrameNode& node) {
  columns.callers.put(next_node_++ - node.caller);
  const auto [entry, added] = address_numbers_.try_emplace(node.address, address_numbers_.size() + 1);
  columns.frames.put(added ? new_address : entry->second);
  if (added) columns.frames.put(node.address);
}

std::span<const FrameNode> StackDecoder::take_nodes(ColumnReaders& columns) {
  for (new_nodes_.clear(); !columns.callers.at_end();) {
    if (new_nodes_.size() == max_chunk_frames || depths_.size() == UINT32_MAX) {
      throw Error("ChunkTooLarge", fmt::format("this chunk has more than {} frames", max_chunk_frames));
    }
    const uint64_t caller = depths_.size() - columns.callers.take();
    if (caller >= depths_.size()) throw_damaged("a frame's caller does not come before it");
    uint64_t number = columns.frames.take_below(addresses_.size());
    if (number == new_address) {
      number = addresses_.size();
      addresses_.push_back(columns.frames.take());
    }
    new_nodes_.push_back({addresses_[number], static_cast<uint32_t>(caller)});
    const uint32_t outer_depth = addresses_[number] == 0 ? max_frames : std::min<uint32_t>(depths_[caller], max_frames);
    depths_.push_back(static_cast<uint16_t>(outer_depth + 1));
  }
  return new_nodes_;
}

void StackEncoder::put_stack(ColumnWriters& columns, const Stack& stack) {
  // The flags, and above them how far the id is from the next one.
  uint64_t head = zigzag(uint64_t{stack.id} - last_.id - 1);
  for (const auto bit : stack_bits) head = head << 1 | static_cast<uint64_t>(stack.*bit);
  columns.stacks.put(head);
  columns.stacks.put(zigzag(uint64_t{stack.leaf} - last_.leaf));
  last_ = stack;
}

Stack StackDecoder::take_stack(ColumnReaders& columns) {
  uint64_t head = columns.stacks.take();
  for (auto bit = stack_bits.rbegin(); bit != stack_bits.rend(); ++bit, head >>= 1) last_.** bit = (head & 1) != 0;
  last_.id += static_cast<uint32_t>(unzigzag(head) + 1);
  last_.leaf += static_cast<uint32_t>(unzigzag(columns.stacks.take()));
  if (last_.leaf >= depths_.size()) throw_damaged("a stack names a frame that is not there");
  if (last_.id == 0 || last_.leaf == 0 || depths_[last_.leaf] + (last_.site_repeated ? 1U : 0U) > max_frames) {
    throw Error("InvalidStackDefinition",
                fmt::format("stack {} needs an id above 0, and 1 to {} call addresses above 0", last_.id, max_frames));
  }
  return last_;
}

}  // namespace tinyprof::ledger::packed
