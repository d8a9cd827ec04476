// Replays a ledger, or the part of it that a question needs: validates it, follows its blocks, and tells the consumers.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "analyzer/replay/consumer.h"
#include "analyzer/replay/result.h"
#include "analyzer/replay/window.h"
#include "shared/ledger/files/open.h"

namespace tinyprof::analyzer {

// Which of a window's names the ledgers replayed so far have. In a process tree, one that has them is enough.
struct WindowMatches {
  bool scope = false;
  bool since = false;
  bool until = false;
  bool has_thread_names = false;
  std::set<std::string> thread_names;  // Only for a window that picks threads.
  std::set<std::string> pools;         // Only for a window that picks one.

  // Throws UnknownScopeWindow, UnknownMarkWindow, InvalidTimeWindow, UnknownThread, MissingThreadNames or UnknownPool
  // for a bound that matched nothing.
  void require(const Window& window, const std::string& place) const;
};

enum class Reading : uint8_t {
  as_needed,  // Checkpoints stand for the segments that the consumers can do without.
  audit,      // Every segment, with each checkpoint compared to the events before it.
  whole,      // Every segment, and a ledger whose past has been dropped is refused.
};

// A time as --since takes it, and not before this one.
std::string earliest_time_text(uint64_t time_ns);
// "WHAT needs events that...", with the earliest time there is, and perhaps a sentence more.
Error dropped_events(std::string_view what, uint64_t from_ns, std::string_view remedy, const std::string& place);

struct ReplayOptions {
  Window window;
  Reading reading = Reading::as_needed;
  uint64_t events_from_ns = 0;  // Of the whole recording, for messages.
  std::shared_ptr<ledger::HeldLedgers> held;
  bool strict = false;  // An incomplete ledger is refused too.
  std::optional<std::filesystem::path> binary;
  std::shared_ptr<DebugFolders> debug_folders;
  bool operation_ids_optional = false;  // As in v3's reports that only count calls.
  bool may_be_unwritten = false;        // A file with no events yet is incomplete rather than invalid.
  bool is_whole_run = false;            // The run had no other image.
  WindowMatches* matches = nullptr;     // Null: this ledger alone must have the window's names.
  ledger::Sink* copy = nullptr;         // Is given the whole ledger, as it is read.
  std::shared_ptr<WorkerPool> workers;
  std::function<void(double)> progress;
};

// Throws Error for a ledger that is refused.
ReplayResult replay(const std::filesystem::path& path, const ReplayOptions& options,
                    const std::vector<Consumer*>& consumers);

}  // namespace tinyprof::analyzer
