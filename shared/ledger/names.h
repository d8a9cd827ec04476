// The wire tags of the ledger's enumerations, which reports use too.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "shared/ledger/coverage.h"
#include "shared/ledger/event.h"
#include "shared/support/member_pointer.h"

namespace tinyprof::ledger {

// The tags of an enumeration, in ordinal order.
template <class Enum>
inline constexpr auto names = nullptr;

template <>
inline constexpr auto names<Kind> = std::to_array<std::string_view>(
    {"trace.start", "trace.stop", "allocator", "scope.enter", "scope.exit", "alloc", "free", "release", "resize",
     "remap", "lifecycle", "map", "unmap", "protect", "discard", "decommit", "snapshot", "census", "advise"});
template <>
inline constexpr auto names<Layer> = std::to_array<std::string_view>({
    "backing_boundary",
    "logical_allocator",
    "physical_page",
});
template <>
inline constexpr auto names<Producer> = std::to_array<std::string_view>({
    "arena",
    "bump",
    "buffer_first",
    "fixed_buffer",
    "debug",
    "pool",
    "process",
    "phase",
    "limit",
    "boundary",
    "sys_memory",
    "custom",
});
template <>
inline constexpr auto names<Disposition> = std::to_array<std::string_view>({"none", "invalidate", "end"});
template <>
inline constexpr auto names<LifecycleReason> = std::to_array<std::string_view>(
    {"none", "reset", "clear_and_free", "clear_retaining_current", "clear_retaining_largest",
     "clear_retaining_capacity", "clear_retaining_capacity_limit", "deinit"});
template <>
inline constexpr auto names<Call> = std::to_array<std::string_view>(
    {"unknown", "malloc",  "calloc", "realloc",  "reallocarray", "memalign", "aligned_alloc", "posix_memalign",
     "valloc",  "pvalloc", "free",   "new",      "new[]",        "delete",   "delete[]",      "mmap",
     "munmap",  "mremap",  "brk",    "mprotect", "madvise",      "annotated"});
template <>
inline constexpr auto names<Universe> = std::to_array<std::string_view>(
    {"registered_allocator_handles", "owned_allocator_producers_and_registered_boundaries",
     "owned_allocator_producers_registered_boundaries_and_sys_memory_operations",
     "process_memory_operations_during_trace_epoch"});
template <>
inline constexpr auto names<Inclusion> = std::to_array<std::string_view>({
    "observed",
    "proved_absent",
    "isolated",
    "no_memory_effect",
    "opaque",
});

static_assert(names<Call>.size() == call_count);

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names<Enum>[static_cast<size_t>(value)];
}

template <class Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  const auto found = std::find(names<Enum>.begin(), names<Enum>.end(), name);
  if (found == names<Enum>.end()) return std::nullopt;
  return static_cast<Enum>(found - names<Enum>.begin());
}

// The manifest's categories, in the order written.
struct CoverageCategory {
  std::string_view name;
  MemberPointer<Coverage, Inclusion> member;
};
inline constexpr auto coverage_categories = std::to_array<CoverageCategory>({
    {"child_allocator_fast_paths", &Coverage::child_allocator_fast_paths},
    {"sys_memory_operations", &Coverage::sys_memory_operations},
    {"direct_os_memory_operations", &Coverage::direct_os_memory_operations},
    {"unowned_allocator_producers", &Coverage::unowned_allocator_producers},
    {"foreign_allocations", &Coverage::foreign_allocations},
    {"observer_control", &Coverage::observer_control},
    {"zero_length_operations", &Coverage::zero_length_operations},
    {"predispatch_failures", &Coverage::predispatch_failures},
});

// Whether the manifest claims every memory operation of the process.
constexpr bool is_process_complete(const Coverage& coverage) {
  using enum Inclusion;
  const auto observed_or = [](Inclusion actual, Inclusion excuse) { return actual == observed || actual == excuse; };
  return coverage.universe == Universe::process && coverage.child_allocator_fast_paths == observed &&
         coverage.sys_memory_operations == observed &&
         observed_or(coverage.direct_os_memory_operations, proved_absent) &&
         observed_or(coverage.unowned_allocator_producers, proved_absent) &&
         observed_or(coverage.foreign_allocations, proved_absent) && observed_or(coverage.observer_control, isolated) &&
         observed_or(coverage.zero_length_operations, no_memory_effect) &&
         observed_or(coverage.predispatch_failures, no_memory_effect);
}

// The `status` of a report.
constexpr std::string_view coverage_status(const Coverage& coverage) {
  constexpr auto by_universe = std::to_array<std::string_view>({"boundary_complete", "owned_producer_complete",
                                                                "owned_producer_and_sys_memory_operation_complete",
                                                                "process_memory_operation_incomplete"});
  if (is_process_complete(coverage)) return "process_memory_operation_complete";
  return by_universe[static_cast<size_t>(coverage.universe)];
}

}  // namespace tinyprof::ledger
