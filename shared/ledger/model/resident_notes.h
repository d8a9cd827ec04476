// The notes on resident memory: cheap samples of the kernel's counters, and snapshots of which pages are present.
// Sizes are in bytes. See docs/ledger.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shared/base/fields.h"
#include "shared/base/mapping_kind.h"
#include "shared/base/spans.h"
#include "shared/freestanding/saturating.h"
#include "shared/ledger/model/event.h"

namespace tinyprof::ledger {

// The unit in which notes count pages. It belongs to the format, whatever the machine's page size.
inline constexpr uint64_t page_bytes = 4096;
constexpr uint64_t page_floor(uint64_t address) { return address & ~(page_bytes - 1); }
constexpr uint64_t page_ceil(uint64_t address) { return page_floor(address + page_bytes - 1); }

// The profiler's own part of RSS.
struct ProfilerBytes {
  uint64_t anonymous = 0;  // The agent's data and tables.
  uint64_t mapped = 0;     // Its code and rings.
  [[nodiscard]] uint64_t total() const { return anonymous + mapped; }
  bool operator==(const ProfilerBytes&) const = default;
};

// The resident pages of one file or piece of shared memory, so that a tree can count them once.
struct MappedFile {
  uint64_t id = 0;  // Identifies the file, and is the same in every process.
  // The offsets between which the pages lie. Processes use much the same pages of a program or library, so there these
  // are 0 and `resident`.
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t resident = 0;
  bool operator==(const MappedFile&) const = default;
  TINYPROF_FIELDS(id, start, end, resident);
};
inline constexpr size_t max_mapped_files = 16;

uint64_t resident_bytes_of(std::span<const MappedFile> files);

struct SampleNote {
  static constexpr std::string_view topic = "memory_sample";
  uint64_t rss = 0;
  uint64_t peak_rss = 0;  // The kernel's high-water mark.
  uint64_t anonymous = 0;
  uint64_t file = 0;
  uint64_t shared = 0;
  uint64_t swap = 0;
  uint64_t threads = 0;
  std::optional<uint64_t> descriptors;         // None if /proc refused, or is slow to count them.
  std::optional<uint64_t> pss;                 // Expensive to measure, so only some samples have it.
  std::optional<uint64_t> sampling_ns;         // In an image's last sample: the processor time that sampling it took.
  std::optional<ProfilerBytes> profiler = {};  // None in recordings of earlier releases.
  std::optional<uint64_t> shared_anonymous = {};  // In a fork: what another process has too, as last measured.
  std::optional<uint64_t> most_copied = {};       // In a fork: the most that its page faults can have copied.
  std::vector<MappedFile> files = {};             // The largest, in a sample that comes with a snapshot.
  bool operator==(const SampleNote&) const = default;

  [[nodiscard]] uint64_t program_rss() const { return excess(rss, profiler.value_or(ProfilerBytes{}).total()); }
};

// For an image that ended with no sample at its end, which may be noticed much later.
struct LastSeenNote {
  static constexpr std::string_view topic = "memory_last_seen";
  uint64_t time_ns = 0;  // Of the last reading of its memory.
  TINYPROF_FIELDS(time_ns);
};

// A file of /proc that could not be read. Once for each.
struct RefusalNote {
  static constexpr std::string_view topic = "memory_refusal";
  std::string file;  // "smaps", "pagemap" or "mem".
  std::string cause;
  TINYPROF_FIELDS(cause, file);
};

enum class SnapshotCause : uint8_t {
  none,
  high,  // RSS or the heap is at a new high.
  periodic,
  mark,  // The newest one.
  exit,
  exec,
  detach,
};
constexpr auto names_of(SnapshotCause) { return name_list("", "high", "periodic", "mark", "exit", "exec", "detach"); }

// Which pages of a process were resident at one moment. It follows a SampleNote of the same moment. In every list, the
// spans are sorted and do not overlap.
struct Snapshot {
  static constexpr std::string_view topic = "memory_snapshot";

  // One of the kernel's mappings.
  struct Region {
    Span span;
    std::string permissions;
    MappingKind kind = MappingKind::anonymous;
    std::string path;
    uint64_t resident = 0;  // For anonymous memory, `present` says where, or as much of that as could be found.
    uint64_t written = 0;   // Of a file's resident bytes: the private copies that writes have made.
    uint64_t shared = 0;    // Of anonymous memory in a fork, if there is `sharing`: what another process has too.
    bool operator==(const Region&) const = default;

    [[nodiscard]] bool is_anonymous() const {
      return kind == MappingKind::anonymous || kind == MappingKind::heap || kind == MappingKind::stack;
    }
  };

  // The used part of one of the aligned blocks, usually of 64 MiB, that make up glibc's thread arenas.
  struct ArenaHeap {
    Span span;
    uint64_t arena = 0;  // The address of its arena's first heap.
    bool newest = false;
    // Where the arena's top chunk begins, in its newest heap. 0 before glibc 2.43, whose fast bins may yet join it.
    uint64_t top = 0;
    bool operator==(const ArenaHeap&) const = default;
  };

  // What only smaps tells. Parts of RSS.
  struct Sharing {
    uint64_t shared_anonymous = 0;  // Pages that another process has too, as after a fork.
    uint64_t lazy_free = 0;         // Given up with MADV_FREE, and not yet taken.
    uint64_t huge = 0;              // In transparent huge pages.
    bool operator==(const Sharing&) const = default;
  };

  SnapshotCause cause = SnapshotCause::none;
  uint32_t waiter = 0;  // The thread that waited while the snapshot was taken, or 0 if the process kept running.
  std::optional<Sharing> sharing;
  std::vector<Region> regions;
  std::vector<Span> present;
  std::vector<Span> statics;   // The zero-filled ends of programs and libraries.
  std::vector<Span> stacks;    // Of threads whose creation the ledger may not have.
  std::vector<Span> initial;   // Anonymous memory that is older than the ledger.
  std::vector<Span> touched;   // The present pages of `initial` that were not so at the fork or the attach.
  std::vector<Span> profiler;  // The agent's code, data and rings.
  std::vector<ArenaHeap> arena_heaps;
  std::vector<uint32_t> threads;  // The living ones.
  bool operator==(const Snapshot&) const = default;
};

ProfilerBytes profiler_bytes_of(const Snapshot& snapshot);

Note note_of(const SampleNote& sample);
// As many as it takes to keep each JSONL line below v3's 64 KiB.
std::vector<Note> notes_of(const Snapshot& snapshot);

// These throw the Error InvalidNote.
SampleNote parse_sample(const Note& note);
// Adds one of a snapshot's notes to `snapshot`, which starts empty. True if it was the last.
bool add_piece(Snapshot& snapshot, const Note& note);

}  // namespace tinyprof::ledger
