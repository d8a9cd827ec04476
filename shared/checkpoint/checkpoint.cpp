#include "shared/checkpoint/checkpoint.h"

#include <algorithm>
#include <bit>
#include <concepts>
#include <limits>
#include <utility>

#include "shared/ledger/model/names.h"

namespace tinyprof::ledger {
namespace {

using packed::ColumnReader;
using packed::ColumnWriter;
using packed::throw_damaged;
using packed::unzigzag;
using packed::zigzag;

constexpr unsigned call_bits = 5;
static_assert(call_count <= 1 << call_bits, "and HeapState::StackSums has a bit for each");

template <class Value>
void put(ColumnWriter& out, const Value& value) {
  if constexpr (std::same_as<Value, std::string>) {
    out.put_text(value);
  } else if constexpr (std::same_as<Value, double>) {
    out.put(std::bit_cast<uint64_t>(value));
  } else if constexpr (std::same_as<Value, int64_t>) {
    out.put(zigzag(value));
  } else if constexpr (std::unsigned_integral<Value> || std::is_enum_v<Value>) {
    out.put(static_cast<uint64_t>(value));
  } else if constexpr (Optional<Value>) {
    out.put(value ? 1 : 0);
    if (value) put(out, *value);
  } else if constexpr (List<Value>) {
    out.put(value.size());
    for (const auto& element : value) put(out, element);
  } else {
    value.apply_to_fields([&](const auto&... member) { (put(out, member), ...); });
  }
}

template <class Value>
void take(ColumnReader& in, Value& value) {
  if constexpr (std::same_as<Value, std::string>) {
    value = in.take_text();
  } else if constexpr (std::same_as<Value, double> || std::same_as<Value, uint64_t>) {
    value = std::bit_cast<Value>(in.take());
  } else if constexpr (std::same_as<Value, int64_t>) {
    value = static_cast<int64_t>(unzigzag(in.take()));
  } else if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(in.take_below(names<Value>.size()));
  } else if constexpr (std::unsigned_integral<Value>) {
    value = static_cast<Value>(in.take_below(uint64_t{std::numeric_limits<Value>::max()} + 1));
  } else if constexpr (Optional<Value>) {
    if (in.take_below(2) != 0) take(in, value.emplace());
  } else if constexpr (List<Value>) {
    value.clear();
    for (uint64_t count = in.take(); count != 0; --count) take(in, value.emplace_back());
  } else {
    value.apply_to_fields([&](auto&... member) { (take(in, member), ...); });
  }
}

// A ColumnReader looks past its end.
ColumnReader reader_of(std::string& bytes) {
  bytes.append(packed::max_number_bytes, '\0');
  return ColumnReader({bytes.data(), bytes.size() - packed::max_number_bytes});
}

bool is_consistent(const HeapState& heap, uint32_t stacks) {
  const auto has_every_stack = [&](const HeapState::Fold& fold) {
    return fold.at_peak.size() == heap.stacks.size() && fold.at_tree_peak.size() == heap.stacks.size();
  };
  const auto has_known_stacks = [&](const StackHistory::Step& step) {
    return std::ranges::all_of(step.stacks, [&](uint32_t stack) { return stack <= stacks; });
  };
  return heap.stacks.size() <= uint64_t{stacks} + 1 && heap.folds.size() == heap.meter.folds() &&
         (heap.folds.size() == 1 || heap.folds.size() == sampled_folds) && heap.timeline.is_valid() &&
         std::ranges::all_of(heap.folds, has_every_stack) && std::ranges::all_of(heap.history.steps, has_known_stacks);
}

bool is_consistent(const Checkpoint& checkpoint) {
  const uint32_t stacks = checkpoint.stacks;
  const PageState& pages = checkpoint.pages;
  const auto is_known = [&](const auto& each) { return each.stack <= stacks; };
  return checkpoint.rss_timeline.is_valid() && !checkpoint.heaps.empty() &&
         checkpoint.tree_peak.size() == checkpoint.heaps.front().folds.size() &&
         std::ranges::all_of(checkpoint.heaps, [&](const HeapState& heap) { return is_consistent(heap, stacks); }) &&
         std::ranges::all_of(pages.stacks, is_known) && std::ranges::all_of(pages.mappings, is_known) &&
         std::ranges::all_of(pages.protections, is_known) && std::ranges::all_of(pages.waiting, is_known);
}

}  // namespace

void BlockEncoder::add(const LiveBlock& block) {
  auto& [ids, gaps, lens, stacks, rest] = columns_;
  ids.put(zigzag(block.id - last_.id));
  gaps.put(zigzag(block.address - last_.address - last_.len));
  lens.put(block.len);
  stacks.put(block.stack);
  const bool is_plain = (block.scope | block.resized_after) == 0;
  rest.put(static_cast<uint64_t>(block.call) | uint64_t{is_plain ? 0U : 1U} << call_bits);
  if (!is_plain) {
    rest.put(block.scope);
    rest.put(block.resized_after);
  }
  last_ = block;
  ++count_;
}

EncodedBlocks BlockEncoder::take() {
  EncodedBlocks blocks{count_, {}};
  for (ColumnWriter& column : columns_) blocks.columns.emplace_back(std::exchange(column, {}).bytes());
  return blocks;
}

std::vector<LiveBlock> EncodedBlocks::decode(uint32_t stacks) const {
  std::array<ColumnReader, 5> readers;
  if (columns.size() != readers.size() || count > columns.front().size())
    throw_damaged("this checkpoint lacks some of its blocks");
  std::vector<std::string> padded = columns;
  std::ranges::transform(padded, readers.begin(), reader_of);
  auto& [ids, gaps, lens, stack_ids, rest] = readers;
  std::vector<LiveBlock> blocks(count);
  LiveBlock last;
  for (LiveBlock& block : blocks) {
    block.id = last.id + unzigzag(ids.take());
    block.address = last.address + last.len + unzigzag(gaps.take());
    block.len = lens.take();
    block.stack = static_cast<uint32_t>(stack_ids.take_below(uint64_t{stacks} + 1));
    const uint64_t kind = rest.take();
    if (kind % (1 << call_bits) >= call_count) throw_damaged("a block of this checkpoint has an unknown call");
    block.call = static_cast<Call>(kind % (1 << call_bits));
    if (kind >> call_bits != 0) {
      take(rest, block.scope);
      take(rest, block.resized_after);
    }
    last = block;
  }
  std::ranges::sort(blocks, {}, &LiveBlock::id);
  if (std::ranges::adjacent_find(blocks, {}, &LiveBlock::id) != blocks.end() || (count != 0 && blocks.front().id == 0))
    throw_damaged("the blocks of this checkpoint do not each have an id");
  return blocks;
}

Event PageOperation::event() const {
  return {.seq = seq,
          .parent_operation_id = parent,
          .address = address,
          .old_address = old_address,
          .len = len,
          .old_len = old_len,
          .time_ns = time_ns,
          .stack_id = own_stack,
          .allocator_id = page_allocator,
          .kind = kind,
          .layer = Layer::physical_page,
          .producer = Producer::sys_memory,
          .call = call};
}

std::string encode(const Checkpoint& checkpoint) {
  ColumnWriter out;
  put(out, checkpoint);
  return std::string(out.bytes());
}

Checkpoint decode_checkpoint(std::string bytes) {
  ColumnReader in = reader_of(bytes);
  Checkpoint checkpoint;
  take(in, checkpoint);
  if (!in.at_end() || !is_consistent(checkpoint)) throw_damaged("the parts of this checkpoint do not fit each other");
  return checkpoint;
}

}  // namespace tinyprof::ledger
