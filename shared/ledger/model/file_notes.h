// The notes of --files and --compiler-traces. Their times are nanoseconds since the run began.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shared/base/fields.h"
#include "shared/ledger/model/notes.h"

namespace tinyprof::ledger {

// In each ledger of a run with either flag, so that a layer that was off is not mistaken for no activity.
struct FileOptionsNote {
  static constexpr std::string_view topic = "file_options";
  bool files = false;
  bool compiler_traces = false;
  TINYPROF_FIELDS(files, compiler_traces);
};

struct OpenNote {
  static constexpr std::string_view topic = "open";
  uint64_t time_ns = 0;  // When the call began.
  std::string path;      // Absolute, and with its links resolved wherever /proc can tell.
  uint32_t flags = 0;
  int32_t fd = 0;
  int32_t child_pid = 0;  // Not 0 if a vfork child made the call, before it had a ledger of its own.
  TINYPROF_FIELDS(time_ns, path, flags, fd, child_pid);
};

struct RenameNote {
  static constexpr std::string_view topic = "rename";
  uint64_t time_ns = 0;
  std::string from;
  std::string to;
  int32_t child_pid = 0;
  TINYPROF_FIELDS(time_ns, from, to, child_pid);
};

// Some of the phases in one time trace, in no particular order.
struct CompilerPhasesNote {
  static constexpr std::string_view topic = "compiler_phases";
  struct Phase {
    std::string name;
    std::string category;
    std::string detail;
    uint32_t thread = 0;
    uint64_t start_ns = 0;
    uint64_t duration_ns = 0;
    TINYPROF_FIELDS(name, category, detail, thread, start_ns, duration_ns);
  };
  std::string backend;  // "Clang" or "LLD".
  std::vector<Phase> phases;
  TINYPROF_FIELDS(backend, phases);
};

// A compiler or linker that ran and gave no phases.
struct CompilerUntracedNote {
  static constexpr std::string_view topic = "compiler_untraced";
  std::string cause;
  TINYPROF_FIELDS(cause);
};

}  // namespace tinyprof::ledger
