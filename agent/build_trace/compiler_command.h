// Tells Clang and LLD from other programs, and decides whether one can be asked for a time trace without changing
// anything else that it writes.
#pragma once

#include <cstdint>

namespace tinyprof::agent {

// An option that only restates the default, in a spelling of our own. The driver hands it to the `clang -cc1` that it
// starts, which thus knows that the trace is ours and not the user's.
inline constexpr char own_trace_mark[] = "-ftime-trace-granularity=0x1f4";

struct CompilerCommand {
  enum class Trace : uint8_t {
    none,
    to_ask_for,
    asked_by_driver,
    asked_by_user,
  };

  const char* backend = nullptr;  // "Clang" or "LLD"; null for any other program.
  bool is_clang = false;
  bool takes_trace_path = false;  // Clang 16 and later. The others name the trace after their output.
  Trace trace = Trace::none;
  const char* why_untraced = nullptr;  // Why the trace is `none`, if there would have been one to see.
  int fixed_arguments = 1;             // Those that must stay first.
};

// `executable` has its links resolved. Reads the response files that the arguments name.
CompilerCommand examine_command(const char* executable, char* const* argv);

}  // namespace tinyprof::agent
