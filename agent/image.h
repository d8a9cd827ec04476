// What the agent knows of the current process image: one program in one process, from its exec, fork or attach.
#pragma once

#include <cstdint>

#include "agent/process.h"

namespace tinyprof::agent {

struct ImageState {
  uint32_t key = 0;         // Names the image to the collector.
  uint32_t generation = 0;  // Counts the images of this address space, a fork's parent included.
  long pid = 0;
  uint64_t pid_namespace = 0;  // 0 if there is no /proc to tell it.
  channel::RingHeader* first_ring = nullptr;
  char* const* argv = nullptr;
  const char* executable = nullptr;  // As an attaching runner sees it. Null: ask the kernel.
  const char* allocator = "";        // The file that serves malloc.
  // Why the heap cannot be fully observed, if so. A forked child inherits it.
  channel::BlindSpot blind_spot = channel::BlindSpot::none;
};
extern constinit ImageState image;

// Takes the first ring, and tells the collector of the process and its modules. Signals are blocked.
bool begin_image(channel::Origin origin);

// Begins a new image if the process is a child that has none yet. False if there is nothing to record to.
bool join_after_fork();

// The caller's pid, which in a vfork child differs from the image's. If a seccomp filter forbids getpid, the image's.
long current_pid();
// 0 if a filter forbids asking.
long parent_pid();

// Something could not be recorded. If the process is under a seccomp filter, the report names that as the cause.
void note_seccomp_loss();

// Makes every ThreadWriter discard its cached stacks.
void advance_epoch();

// From here on the hooks only forward.
void stop_recording();

}  // namespace tinyprof::agent
