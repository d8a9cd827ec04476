// The one pass over a ledger: validates it, follows its blocks, and tells the consumers.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "analyzer/replay/consumer.h"
#include "analyzer/replay/result.h"
#include "analyzer/replay/window.h"
#include "shared/ledger/model/sink.h"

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

struct ReplayOptions {
  Window window;
  bool strict = false;  // An incomplete ledger is refused too.
  std::optional<std::filesystem::path> binary;
  std::shared_ptr<DebugFolders> debug_folders;
  bool operation_ids_optional = false;  // As in v3's reports that only count calls.
  bool may_be_unwritten = false;        // A file with no events yet is incomplete rather than invalid.
  bool is_whole_run = false;            // The run had no other image.
  WindowMatches* matches = nullptr;     // Null: this ledger alone must have the window's names.
  ledger::Sink* copy = nullptr;         // Is given the whole ledger, as it is read.
  std::function<void(double)> progress;
};

// Throws Error for a ledger that is refused.
ReplayResult replay(const std::filesystem::path& path, const ReplayOptions& options,
                    const std::vector<Consumer*>& consumers);

}  // namespace tinyprof::analyzer
