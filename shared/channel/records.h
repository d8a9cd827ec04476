// What a ring holds. A record is whole 64-bit words, and never wraps around the ring's end:
//
//   | Head | stamp | fixed words, by type | `extra` words: return addresses, outermost first, or text |
//
// A stack is sent as a difference from the ring's previous one: keep its outer `keep` frames, then add these. A
// frequent stack can instead be given a number once, and then be sent as that number; such a "known stack" leaves the
// previous stack unchanged.
#pragma once

#include <cstdint>

#include "shared/channel/call.h"

namespace tinyprof::channel {

inline constexpr uint32_t max_stack_depth = 511;  // v3 allows 512 addresses, and repeats the first.
inline constexpr uint32_t max_text_bytes = 48 << 10;
inline constexpr uint64_t signal_frame_bit = 1ULL << 63;  // Set in the address of a signal trampoline.

// The upper bits of `keep`, in the records of heap calls. Known stacks are numbered from 0, for each ring.
inline constexpr uint32_t max_known_stacks = 1 << 13;
inline constexpr uint32_t known_stack = 1 << 15;  // The lower bits are its number.
inline constexpr uint32_t stack_to_know = 1 << 14;
inline constexpr uint32_t first_stack_to_know = stack_to_know | 1 << 13;  // Also restarts the numbering.
constexpr uint32_t number_in(uint32_t keep) { return keep % max_known_stacks; }

enum class Type : uint8_t {
  padding = 1,  // One word. The next record is at the ring's start.
  allocate,
  free,
  reallocate,
  page,
  annotation,
  message,
};

enum Flag : uint8_t {
  wraps = 1,         // An operator that called malloc or free.
  has_children = 2,  // Ends the call that the last first_child began.
  child = 4,         // A page operation inside a heap call.
  first_child = 8,
  call_failed = 16,
  unsampled = 32,       // Recorded only for its children.
  truncated = 64,       // The stack reached max_stack_depth.
  no_unwind_info = 128  // The stack ends at code that has none.
};

struct Head {
  Type type;
  Call call;
  uint8_t flags;
  uint8_t alignment_log2;  // 0: none was asked for.
  uint16_t keep;
  uint16_t extra;
};

// Stamps order records between rings. One that acquires memory is taken after the real call, and one that releases
// memory before it.
struct Allocate {
  uint64_t address;
  uint64_t size;
};
struct Free {
  uint64_t address;
};
// With `address` 0 and no failure, this is a free that had to be stamped later than it happened (after a module
// message). `release_stamp` keeps its real time.
struct Reallocate {
  uint64_t address;
  uint64_t size;
  uint64_t old_address;
  uint64_t release_stamp;
};

// The heap call that a thread is forwarding, in one word.
struct EnclosingCall {
  Call call;
  uint8_t flags;
  uint64_t size : 48;
};

struct Page {
  uint64_t address;
  uint64_t size;
  uint64_t old_address;
  uint64_t old_size;
  uint64_t release_stamp;
  uint32_t protection;
  uint32_t page_flags;
  EnclosingCall parent;
};

// A report of a custom allocator.
enum class Action : uint32_t { begin, allocated, freed, reset, destroyed };
struct Annotation {
  uint64_t address;
  uint64_t size;
  uint32_t allocator;
  Action action;
};

// Everything that is rare and has no stack. The text is strings, each ended by a NUL.
enum class Topic : uint32_t {
  image,        // pid, parent pid, parent's image key, pid namespace or 0; executable, cwd, allocator, argv...
  thread,       // thread id. The detail is 1 on a ring for the signal handlers of a known thread.
  module,       // start, end, bias, 1 for the agent itself; build id in hex, path
  unload,       // start
  blind_spot,   // Obstacle
  exec,         // pid, parent pid, BlindSpot; path, cwd, argv...
  exec_failed,  // pid
  exit,         // pid, status
  child_ended,  // pid, exit code, signal or 0
  scope_enter,  // label
  scope_exit,
  mark,       // name
  allocator,  // number, kind; name
  releasing,  // bytes. They are about to go back to the kernel.
  file,       // See file_records.h.
};
enum class Origin : uint32_t { exec, fork, attach };  // The `detail` of Topic::image is Origin | Obstacle << 8.

struct Message {
  Topic topic;
  uint32_t detail;
  uint64_t values[4];
};

// Why a program, or a part of what it does, cannot be observed.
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
  not_followed,
  old_glibc,
  seccomp,
  no_room,       // For our variables.
  nothing_runs,  // The loader only lists the libraries, as for ldd. Nothing is missed.
  heap_destroyed,
};

// With these blind spots the agent may be loaded and report the image, but it hooks no allocator.
constexpr bool hides_heap(BlindSpot blind_spot) {
  return blind_spot == BlindSpot::sanitizer || blind_spot == BlindSpot::other_libc ||
         blind_spot == BlindSpot::old_glibc;
}

template <class Fixed>
inline constexpr uint32_t words_in = 2 + sizeof(Fixed) / sizeof(uint64_t);

static_assert(sizeof(Head) == 8 && sizeof(EnclosingCall) == 8);
static_assert(words_in<Free> == 3 && words_in<Allocate> == 4, "the common records are small");

}  // namespace tinyprof::channel
