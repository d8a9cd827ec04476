// The costs that a stack can be charged with. See docs/reports.md.
// A new cost is an enumerator and a row of all_costs. Flags, reports, exports and the page all take it from there.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "shared/base/error.h"
#include "shared/base/units.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof::analyzer {

using ledger::Amount;

enum class Cost : uint8_t {
  calls,
  bytes,
  peak,
  leaked,
  temporary,
  mappings,
  mapped,
  growth,
  held,
  resident,
  pinned,
  lost,
  reachable,
  net
};

// What the replay counts for each stack, and what costs are computed from.
struct StackCounts {
  Amount allocated;
  Amount at_peak;
  Amount at_end;
  Amount at_window_end;
  Amount lost;  // These two are all that was live at the scan.
  Amount reachable;
  uint64_t temporary = 0;
  uint64_t mappings = 0;
  uint64_t mapped = 0;
  uint64_t growth = 0;
};

struct CostInfo {
  enum class Unit : uint8_t { count, bytes, bytes_in_blocks };  // The last also tells how many blocks the bytes are in.
  enum class IfSampled : uint8_t { exact, estimated, unavailable };

  Cost cost;
  std::string_view name;
  std::string_view meaning;
  Unit unit;
  IfSampled if_sampled;
  // The value, with its number of blocks. Null for a cost that is measured at a snapshot of the process's pages.
  Amount (*charge)(const StackCounts&);
  [[nodiscard]] constexpr bool in_bytes() const { return unit != Unit::count; }
};

// In the order in which they are offered.
inline constexpr auto all_costs = [] {
  using enum CostInfo::Unit;
  using enum CostInfo::IfSampled;
  return std::to_array<CostInfo>({
      {Cost::peak, "peak", "heap bytes live when the heap was largest", bytes_in_blocks, estimated,
       [](auto& stack) { return stack.at_peak; }},
      {Cost::lost, "lost", "live heap bytes that no chain of pointers reached, at the scan", bytes_in_blocks, exact,
       [](auto& stack) { return stack.lost; }},
      {Cost::reachable, "reachable", "live heap bytes that the program could still reach, at the scan", bytes_in_blocks,
       exact, [](auto& stack) { return stack.reachable; }},
      {Cost::leaked, "leaked", "heap bytes live when the image ended, whether lost or reachable", bytes_in_blocks,
       estimated, [](auto& stack) { return stack.at_end; }},
      {Cost::bytes, "bytes", "heap bytes allocated", bytes_in_blocks, estimated,
       [](auto& stack) { return stack.allocated; }},
      {Cost::calls, "calls", "successful heap allocations", count, estimated,
       [](auto& stack) { return Amount{stack.allocated.blocks}; }},
      {Cost::temporary, "temporary", "allocations freed before their thread made another", count, unavailable,
       [](auto& stack) { return Amount{stack.temporary}; }},
      {Cost::growth, "growth", "bytes that the allocator took from the kernel", bytes, exact,
       [](auto& stack) { return Amount{stack.growth}; }},
      {Cost::mappings, "mappings", "mmap and mremap calls by the program itself", count, exact,
       [](auto& stack) { return Amount{stack.mappings}; }},
      {Cost::mapped, "mapped", "bytes of the program's own mappings at the end", bytes, exact,
       [](auto& stack) { return Amount{stack.mapped}; }},
      {Cost::held, "held", "heap bytes live when the window ended", bytes_in_blocks, estimated,
       [](auto& stack) { return stack.at_window_end; }},
      // NetMeter fills it in, from two replays.
      {Cost::net, "net", "live heap bytes at the end of the window, less those at its start", bytes_in_blocks,
       estimated, [](auto&) { return Amount{}; }},
      {Cost::resident, "resident", "resident bytes of live blocks and of the program's own mappings", bytes, estimated,
       nullptr},
      {Cost::pinned, "pinned", "free but resident heap bytes that share a page with a live block", bytes_in_blocks,
       unavailable, nullptr},
  });
}();

