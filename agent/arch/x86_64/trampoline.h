// Builds a trampoline: a relocated copy of a function's first instructions, which a jump is about to overwrite.
#pragma once

#include <cstdint>
#include <span>

namespace tinyprof::agent {

inline constexpr unsigned near_jump_size = 5;
inline constexpr unsigned max_trampoline_size = 48;

// `code` is the function from the place of the jump to its end. Writes instructions that do the same when they are run
// at `destination`, and then go on in the function. False if that is not certain: only the instructions that compilers
// start functions with are known. A relocated call returns into the function, where no call instruction precedes the
// return address any more. Code that inspects the bytes before a return address must pass Calls::refused.
enum class Calls : bool { refused, relocated };
bool build_trampoline(std::span<const uint8_t> code, uint64_t destination,
                      std::span<uint8_t, max_trampoline_size> trampoline, Calls calls = Calls::refused);

}  // namespace tinyprof::agent
