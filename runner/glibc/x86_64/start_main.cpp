#include "runner/glibc/start_main.h"

#include <array>

namespace tinyprof::runner {

// Only `main` has a result, which goes on to `exit`.
bool is_call_of_main(const proc::RemoteMemory& memory, uint64_t call) {
  constexpr std::array<uint8_t, 2> result_to_argument{0x89, 0xc7};  // mov %eax, %edi
  return memory.get<std::array<uint8_t, 2>>(call + 1) == result_to_argument;
}

}  // namespace tinyprof::runner
