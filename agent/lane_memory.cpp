#include "agent/lane_memory.h"

#include "agent/connection.h"
#include "agent/seccomp.h"

namespace tinyprof::agent {
namespace {

using channel::min_ring_bytes;
using channel::page_size;
using channel::RingHeader;

constexpr uint32_t lanes_before_groups = 128;

std::atomic<LaneGroup*> groups{nullptr};  // The newest first.
// Threads that start together may each make a group. A group leaves this list for good when it is full.
std::atomic<LaneGroup*> groups_with_room{nullptr};
std::atomic<uint32_t> lanes_made{0};

// Few threads of a large pool are busy at once, and the first thread of most programs is the only one.
uint32_t ring_bytes_for(uint32_t lanes_before) {
  if (lanes_before == 0) return channel::slot_bytes;
  return lanes_before <= 16                    ? channel::slot_bytes / 2
         : lanes_before <= lanes_before_groups ? 256 << 10
                                               : min_ring_bytes;
}

void push(std::atomic<LaneGroup*>& list, LaneGroup* group, LaneGroup*& link) {
  link = list.load();
  while (!list.compare_exchange_weak(link, group)) {
  }
}

// Its first place is the caller's.
LaneGroup* make_group(uint32_t ring_bytes, uint32_t capacity, uint64_t lane_bytes) {
  const uint64_t private_bytes = channel::page_ceil(sizeof(LaneGroup) + capacity * lane_bytes);
  auto* group = static_cast<LaneGroup*>(map_private(private_bytes));
  if (group == nullptr) return nullptr;
  group->rings = map_free_slot(ring_bytes * capacity, group->slot);
  if (group->rings == 0) {
    own<OwnCall::unmap>(group, private_bytes);
    return nullptr;
  }
  group->private_bytes = private_bytes;
  group->ring_bytes = ring_bytes;
  group->capacity = capacity;
  group->used.store(1);
  return group;
}

LanePlace open_place(LaneGroup& group, uint32_t index, uint32_t image_key, uint64_t lane_bytes) {
  auto* ring = reinterpret_cast<RingHeader*>(group.rings + uint64_t{index} * group.ring_bytes);
  ring->image_key = image_key;
  ring->slot_divided = group.capacity > 1 ? 1 : 0;
  ring->lane_address = group.private_memory().start;
  ring->lane_bytes = index == 0 ? group.private_bytes : 0;
  // A writer that had lost this slot may have stored these before it found out.
  ring->head.store(0, std::memory_order_relaxed);
  ring->newest_stamp.store(0, std::memory_order_relaxed);
  ring->hold.store(0, std::memory_order_relaxed);
  ring->watched.store(1, std::memory_order_relaxed);
  ring->bytes.store(group.ring_bytes, std::memory_order_release);
  connection.control->offer(group.slot);
  ++lanes_made;
  return {reinterpret_cast<char*>(&group + 1) + index * lane_bytes, ring, group.ring_bytes, group.slot};
}

}  // namespace

LanePlace take_lane_place(uint32_t image_key, uint64_t lane_bytes) {
  while (LaneGroup* group = groups_with_room.load()) {
    if (const uint32_t index = group->used++; index < group->capacity) {
      return open_place(*group, index, image_key, lane_bytes);
    }
    groups_with_room.compare_exchange_strong(group, group->next_with_room);
  }
  if (!may_call(OwnCall::map_private, OwnCall::remap, OwnCall::unmap)) return {};
  const uint32_t before = lanes_made.load();
  LaneGroup* group =
      make_group(ring_bytes_for(before), before > lanes_before_groups ? channel::rings_in_divided_slot : 1, lane_bytes);
  if (group == nullptr) group = make_group(min_ring_bytes, 1, lane_bytes);
  if (group == nullptr) return {};
  const LanePlace place = open_place(*group, 0, image_key, lane_bytes);
  push(groups, group, group->next);
  if (group->capacity > 1) push(groups_with_room, group, group->next_with_room);
  return place;
}

uint32_t lane_count() { return lanes_made.load(); }

const LaneGroup* first_lane_group() { return groups.load(); }

LaneGroup* take_lane_groups() {
  lanes_made.store(0);
  groups_with_room.store(nullptr);
  return groups.exchange(nullptr);
}

// A mapping that grows stays as it is, locked or not.
void* map_private(uint64_t bytes) {
  const bool locked = process.locks_new_memory.load();
  const long first = own<OwnCall::map_private>(locked ? page_size : bytes);
  if (failed(first)) return nullptr;
  if (!locked) return reinterpret_cast<void*>(first);
  own<OwnCall::unlock>(first, page_size);
  const long whole = own<OwnCall::remap>(first, page_size, bytes);
  if (failed(whole)) own<OwnCall::unmap>(first, page_size);
  return failed(whole) ? nullptr : reinterpret_cast<void*>(whole);
}

}  // namespace tinyprof::agent
