// The coverage manifest: what a recording claims to have observed.
#pragma once

#include <cstdint>

namespace tinyprof::ledger {

enum class Universe : uint8_t { registered_handles, owned_producers, owned_producers_and_pages, process };
enum class Inclusion : uint8_t { observed, proved_absent, isolated, no_memory_effect, opaque };

// The defaults are v3's boundary preset.
struct Coverage {
  Universe universe = Universe::registered_handles;
  Inclusion child_allocator_fast_paths = Inclusion::opaque;
  Inclusion sys_memory_operations = Inclusion::opaque;
  Inclusion direct_os_memory_operations = Inclusion::opaque;
  Inclusion unowned_allocator_producers = Inclusion::opaque;
  Inclusion foreign_allocations = Inclusion::opaque;
  Inclusion observer_control = Inclusion::isolated;
  Inclusion zero_length_operations = Inclusion::no_memory_effect;
  Inclusion predispatch_failures = Inclusion::no_memory_effect;
  uint64_t observer_control_operations = 0;
  bool operator==(const Coverage&) const = default;
};

}  // namespace tinyprof::ledger
