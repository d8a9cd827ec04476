// The typed forms of notes: the facts beyond v3 that a recording carries on `snapshot` events.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shared/base/fields.h"
#include "shared/ledger/model/event.h"
#include "shared/protocol/origin.h"

namespace tinyprof::ledger {

// What a ledger and the receipt both say of a process image.
struct ImageIdentity {
  uint32_t image = 0;         // From 1, in order of appearance in the run.
  uint32_t parent_image = 0;  // The image that forked, spawned or became this one; 0 for the command.
  int32_t pid = 0;
  int32_t parent_pid = 0;
  Origin origin = Origin::unknown;  // After a fork or an attach, frees of unknown blocks are expected.
  std::vector<std::string> argv;
  // Not 0 in a fork of an image with a long command line. `argv` is then cut, and that image has the whole of it.
  uint32_t argv_image = 0;
  std::string cwd;

  ImageIdentity& identity() { return *this; }
};

// The first note of each of our ledgers.
struct ProcessNote : ImageIdentity {
  static constexpr std::string_view topic = "process";
  std::string executable;
  std::string allocator;           // The file that serves malloc; empty without the agent.
  bool heap_recorded = true;       // False when the run did not ask for allocations.
  uint64_t sample_bytes = 0;       // 0: exact.
  uint64_t run_start_unix_ns = 0;  // The wall-clock time of `time_ns` 0.
  // The lowest limit of its cgroup and those above that, when the image began.
  std::optional<uint64_t> memory_limit_bytes;
  TINYPROF_FIELDS(image, parent_image, pid, parent_pid, origin, argv, argv_image, cwd, executable, allocator,
                  heap_recorded, sample_bytes, run_start_unix_ns, memory_limit_bytes);
};

// How an image's recording ended.
enum class EndKind : uint8_t {
  none,  // It has not.
  exit,
  exec,
  detach,  // The image outlived its recording.
};
constexpr auto names_of(EndKind) { return name_list("", "exit", "exec", "detach"); }

// Just before `trace.stop`.
struct EndNote {
  static constexpr std::string_view topic = "end";
  EndKind how = EndKind::none;
  std::optional<int32_t> exit_code;    // 128 plus the signal, for a death by signal.
  std::optional<int32_t> signal = {};  // 0: it ended without exiting, and nobody saw of what.
  // When the image was found to be exiting or dead. A ledger may end later, when its process is reaped.
  std::optional<uint64_t> ended_ns = {};

  // For a process that could not be read at its end: the highest RSS that its parent was told of. It may be that of a
  // descendant.
  std::optional<uint64_t> reaped_peak_rss = {};

  // The blocks that the C library keeps for threads that ended and were neither joined nor detached, for one stack.
  struct Unjoined {
    uint32_t stack = 0;
    uint64_t bytes = 0;
    uint64_t blocks = 0;
    TINYPROF_FIELDS(stack, bytes, blocks);
  };
  std::vector<Unjoined> unjoined = {};
  // Why there was no scan at this end, as a clause such as "it was killed by signal 9". Empty if there was one, and in
  // a ledger from before there were scans.
  std::string not_scanned = {};
  bool oom_killed = false;  // Its cgroup counted a kill by the OOM killer as it died.
  TINYPROF_FIELDS(how, exit_code, signal, ended_ns, reaped_peak_rss, unjoined, not_scanned, oom_killed);
};

// Something that was not observed. It makes the verdict incomplete.
struct BlindSpotNote {
  static constexpr std::string_view topic = "blind_spot";
  std::string code;  // "static", "own_allocator", ...
  std::string cause;
  std::string remedy;
  TINYPROF_FIELDS(code, cause, remedy);
};

// Ranges never overlap: code loaded where other code has been is given addresses of its own, above 2^47.
struct ModuleNote {
  static constexpr std::string_view topic = "module";
  std::string path;
  std::string build_id;  // Lower-case hex, or empty.
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t bias = 0;  // A call address minus this is an address in the ELF file.
  // For a file with no build id, what identifies its debug file (symbols::Checksums). Otherwise 0.
  uint32_t debug_link_crc = 0;
  uint32_t code_crc = 0;
  std::string soname = {};  // The name by which a library is linked, where its file has another. Otherwise empty.
  TINYPROF_FIELDS(path, build_id, start, end, bias, debug_link_crc, code_crc, soname);

  // What tells which library it is: a path or a file name.
  [[nodiscard]] const std::string& identity() const { return soname.empty() ? path : soname; }
};

struct SourceFrame {
  std::string function;  // Demangled; empty if unknown.
  std::string file;
  uint32_t line = 0;
  uint32_t column = 0;
  bool operator==(const SourceFrame&) const = default;
  TINYPROF_FIELDS(function, file, line, column);
};

// Names may come before or after the stacks that use them. An address that has no name is left out.
struct SymbolsNote {
  static constexpr std::string_view topic = "symbols";
  struct Symbol {
    uint64_t address = 0;
    std::vector<SourceFrame> frames;  // Innermost inlined frame first.
    TINYPROF_FIELDS(address, frames);
  };
  std::vector<Symbol> symbols;
  TINYPROF_FIELDS(symbols);
};

struct MarkNote {
  static constexpr std::string_view topic = "mark";
  std::string name;
  TINYPROF_FIELDS(name);
};

// Defined for each type above. from_note throws Error if the JSON does not have the type's shape.
template <class Typed>
Note to_note(const Typed& typed);
template <class Typed>
Typed from_note(const Note& note);

// For a type whose members are all lists: as many notes as it takes to keep each JSONL line below v3's 64 KiB.
template <class Lists>
std::vector<Note> to_notes(const Lists& lists);
// Appends one of those notes.
template <class Lists>
void add_from_note(const Note& note, Lists& lists);

}  // namespace tinyprof::ledger
