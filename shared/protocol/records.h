// What a ring holds. A record is whole 64-bit words, and never wraps around the ring's end:
//
//   | Head | stamp | fixed words, by type | `extra` words: return addresses, outermost first, or text |
//
// A stack is sent as a difference from the ring's previous one: keep its outer `keep` frames, then add these. A
// frequent stack can instead be given a number once, and then be sent as that number; such a "known stack" leaves the
// previous stack unchanged.
#pragma once

#include <cstdint>

#include "shared/protocol/call.h"
#include "shared/protocol/messages.h"

namespace tinyprof::protocol {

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
  python_stack,  // See python.h.
};

enum RecordFlag : uint8_t {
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

template <class Fixed>
inline constexpr uint32_t words_in = 2 + sizeof(Fixed) / sizeof(uint64_t);

static_assert(sizeof(Head) == 8 && sizeof(EnclosingCall) == 8);
static_assert(words_in<Free> == 3 && words_in<Allocate> == 4, "the common records are small");

}  // namespace tinyprof::protocol
