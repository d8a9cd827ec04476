// The memory behind writers: a private part for each, and its ring.
//
// The kernel allows a process about 65,000 mappings, and a thread's stack takes two. So that a program can start
// nearly as many threads as it can natively, all but the first writers come in groups that share two mappings.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/base/process.h"

namespace tinyprof::agent {

// The header at the start of a group's private mapping. The writers follow it.
struct alignas(64) WriterGroup {
  WriterGroup* next;
  WriterGroup* next_with_room;
  uint64_t private_bytes;
  uint64_t rings;  // The address of the first.
  uint32_t ring_bytes;
  uint32_t slot;
  uint32_t capacity;
  std::atomic<uint32_t> used;  // May pass the capacity.

  [[nodiscard]] Range private_memory() const { return {reinterpret_cast<uint64_t>(this), private_bytes}; }
  [[nodiscard]] Range shared_memory() const { return {rings, uint64_t{ring_bytes} * capacity}; }
};

struct WriterAllocation {
  void* writer = nullptr;  // Zeroed. Null if there is no memory or no slot.
  protocol::RingHeader* ring = nullptr;
  uint32_t ring_bytes = 0;
  uint32_t slot = 0;
};

// Allocates a writer and its ring, and offers the ring to the collector. It opens no file, so it works after the
// process has dropped its privileges.
WriterAllocation allocate_writer(uint32_t image_key, uint64_t writer_bytes);
uint32_t writer_count();

const WriterGroup* first_writer_group();
// Hands the groups over for unmapping, and starts anew.
WriterGroup* take_writer_groups();

// Zeroed pages, which are not locked even if the program has asked for that of all new memory. Null on failure.
void* map_private(uint64_t bytes);

}  // namespace tinyprof::agent
