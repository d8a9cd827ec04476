#include "agent/transport/writer_memory.h"

#include "agent/base/seccomp.h"
#include "agent/transport/connection.h"

namespace tinyprof::agent {
namespace {

using arch::page_size;
using protocol::min_ring_bytes;
using protocol::RingHeader;

constexpr uint32_t writers_before_groups = 128;

std::atomic<WriterGroup*> groups{nullptr};  // The newest first.
// Threads that start together may each make a group. A group leaves this list for good when it is full.
std::atomic<WriterGroup*> groups_with_room{nullptr};
std::atomic<uint32_t> writers_made{0};

// Few threads of a large pool are busy at once, and the first thread of most programs is the only one.
uint32_t ring_bytes_for(uint32_t writers_before) {
  if (writers_before == 0) return protocol::slot_bytes;
  return writers_before <= 16                      ? protocol::slot_bytes / 2
         : writers_before <= writers_before_groups ? 256 << 10
                                                   : min_ring_bytes;
}

void push(std::atomic<WriterGroup*>& list, WriterGroup* group, WriterGroup*& link) {
  link = list.load();
  while (!list.compare_exchange_weak(link, group)) {
  }
}

// The group's first writer is reserved for the caller.
WriterGroup* make_group(uint32_t ring_bytes, uint32_t capacity, uint64_t writer_bytes) {
  const uint64_t private_bytes = arch::page_ceil(sizeof(WriterGroup) + capacity * writer_bytes);
  auto* group = static_cast<WriterGroup*>(map_private(private_bytes));
  if (group == nullptr) return nullptr;
  group->rings = map_free_slot(ring_bytes * capacity, group->slot);
  if (group->rings == 0) {
    guarded_syscall<Syscall::unmap>(group, private_bytes);
    return nullptr;
  }
  group->private_bytes = private_bytes;
  group->ring_bytes = ring_bytes;
  group->capacity = capacity;
  group->used.store(1);
  return group;
}

WriterAllocation open_writer(WriterGroup& group, uint32_t index, uint32_t image_key, uint64_t writer_bytes) {
  auto* ring = reinterpret_cast<RingHeader*>(group.rings + uint64_t{index} * group.ring_bytes);
  ring->image_key = image_key;
  ring->slot_divided = group.capacity > 1 ? 1 : 0;
  ring->writer_address = group.private_memory().start;
  ring->writer_bytes = index == 0 ? group.private_bytes : 0;
  ring->thread_facts_offset = reinterpret_cast<char*>(&self.facts) - static_cast<char*>(__builtin_thread_pointer());
  // A writer that had lost this slot may have stored these before it found out.
  ring->head.store(0, std::memory_order_relaxed);
  ring->newest_stamp.store(0, std::memory_order_relaxed);
  ring->hold.store(0, std::memory_order_relaxed);
  ring->watched.store(1, std::memory_order_relaxed);
  ring->bytes.store(group.ring_bytes, std::memory_order_release);
  connection.control->offer(group.slot);
  ++writers_made;
  return {reinterpret_cast<char*>(&group + 1) + index * writer_bytes, ring, group.ring_bytes, group.slot};
}

}  // namespace

WriterAllocation allocate_writer(uint32_t image_key, uint64_t writer_bytes) {
  while (WriterGroup* group = groups_with_room.load()) {
    if (const uint32_t index = group->used++; index < group->capacity) {
      return open_writer(*group, index, image_key, writer_bytes);
    }
    groups_with_room.compare_exchange_strong(group, group->next_with_room);
  }
  if (!may_call(Syscall::map_private, Syscall::remap, Syscall::unmap)) return {};
  const uint32_t before = writers_made.load();
  WriterGroup* group = make_group(ring_bytes_for(before),
                                  before > writers_before_groups ? protocol::rings_in_divided_slot : 1, writer_bytes);
  if (group == nullptr) group = make_group(min_ring_bytes, 1, writer_bytes);
  if (group == nullptr) return {};
  const WriterAllocation place = open_writer(*group, 0, image_key, writer_bytes);
  push(groups, group, group->next);
  if (group->capacity > 1) push(groups_with_room, group, group->next_with_room);
  return place;
}

uint32_t writer_count() { return writers_made.load(); }

const WriterGroup* first_writer_group() { return groups.load(); }

WriterGroup* take_writer_groups() {
  writers_made.store(0);
  groups_with_room.store(nullptr);
  return groups.exchange(nullptr);
}

// After mlockall(MCL_FUTURE) a new mapping would be locked and populated. mremap keeps a mapping's lock state, so one
// page is mapped, unlocked and then grown.
void* map_private(uint64_t bytes) {
  const bool locked = process.locks_new_memory.load();
  const long first = guarded_syscall<Syscall::map_private>(locked ? page_size : bytes);
  if (failed(first)) return nullptr;
  if (!locked) return reinterpret_cast<void*>(first);
  guarded_syscall<Syscall::unlock>(first, page_size);
  const long whole = guarded_syscall<Syscall::remap>(first, page_size, bytes);
  if (failed(whole)) guarded_syscall<Syscall::unmap>(first, page_size);
  return failed(whole) ? nullptr : reinterpret_cast<void*>(whole);
}

}  // namespace tinyprof::agent
