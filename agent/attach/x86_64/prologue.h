// Moves the first instructions of a function elsewhere, so that a jump can take their place.
#pragma once

#include <cstdint>
#include <span>

namespace tinyprof::agent {

inline constexpr unsigned near_jump_size = 5;
inline constexpr unsigned max_moved_size = 48;

// `code` is the function from the place of the jump to its end. Writes instructions that do the same when they are run
// at `destination`, and then go on in the function. False if that is not certain: only the instructions that compilers
// start functions with are known. A moved call returns into the function, where its instruction no longer precedes the
// return address; so whoever looks for it there must not allow that.
enum class Calls : bool { refused, moved };
bool move_prologue(std::span<const uint8_t> code, uint64_t destination, std::span<uint8_t, max_moved_size> moved,
                   Calls calls = Calls::refused);

}  // namespace tinyprof::agent
