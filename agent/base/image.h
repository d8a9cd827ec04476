// What the agent knows of the current process image: one program in one process, from its exec, fork or attach.
#pragma once

#include <cstdint>

#include "agent/base/process.h"

namespace tinyprof::agent {

struct ImageState {
  uint32_t key = 0;         // Names the image to the collector.
  uint32_t generation = 0;  // Counts the images of this address space, a fork's parent included.
  pid_t pid = 0;
  uint64_t pid_namespace = 0;  // 0 if there is no /proc to tell it.
  protocol::RingHeader* first_ring = nullptr;
  char* const* argv = nullptr;
  const char* executable = nullptr;  // As an attaching runner sees it. Null: ask the kernel.
  const char* allocator = "";        // The file that serves malloc.
  bool has_built_in_malloc = false;  // The executable defines malloc, and that has been hooked.
  // Why the heap cannot be fully observed, if so. A forked child inherits it.
  protocol::BlindSpot blind_spot = protocol::BlindSpot::none;
};
extern constinit ImageState image;

// The caller's pid, which in a vfork child differs from the image's. If a seccomp filter forbids getpid, the image's.
pid_t current_pid();
// 0 if a filter forbids asking.
pid_t parent_pid();

// Something could not be recorded. If the process is under a seccomp filter, the report names that as the cause.
void note_seccomp_loss();

// Makes every ThreadWriter discard its cached stacks.
void advance_epoch();

// From here on the hooks only forward.
void stop_recording();

// Keeps the first that is set.
inline void set_blind_spot(protocol::BlindSpot blind_spot) {
  if (image.blind_spot == protocol::BlindSpot::none) image.blind_spot = blind_spot;
}

}  // namespace tinyprof::agent
