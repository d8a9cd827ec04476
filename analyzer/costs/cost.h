// The costs that a stack can be charged with. See docs/reports.md.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tinyprof::analyzer {

enum class Cost : uint8_t { calls, bytes, peak, leaked, temporary, mappings, mapped, growth, held, resident, pinned };

struct CostInfo {
  Cost cost;
  std::string_view name;
  std::string_view meaning;
  bool in_bytes;  // Otherwise a count.
};

inline constexpr auto all_costs = std::to_array<CostInfo>({
    {Cost::calls, "calls", "successful heap allocations", false},
    {Cost::bytes, "bytes", "heap bytes allocated", true},
    {Cost::peak, "peak", "heap bytes live when the heap was largest", true},
    {Cost::leaked, "leaked", "heap bytes live when the image ended", true},
    {Cost::temporary, "temporary", "allocations freed before their thread made another", false},
    {Cost::mappings, "mappings", "mmap and mremap calls by the program itself", false},
    {Cost::mapped, "mapped", "bytes of the program's own mappings at the end", true},
    {Cost::growth, "growth", "bytes that the allocator took from the kernel", true},
    {Cost::held, "held", "heap bytes live when the window ended", true},  // Equal to `leaked` with no window.
    {Cost::resident, "resident", "resident bytes of live blocks and of the program's own mappings", true},
    {Cost::pinned, "pinned", "free but resident heap bytes that share a page with a live block", true},
});

constexpr const CostInfo& info(Cost cost) { return all_costs[static_cast<size_t>(cost)]; }

// These two are measured at a snapshot of the process's pages, and the others by following its calls.
constexpr bool needs_snapshot(Cost cost) { return cost == Cost::resident || cost == Cost::pinned; }
// Suppressed blocks, and those that the runtime keeps, are left out of these two.
constexpr bool counts_leaks(Cost cost) { return cost == Cost::leaked || cost == Cost::held; }

std::vector<std::string> cost_names();
// Throws Error for a name that is not in cost_names().
Cost parse_cost(std::string_view name);
// "1.5 MiB" or "1,234".
std::string format_cost(Cost cost, uint64_t value);

struct Costs {
  std::array<uint64_t, all_costs.size()> values{};
  uint64_t peak_blocks = 0;
  uint64_t leaked_blocks = 0;
  uint64_t held_blocks = 0;
  uint64_t pinning_blocks = 0;

  uint64_t& operator[](Cost cost) { return values[static_cast<size_t>(cost)]; }
  uint64_t operator[](Cost cost) const { return values[static_cast<size_t>(cost)]; }
  // How many blocks make up a cost in bytes, or 0 if they are not counted.
  [[nodiscard]] uint64_t blocks(Cost cost) const;
  // Throws the Error Overflow.
  Costs& operator+=(const Costs& other);
};

// Throws the Error Overflow rather than wrap.
[[noreturn]] void throw_overflow();
inline void checked_add(uint64_t& sum, uint64_t amount) {
  if (__builtin_add_overflow(sum, amount, &sum)) throw_overflow();
}

}  // namespace tinyprof::analyzer
