// Replaces a libc function by overwriting its entry with a jump. The replacement never calls the original, so no
// instruction has to be moved.
#pragma once

#include <cstdint>
#include <cstring>

namespace tinyprof::agent {

struct Jump {
  uint64_t address;
  uint8_t code[14];
  uint8_t size;
};

inline Jump jump_at(uint64_t address, uint64_t target) {
  const auto rel32 = static_cast<int64_t>(target - (address + 5));
  if (rel32 == static_cast<int32_t>(rel32)) {
    Jump near{address, {0xe9}, 5};
    memcpy(near.code + 1, &rel32, 4);
    return near;
  }
  Jump far{address, {0xff, 0x25, 0, 0, 0, 0}, 14};  // jmp *0(%rip)
  memcpy(far.code + 6, &target, sizeof target);
  return far;
}

inline Jump jump_from(uint64_t function, uint64_t target) {
  constexpr uint32_t endbr64 = 0xfa1e0ff3;
  uint32_t first = 0;
  memcpy(&first, reinterpret_cast<const void*>(function), sizeof first);
  return jump_at(first == endbr64 ? function + sizeof first : function, target);
}

}  // namespace tinyprof::agent
