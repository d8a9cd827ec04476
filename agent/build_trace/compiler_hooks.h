// --compiler-traces: asks Clang and LLD for their time traces, and has them written into the recording.
//
// The option is added inside the compiler's own process, on the way to its main(). So the compiler is found however
// it was started, and the command line that the build and the recording see is the user's.
#pragma once

namespace tinyprof::agent {

// Whether this process may write a trace, so that its opens must be seen.
bool start_compiler_hooks();
// Call it only once opens are hooked. Otherwise the trace would be left beside the build's output.
void ask_compiler_for_trace();

// Before each open. If it is of a trace that we asked for, gives a descriptor to write to instead; otherwise -1.
long open_compiler_trace(const char* path, int flags);

}  // namespace tinyprof::agent
