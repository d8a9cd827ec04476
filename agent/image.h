// The life of an image, as the collector learns of it: its start by exec, fork or attach, and the end of recording.
#pragma once

#include <cstdint>

#include "agent/process.h"

namespace tinyprof::agent {

struct Image {
  uint32_t key = 0;          // Names the image to the collector.
  uint32_t incarnation = 0;  // Counts the images of this address space, a fork's parent included.
  long pid = 0;
  uint64_t pid_namespace = 0;  // 0 if there is no /proc to tell it.
  channel::RingHeader* first_ring = nullptr;
  char* const* argv = nullptr;
  const char* executable = nullptr;  // As an attaching runner sees it. Null: ask the kernel.
  const char* allocator = "";        // The file that serves malloc.
  // What keeps the heap from being seen whole. A forked child has the same obstacle.
  channel::Obstacle obstacle = channel::Obstacle::none;
};
extern constinit Image image;

// Takes the first ring, and tells the collector of the process and its modules. Signals are blocked.
bool begin_image(channel::Origin origin);

// Begins a new image if the process is a child that has none yet. False if there is nothing to record to.
bool join_after_fork();

// That of a vfork child differs from the image's. If a filter forbids asking, it is taken to be the image's.
long current_pid();
// 0 if a filter forbids asking.
long parent_pid();

// Something could not be recorded. If the process is under a seccomp filter, the report names that as the cause.
void note_hindrance();

// Makes every lane drop what it remembers of code addresses.
void advance_epoch();

// From here on the hooks only forward.
void stop_recording();

}  // namespace tinyprof::agent
