// What the replay learns about one ledger besides its operations, and its verdict.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analyzer/definitions/names.h"
#include "analyzer/definitions/stacks.h"
#include "analyzer/definitions/threads.h"
#include "shared/base/digest.h"
#include "shared/base/error.h"
#include "shared/base/units.h"
#include "shared/ledger/model/coverage.h"
#include "shared/ledger/model/notes.h"
#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::analyzer {

// Why a verdict is incomplete. With --strict it becomes an Error of the same name.
struct Reason {
  std::string name;
  std::string cause;
  std::string place;
  std::string remedy = {};       // May be empty.
  bool figures_partial = false;  // Events are missing, and not merely frames or names.
  std::string code = {};         // Which kind of blind spot it is.

  // An allocator was not seen, though the process and its children were, and so was their RSS.
  [[nodiscard]] bool hides_only_heap() const {
    return name == "HeapNotRecorded" || code == "own_allocator" || code == "unseen_heap" || code == "dlmopen";
  }
  // The same, or a whole program was not seen.
  [[nodiscard]] bool hides_heap() const {
    return hides_only_heap() || (name == "BlindSpot" && code != "patching_refused" && code != "files_unseen" &&
                                 code != "unseen_frees" && code != "scope_limit");
  }
};

inline Error refusal(const Reason& reason) { return {reason.name, reason.cause, reason.place}; }

inline Reason heap_not_recorded(std::string place) {
  return {"HeapNotRecorded", "this run did not record allocations", std::move(place), "run tinyprof-run with --preload",
          true};
}

inline Reason events_lost(uint64_t count, std::string place) {
  return {"IncompleteEventSequence", "the recorder counted " + format_count(count) + " events that it lost",
          std::move(place), "a lost free shows as a leak", true};
}

struct Mark {
  std::string name;
  uint64_t seq = 0;
  uint64_t time_ns = 0;
};

struct Scan {
  ledger::ScanNote note;
  uint64_t seq = 0;
  uint64_t time_ns = 0;
};

// Fills as the replay goes. Variables of this type are called `ledger`, since it is all that reports see of one.
// The verdict and the names are ready only at the end.
struct ReplayResult {
  std::filesystem::path path;
  std::optional<ledger::ProcessNote> process;  // None in a ledger of another writer.
  std::optional<ledger::EndNote> end;
  std::optional<Digest> executable;
  ledger::Coverage coverage;
  Stacks stacks;
  Names names;
  std::map<uint32_t, std::string> scopes{{0, "root"}};  // Paths, by id.
  std::vector<Mark> marks;
  std::vector<Scan> scans;
  Threads threads;
  std::optional<std::string> pool;  // Window::pool.

  uint64_t events = 0;
  uint64_t start_ns = 0;  // The times of the first and last events.
  uint64_t end_ns = 0;
  uint64_t untracked_frees = 0;             // Of blocks from before a fork or an attach.
  std::optional<uint64_t> window_start_ns;  // The times of its first event, and of the first after it.
  std::optional<uint64_t> window_end_ns;

  // Checkpoints stand for these parts of `events`.
  struct Skipped {
    uint64_t events = 0;
    uint64_t from_ns = 0;  // 0: from the first that there is.
    uint64_t to_ns = 0;
  };
  std::vector<Skipped> skipped;
  uint64_t dropped_events = 0;
  uint64_t events_from_ns = 0;    // Every event from this time on is there.
  bool has_unread_scans = false;  // `scans` may lack some.

  bool is_whole_run = false;    // The run had no other image, so what wait4 told of the run is of this one.
  std::vector<Reason> reasons;  // None: complete. An invalid ledger is an Error instead.

  [[nodiscard]] bool complete() const { return reasons.empty(); }
  // When the image was found to be exiting or dead. None if it outlived the recording.
  [[nodiscard]] std::optional<uint64_t> ended_ns() const {
    if (!end || end->how == ledger::EndKind::detach) return std::nullopt;
    return end->ended_ns.value_or(end_ns);
  }
  [[nodiscard]] int32_t pid() const { return process ? process->pid : 0; }
  [[nodiscard]] bool heap_recorded() const { return !process || process->heap_recorded; }
  // Above 0, only sampled blocks were recorded. A pool's blocks are never sampled.
  [[nodiscard]] uint64_t sample_bytes() const { return process && !pool ? process->sample_bytes : 0; }
};

// The first operation that named a parent which has not come.
struct Orphan {
  ledger::Event event;  // With no `detail`.
  StackIndex stack = 0;
  uint64_t return_address = 0;
  std::string place;
};

// The refusal of a ledger in which operations name parents that never come, with the evidence for each.
class DanglingParents : public Error {
 public:
  struct Evidence {
    ReplayResult ledger;
    std::vector<Orphan> orphans;  // By the missing parent's id.
  };

  DanglingParents(const Error& error, std::shared_ptr<const Evidence> evidence)
      : Error(error), evidence_(std::move(evidence)) {}

  [[nodiscard]] const Evidence& evidence() const { return *evidence_; }

 private:
  std::shared_ptr<const Evidence> evidence_;
};

}  // namespace tinyprof::analyzer
