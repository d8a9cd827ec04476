// Lets the runner and the analyzer say that memory has run out, which takes a little memory too.
#pragma once

#include <exception>
#include <string>

namespace tinyprof {

// For `main`. Sets a reserve aside. Where std::bad_alloc cannot be caught, the process then names the cause and exits
// with `status`, in place of aborting.
void prepare_for_out_of_memory(int status);

// Gives the reserve up, and throws std::bad_alloc. Also for a C library that reports a failed allocation.
[[noreturn]] void throw_out_of_memory();

// Names the cause and exits, with no destructor run. Abseil's tables crash in theirs after they have failed to grow.
[[noreturn]] void exit_out_of_memory();
// One half-written file for that to remove, or null.
void remove_on_exit_for_memory(const char* path);

// what(), in plain words where the exception means that memory has run out.
std::string message_of(const std::exception& error);

}  // namespace tinyprof
