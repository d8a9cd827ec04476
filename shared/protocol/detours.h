// Detours as the runner plans them. It reads symbols and decodes instructions, and the agent only writes the bytes.
#pragma once

#include <atomic>
#include <cstdint>

#include "shared/protocol/entry_points.h"
#include "shared/protocol/messages.h"
#include "shared/protocol/records.h"

namespace tinyprof::protocol {

inline constexpr unsigned detour_jump_size = 5;

// The first instructions of a function, which a jump is to replace.
struct MovedStart {
  // A function that is a lone `ret` has no room for a jump. Its callers are changed instead, and `trampoline` leads to
  // it.
  enum Patch : uint8_t {
    entry,
    caller,   // The direct call or jump at jump_address().
    symbols,  // Its dynamic symbols, and the GOT entries that are bound to it.
  };

  uint64_t function;
  int64_t jump_offset;  // At an entry: past a landing pad for indirect calls, which stays.
  uint64_t rel32s;      // A bit for each offset in `trampoline` of a field that is relative to the instruction pointer.
  // Does what those instructions do, and goes on in the function. It is assembled as if it stood at `function`.
  uint8_t trampoline[40];
  uint8_t original[detour_jump_size];  // The agent writes the jump only over these bytes.
  Patch patch;
  // The trampoline pushes a return address itself, so that the callee returns into the function. A shadow stack forbids
  // that, and no call instruction precedes that address any more.
  bool moves_call;

  [[nodiscard]] uint64_t jump_address() const { return function + jump_offset; }
};

// Detours come in sets: the functions of a module's heap, or of one pool. The agent installs all of a set or
// none. A set is known by its first function.
struct PlannedDetour {
  MovedStart start;
  uint64_t module_bias;
  EntryKind kind;
  bool begins_set;
  // Its callers may have been compiled with it, and then keep values in registers that they know it to leave alone.
  bool saves_registers;
};

// Asks for the detours of modules that have just been announced, and whose code has not run. The payload is room for a
// DetourAnswer, which the collector writes before it releases the record.
struct DetourRequestMessage {
  static constexpr uint64_t all_modules = ~0ULL;
  Topic topic = Topic::detour_request;
  uint64_t module_bias;
};

struct DetourAnswer {
  static constexpr uint32_t capacity = 512;
  static constexpr uint64_t awaited = ~0ULL;
  // The collector changes `awaited` to the number of detours, unless the agent has given up and changed it to 0.
  std::atomic<uint64_t> count;
  PlannedDetour detours[capacity];
};
static_assert(sizeof(DetourAnswer) <= max_text_bytes);

// What has come of a set. It is sent again in each forked child.
struct DetourSetMessage {
  Topic topic = Topic::detour_set;
  uint32_t pool = 0;  // The Annotation::allocator of a pool's records.
  uint64_t first_function;
  uint8_t installed;
};

}  // namespace tinyprof::protocol
