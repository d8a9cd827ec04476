// The memory that a run's agents share with its collector: one control block, then a slot for each ring.
//
//   | Control | slot 0: RingHeader, words... | slot 1: RingHeader, words... | ...
//
// A process maps the control block and its own rings. The profiled program can overwrite both, so the collector
// checks whatever it reads, and the agent keeps private copies of all that it steers by.
#pragma once

#include <linux/futex.h>

#include <atomic>
#include <cstdint>
#include <ctime>

#include "shared/channel/x86_64/syscall.h"

namespace tinyprof::channel {

inline constexpr uint32_t layout_version = 1;
inline constexpr uint32_t max_slots = 32768;
inline constexpr uint64_t slot_bytes = 2 << 20;
inline constexpr uint64_t min_ring_bytes = 128 << 10;           // Header included.
inline constexpr uint64_t first_release_allowance = 256 << 10;  // While RingHeader::release_allowance is 0.
inline constexpr char memory_name[] = "tinyprof";

// The variable that leads a new image to the channel: "PID:FD:DOOR:KEY:PROOF", each in hex.
inline constexpr char session_variable[] = "TINYPROF_SESSION=";
struct Session {
  uint64_t pid = 0;    // The collector's. 0: `fd` is the id of a System V segment.
  uint64_t fd = 0;     // /proc/PID/fd/FD is the memory.
  uint64_t door = 0;   // Names the abstract socket that hands out the memory where /proc does not.
  uint64_t key = 0;    // Opens that door.
  uint64_t proof = 0;  // Never sent. The right memory holds it.
};

struct Settings {
  uint64_t proof = 0;
  uint64_t sample_bytes = 0;
  uint64_t sample_seed = 0;
  uint32_t version = layout_version;
  uint32_t slots = 0;
  bool heap = false;
  bool files = false;
  bool synchronized_tsc = false;  // The kernel trusts the time stamp counter across processors.
  bool check_unwinder = false;
  char agent_path[1024] = {};    // As LD_PRELOAD needs it.
  char trace_folder[1024] = {};  // Where compilers write their time traces. Empty: they are not asked to.
};

enum class SlotState : uint8_t {
  free,
  claimed,  // By an agent that is filling in the header.
  ready,    // Release by the agent, acquire by the collector.
  adopted,
};

struct alignas(page_size) Control {
  Settings settings;
  // A robust futex of the collector's thread: the kernel sets FUTEX_OWNER_DIED in it if that thread is killed.
  alignas(64) std::atomic<uint32_t> collector;
  std::atomic<uint32_t> images;                // Hands out image keys.
  std::atomic<uint32_t> slots_used;            // One past the highest slot ever claimed.
  std::atomic<uint32_t> rings_offered;         // Changes after a slot has become ready.
  std::atomic<uint32_t> images_refused;        // Processes that could get no ring at all.
  alignas(64) std::atomic<uint32_t> doorbell;  // A futex. 1 while the collector sleeps.
  alignas(64) std::atomic<SlotState> states[max_slots];
};

struct alignas(page_size) RingHeader {
  // Written before the slot is ready.
  uint32_t image_key;
  uint32_t bytes;         // Of this header and the words.
  uint64_t lane_address;  // The agent's private memory for this ring, so that reports can set it apart.
  uint64_t lane_bytes;

  // Positions count words and never wrap. Storing `head` is the commit mark of all before it.
  alignas(64) std::atomic<uint64_t> head;  // Release by the agent, acquire by the collector.
  std::atomic<uint64_t> newest_stamp;      // The greatest stamp of any record, stored before `head`.
  alignas(64) std::atomic<uint64_t> tail;  // Release by the collector, acquire by the agent.
  std::atomic<uint32_t> waiting;           // A futex. 1 while the agent sleeps for `tail` to move.
  // Not 0 while a call that unmaps pages is unrecorded: the merge stays before this stamp.
  alignas(64) std::atomic<uint64_t> hold;
  // These count for the whole image, in its first ring.
  std::atomic<uint64_t> release_allowance;  // Bytes to give back to the kernel between two waits for the collector.
  std::atomic<uint64_t> lost;
  std::atomic<uint64_t> stacks_checked;
  std::atomic<uint64_t> stacks_differing;
};

constexpr uint64_t slot_offset(uint32_t slot) { return sizeof(Control) + slot * slot_bytes; }
constexpr uint64_t ring_words(uint32_t bytes) { return (bytes - sizeof(RingHeader)) / sizeof(uint64_t); }
inline uint64_t* words_of(RingHeader* ring) { return reinterpret_cast<uint64_t*>(ring + 1); }

// Sleeps while the word is 1.
inline void sleep_on(std::atomic<uint32_t>& word, long nanoseconds) {
  const timespec timeout{0, nanoseconds};
  sys(SYS_futex, &word, FUTEX_WAIT, 1, &timeout);
}

inline void wake(std::atomic<uint32_t>& word) {
  if (word.load() != 0 && word.exchange(0) != 0) sys(SYS_futex, &word, FUTEX_WAKE, 1);
}

// Writes the abstract socket's name, and gives its length.
inline unsigned door_name(uint64_t door, char* name) {
  unsigned length = 0;
  name[length++] = '\0';
  for (const char* c = memory_name; *c != '\0'; ++c) name[length++] = *c;
  for (; door != 0; door >>= 4) name[length++] = static_cast<char>('a' + (door & 15));
  return length;
}

}  // namespace tinyprof::channel
