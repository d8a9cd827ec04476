// What a scan found, and the notes that carry it. It is sums, names and block ids, and never the program's data.
//
//   lost_blocks...  scan  (other events)  scan_names...  scan_named
//
// The `scan` note stands at the moment of the scan: the blocks that are live there are the ones that it judged. Names
// take longer, so they follow, and only if there is anything to name. The lists of the notes with dots are joined.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shared/ledger/model/notes.h"

namespace tinyprof::ledger {

enum class ScanCause : uint8_t { exit, detach, request };
constexpr auto names_of(ScanCause) { return name_list("exit", "detach", "request"); }

struct ScanNote {
  static constexpr std::string_view topic = "scan";
  uint32_t number = 0;  // From 1, in each ledger.
  ScanCause cause = ScanCause::exit;
  uint64_t pause_ns = 0;
  uint64_t lost_bytes = 0;
  uint64_t lost_blocks = 0;
  uint64_t reachable_bytes = 0;
  uint64_t reachable_blocks = 0;
  bool with_retainers = false;
  // One block for each thread that has ended and was neither joined nor detached, by the stack that started it. These
  // are reachable, as the thread could still be joined.
  std::vector<EndNote::Unjoined> unjoined;
  uint64_t unjoined_stack_bytes = 0;  // The address space of those threads' stacks.
  TINYPROF_FIELDS(number, cause, pause_ns, lost_bytes, lost_blocks, reachable_bytes, reachable_blocks, with_retainers,
                  unjoined, unjoined_stack_bytes);
};

struct LostBlocks {
  static constexpr std::string_view topic = "lost_blocks";

  // A set of stacks: its own, and those of its parents, which come before it in the list.
  struct Ancestry {
    std::vector<uint32_t> stacks;
    std::vector<uint32_t> parents;
    TINYPROF_FIELDS(stacks, parents);
  };

  // Lost blocks that are alike in all of this. A lost structure has one head: the block that no other lost block points
  // to or, in a cycle, the oldest. The rest of it is lost indirectly.
  struct Group {
    uint32_t stack = 0;
    uint32_t head = 0;  // The group of the head, which is this one or an earlier one.
    // The stacks of these blocks and of every lost block that leads to them. A suppression of any covers the group.
    uint32_t ancestry = 0;
    uint32_t type = 0;  // For ScanNames::type_name.
    uint64_t bytes = 0;
    uint64_t blocks = 0;
    TINYPROF_FIELDS(stack, head, ancestry, type, bytes, blocks);
  };

  // Blocks of one group. Each `allocation_id` is the one before, or 0, plus its step. Of a `new` that called `malloc`,
  // it is the id of the `new`.
  struct Members {
    uint32_t group = 0;
    std::vector<int64_t> id_steps;
    TINYPROF_FIELDS(group, id_steps);
  };

  std::vector<Ancestry> ancestries;
  std::vector<Group> groups;
  std::vector<Members> members;
  TINYPROF_FIELDS(ancestries, groups, members);
};

enum class RootKind : uint8_t {
  variable,      // `name` is its symbol.
  module_data,   // A module's data that has no symbol. `name` is the module's file name.
  thread,        // Its stack, registers and thread-local storage. `name` is "thread ID (NAME)".
  kernel,        // `name` says where, such as "epoll data".
  earlier_heap,  // The blocks from before the fork or the attach.
  mapping,       // Any other memory. `name` is the file's path, or "anonymous mapping".
  several,       // No one root holds these blocks. `name` joins two of those that do.
};
constexpr auto names_of(RootKind) {
  return name_list("variable", "module_data", "thread", "kernel", "earlier_heap", "mapping", "several");
}

struct ScanNames {
  static constexpr std::string_view topic = "scan_names";

  struct Root {
    RootKind kind = RootKind::variable;
    std::string name;  // Ready to be shown, whatever the kind.
    std::string file;  // Where a variable is defined, if that is known.
    uint32_t line = 0;
    TINYPROF_FIELDS(kind, name, file, line);
  };

  // A node of the heap's dominator tree, summed by stack and type. It stands after its parent. A recursive structure,
  // such as a list, is one node, with a child for each other stack that is part of the recursion.
  struct Retainer {
    uint32_t root = 0;
    std::optional<uint32_t> parent;  // None directly below the root.
    uint32_t stack = 0;
    uint32_t type = 0;
    uint64_t bytes = 0;  // Of its own blocks.
    uint64_t blocks = 0;
    TINYPROF_FIELDS(root, parent, stack, type, bytes, blocks);
  };

  std::vector<std::string> types;
  std::vector<Root> roots;
  std::vector<Retainer> retainers;  // Their bytes add up to the scan's reachable bytes.
  TINYPROF_FIELDS(types, roots, retainers);

  // The C++ class, or empty. Types count from 1, and two may have one name.
  [[nodiscard]] std::string_view type_name(uint32_t type) const {
    return type == 0 || type > types.size() ? std::string_view() : types[type - 1];
  }
};

// Template names can run to megabytes. This cuts one so that several fit a note.
std::string fitting_name(std::string_view name);

struct ScanNamedNote {
  static constexpr std::string_view topic = "scan_named";
  uint32_t number = 0;
  TINYPROF_FIELDS(number);
};

std::vector<Note> notes_of(const ScanNote& scan, const LostBlocks& lost);
std::vector<Note> notes_of(uint32_t scan_number, const ScanNames& names);

// Puts the notes of a ledger's scans together again.
class ScanReader {
 public:
  enum class Completed : uint8_t { nothing, scan, names };

  // Takes every note of the ledger. Throws the Error InvalidNote, also for an index that is out of range or order.
  Completed add(const Note& note);

  // After Completed::scan.
  [[nodiscard]] const ScanNote& scan() const { return scan_; }
  LostBlocks take_lost() { return std::move(lost_); }
  // After Completed::names.
  [[nodiscard]] uint32_t named_scan() const { return named_scan_; }
  ScanNames take_names() { return std::move(names_); }

 private:
  ScanNote scan_;
  LostBlocks lost_, lost_so_far_;
  uint32_t named_scan_ = 0;
  ScanNames names_, names_so_far_;
};

}  // namespace tinyprof::ledger
