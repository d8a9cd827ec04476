// The wire tags of the ledger's enumerations, which reports use too.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "shared/base/member_pointer.h"
#include "shared/freestanding/enum_names.h"
#include "shared/ledger/model/coverage.h"
#include "shared/ledger/model/event.h"

namespace tinyprof::ledger {

constexpr auto names_of(Kind) {
  return name_list("trace.start", "trace.stop", "allocator", "scope.enter", "scope.exit", "alloc", "free", "release",
                   "resize", "remap", "lifecycle", "map", "unmap", "protect", "discard", "decommit", "snapshot",
                   "census", "advise");
}

constexpr auto names_of(Layer) { return name_list("backing_boundary", "logical_allocator", "physical_page"); }

constexpr auto names_of(Producer) {
  return name_list("arena", "bump", "buffer_first", "fixed_buffer", "debug", "pool", "process", "phase", "limit",
                   "boundary", "sys_memory", "custom");
}

constexpr auto names_of(Disposition) { return name_list("none", "invalidate", "end"); }

constexpr auto names_of(LifecycleReason) {
  return name_list("none", "reset", "clear_and_free", "clear_retaining_current", "clear_retaining_largest",
                   "clear_retaining_capacity", "clear_retaining_capacity_limit", "deinit");
}

constexpr auto names_of(Universe) {
  return name_list("registered_allocator_handles", "owned_allocator_producers_and_registered_boundaries",
                   "owned_allocator_producers_registered_boundaries_and_sys_memory_operations",
                   "process_memory_operations_during_trace_epoch");
}

constexpr auto names_of(Inclusion) {
  return name_list("observed", "proved_absent", "isolated", "no_memory_effect", "opaque");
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
