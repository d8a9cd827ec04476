// Why a program, or a part of what it does, cannot be observed.
#pragma once

#include <cstdint>

namespace tinyprof::protocol {

enum class BlindSpot : uint32_t {
  none,
  statically_linked,
  privileged,
  other_architecture,
  other_libc,
  sanitizer,
  own_allocator,
  patching_refused,
  other_namespace,
  agent_unreachable,
  agent_absent,
  files_unseen,
  saved_pointers,
  old_glibc,
  seccomp,
  no_room,       // For our variables.
  nothing_runs,  // The loader only lists the libraries, as for ldd. Nothing is missed.
  heap_destroyed,
};

// The oldest glibc that the agent supports, and a function that came with it.
inline constexpr const char* oldest_glibc = "2.28";
inline constexpr const char* oldest_glibcs_function = "statx";

// With these blind spots the agent may be loaded and report the image, but it hooks no allocator.
constexpr bool hides_heap(BlindSpot blind_spot) {
  return blind_spot == BlindSpot::sanitizer || blind_spot == BlindSpot::other_libc ||
         blind_spot == BlindSpot::old_glibc;
}

}  // namespace tinyprof::protocol