constexpr const CostInfo& info(Cost cost) { return *std::ranges::find(all_costs, cost, &CostInfo::cost); }
constexpr bool needs_snapshot(Cost cost) { return info(cost).charge == nullptr; }
// Its bytes and blocks may be negative. They are kept in two's complement, so that they add up as the others do.
constexpr bool is_signed(Cost cost) { return cost == Cost::net; }
// The number that a value of the cost stands for.
constexpr __int128 number_of(Cost cost, uint64_t value) {
  return is_signed(cost) ? __int128{static_cast<int64_t>(value)} : __int128{value};
}
constexpr uint64_t magnitude(__int128 number) { return static_cast<uint64_t>(number < 0 ? -number : number); }
// The blocks that the runtime keeps are left out of these.
constexpr bool counts_leaks(Cost cost) { return cost == Cost::leaked || cost == Cost::held || cost == Cost::net; }
// These two are unknown, and not 0, for an image that was not scanned.
constexpr bool needs_scan(Cost cost) { return cost == Cost::lost || cost == Cost::reachable; }
constexpr bool is_suppressible(Cost cost) { return counts_leaks(cost) || needs_scan(cost); }
// The others come from the scan or from pages, and neither tells a pool's blocks apart.
constexpr bool is_cost_of_pools(Cost cost) {
  return counts_leaks(cost) || cost == Cost::peak || cost == Cost::bytes || cost == Cost::calls ||
         cost == Cost::temporary;
}

// "+1.5 MiB", "-1,234" or "0 B".
inline std::string format_change(Cost cost, __int128 change) {
  const std::string size = info(cost).in_bytes() ? format_bytes(magnitude(change)) : format_count(magnitude(change));
  return (change < 0 ? "-" : change > 0 ? "+" : "") + size;
}
// "1.5 MiB" or "1,234", with a sign if the cost has one.
inline std::string format_cost(Cost cost, uint64_t value) {
  if (is_signed(cost)) return format_change(cost, number_of(cost, value));
  return info(cost).in_bytes() ? format_bytes(value) : format_count(value);
}

[[noreturn, gnu::noinline]] inline void throw_overflow() {
  throw Error("Overflow", "the sizes add up to more than 64 bits hold; roots and allocations count in 128");
}
inline void checked_add(uint64_t& sum, uint64_t amount) {
  if (__builtin_add_overflow(sum, amount, &sum)) throw_overflow();
}

inline void checked_add(Cost cost, uint64_t& sum, uint64_t amount) {
  if (!is_signed(cost)) return checked_add(sum, amount);
  if (number_of(cost, sum + amount) != number_of(cost, sum) + number_of(cost, amount)) throw_overflow();
  sum += amount;
}

// A value for each cost.
class Costs {
 public:
  uint64_t& operator[](Cost cost) { return numbers_[static_cast<size_t>(cost)]; }
  uint64_t operator[](Cost cost) const { return numbers_[static_cast<size_t>(cost)]; }
  // How many blocks make up a cost, or 0 if its unit has none.
  [[nodiscard]] uint64_t blocks(Cost cost) const { return slot_of(cost) == 0 ? 0 : numbers_[slot_of(cost)]; }
  [[nodiscard]] Amount amount(Cost cost) const { return {(*this)[cost], blocks(cost)}; }
  void set(Cost cost, Amount amount) {
    (*this)[cost] = amount.bytes;
    if (slot_of(cost) != 0) numbers_[slot_of(cost)] = amount.blocks;
  }

  // Throws the Error Overflow.
  void operator+=(const Costs& other) {
    Amount net = amount(Cost::net);
    net += other.amount(Cost::net);  // NetMeter bounds it.
    set(Cost::net, {});
    for (size_t index = 0; index < numbers_.size(); ++index) checked_add(numbers_[index], other.numbers_[index]);
    set(Cost::net, net);
  }
  bool operator==(const Costs&) const = default;

 private:
  // Where in `numbers_` each cost has its count of blocks, or 0. There may be millions of stacks, so only those costs
  // that have one get room.
  static constexpr auto slots = [] {
    std::array<size_t, all_costs.size()> result{};
    for (size_t next = result.size(); const CostInfo& each : all_costs) {
      if (each.unit == CostInfo::Unit::bytes_in_blocks) result[static_cast<size_t>(each.cost)] = next++;
    }
    return result;
  }();
  static size_t slot_of(Cost cost) { return slots[static_cast<size_t>(cost)]; }

  std::array<uint64_t, std::ranges::max(slots) + 1> numbers_{};
};

}  // namespace tinyprof::analyzer
