// The memory that a run's agents share with its collector: one control block, then slots for the rings.
//
//   | Control | slot 0: RingHeader, words... | slot 1: RingHeader, words... | ...
//
// A slot holds one ring or, in a process with very many threads, is divided among several of the smallest size.
// A process maps the control block and its own rings. The profiled program can overwrite both, so the collector
// checks whatever it reads, and the agent keeps private copies of every value that its own control flow depends on.
#pragma once

#include <linux/futex.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>

#include "shared/syscalls/agent_syscalls.h"

namespace tinyprof::protocol {

inline constexpr uint32_t layout_version = 7;
inline constexpr uint32_t max_slots = 32768;
inline constexpr uint64_t slot_bytes = 2 << 20;
inline constexpr uint64_t min_ring_bytes = 128 << 10;           // Header included.
inline constexpr uint64_t first_release_allowance = 256 << 10;  // While RingHeader::release_allowance is 0.
inline constexpr uint32_t rings_in_divided_slot = slot_bytes / min_ring_bytes;
inline constexpr char memory_name[] = "tinyprof";

struct Settings {
  uint64_t cookie = 0;
  uint64_t sample_bytes = 0;
  uint64_t sample_seed = 0;
  uint32_t version = layout_version;
  uint32_t slots = 0;
  uint64_t agent_bytes = 0;  // The size of the file at `agent_path`.
  bool attached = false;     // The processes were not started for the recording, and will outlive it.
  bool heap = false;
  bool files = false;
  bool scan_at_exit = false;
  bool synchronized_tsc = false;  // The kernel trusts the time stamp counter across processors.
  bool check_unwinder = false;
  bool libunwind = false;        // It takes every stack.
  char agent_path[1024] = {};    // As LD_PRELOAD needs it.
  char trace_folder[1024] = {};  // Where compilers write their time traces. Empty: they are not asked to.
};

// Why a process was not recorded. These are counted in the control block, since the process has no ring to report in.
enum class Refusal : uint8_t {
  no_ring,         // No slot was free, or none could be mapped.
  seccomp,         // Its filter forbids the calls that map one.
  no_fork_guard,   // The kernel refused both MADV_WIPEONFORK and MADV_DONTFORK.
  ring_gone,       // The ring was taken from it, or overwritten.
  unknown_filter,  // Counted through Session::refusal_pipe.
  count,
};

// A bit for each slot.
using SlotBitmap = std::atomic<uint64_t>[max_slots / 64];

struct alignas(arch::page_size) Control {
  Settings settings;
  // A robust futex of the collector's thread: the kernel sets FUTEX_OWNER_DIED in it if that thread is killed.
  alignas(64) std::atomic<uint32_t> collector;
  std::atomic<uint32_t> images;      // Hands out image keys.
  std::atomic<uint32_t> slots_used;  // One past the highest slot ever claimed.
  std::atomic<uint32_t> offers;      // Changes after a bit of `offered` has been set.
  // The key of the image that is being scanned, or 0. That image does not exit meanwhile, and the others know why the
  // collector does not answer.
  std::atomic<uint32_t> scanned_image;
  std::atomic<uint32_t> fetching;  // Not 0 while the collector waits for a debug file, without which it cannot answer.
  std::atomic<uint32_t> refused[static_cast<unsigned>(Refusal::count)];  // Processes.
  alignas(64) std::atomic<uint32_t> doorbell;                            // A futex. 1 while the collector sleeps.
  alignas(64) SlotBitmap claimed;                                        // Set by an agent, cleared by the collector.
  // An agent "offers" a slot to make the collector look at it: it has a new ring, or a ring that the collector had
  // stopped polling. The agent sets the bit with release order; the collector clears it with acquire order.
  SlotBitmap offered;

  void offer(uint32_t slot) {
    offered[slot / 64] |= 1ULL << slot % 64;
    ++offers;
  }
  void refuse(Refusal why) { ++refused[static_cast<unsigned>(why)]; }
};

// As the kernel keeps it: padded with NULs.
struct ThreadName {
  char text[16];
};

struct alignas(arch::page_size) RingHeader {
  // Written before the slot is offered.
  uint32_t image_key;
  std::atomic<uint32_t> bytes;  // Of this header and the words. Stored last: 0 marks a ring that is not in use.
  uint8_t slot_divided;         // In a slot's first ring.
  uint64_t writer_address;      // The agent's private memory for this ring, so that reports can set it apart.
  uint64_t writer_bytes;
  int64_t thread_facts_offset;  // See ThreadFacts.

  // Positions count words and never wrap. Storing `head` commits every record before it.
  alignas(64) std::atomic<uint64_t> head;  // Release by the agent, acquire by the collector.
  std::atomic<uint64_t> newest_stamp;      // The greatest stamp of any record, stored before `head`.
  // The collector clears this in an idle ring, and soon stops looking at it. A writer that finds 0 offers the slot.
  std::atomic<uint32_t> watched;
  alignas(64) std::atomic<uint64_t> tail;  // Release by the collector, acquire by the agent.
  std::atomic<uint32_t> waiting;           // A futex. 1 while the agent sleeps for `tail` to move.
  // Not 0 while an munmap or mremap is in progress. The merge must not pass this stamp until that call's record is in
  // the ring, since other threads may already be reusing its addresses.
  alignas(64) std::atomic<uint64_t> hold;
  // These count for the whole image, in its first ring.
  // How many bytes the program may return to the kernel before the agent waits for an RSS snapshot.
  std::atomic<uint64_t> release_allowance;
  std::atomic<uint64_t> lost;
  std::atomic<uint64_t> seccomp_loss;    // Not 0 once a seccomp filter has cost an event, a frame or a path.
  std::atomic<uint64_t> stacks_checked;  // Those that libunwind was asked for.
  std::atomic<uint64_t> stacks_differing;
  ThreadName idle_thread_names[64];  // That threads gave themselves while they had no ring.
};

constexpr uint64_t slot_offset(uint32_t slot) { return sizeof(Control) + slot * slot_bytes; }
constexpr uint64_t ring_words(uint32_t bytes) { return (bytes - sizeof(RingHeader)) / sizeof(uint64_t); }
inline uint64_t* words_of(RingHeader* ring) { return reinterpret_cast<uint64_t*>(ring + 1); }

// Sleeps while the word is 1. False if the process may not.
inline bool sleep_on(std::atomic<uint32_t>& word, long nanoseconds) {
  const timespec timeout{0, nanoseconds};
  return syscalls::guarded_syscall<syscalls::Syscall::futex_wait>(&word, &timeout) != -EPERM;
}

inline void wake(std::atomic<uint32_t>& word) {
  if (word.load() != 0 && word.exchange(0) != 0) syscalls::guarded_syscall<syscalls::Syscall::futex_wake>(&word);
}

// Writes the abstract socket's name, and gives its length.
inline unsigned socket_name_of(uint64_t socket_id, char* name) {
  unsigned length = 0;
  name[length++] = '\0';
  for (const char* c = memory_name; *c != '\0'; ++c) name[length++] = *c;
  for (; socket_id != 0; socket_id >>= 4) name[length++] = static_cast<char>('a' + (socket_id & 15));
  return length;
}

}  // namespace tinyprof::protocol
