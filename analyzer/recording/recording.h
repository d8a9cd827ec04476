// Finds the ledgers behind what the user called RECORDING.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/replay/result.h"
#include "shared/checkpoint/dropped_past.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::analyzer {

// One process image.
struct RecordedImage {
  std::filesystem::path ledger;  // Empty if the run has none for it.
  // What the receipt says of it. With no receipt, or a stale one, only `pid` and `image` are known, from the
  // file's name; for a lone ledger, nothing. ReplayResult::process has the rest.
  Receipt::Process process;
};

struct Recording {
  std::filesystem::path path;  // As it was typed.
  std::optional<Receipt> receipt;
  ledger::DroppedPast dropped;        // Empty unless --max-size has dropped anything.
  std::vector<RecordedImage> images;  // In order of appearance, and never none. With --pid, that process's only.
  size_t main = 0;                    // The command's own last image; with --pid, that process's last.
  bool lone_ledger = false;           // It is one file, and not a run's folder.
  std::vector<Reason> reasons;        // Why the run as a whole is incomplete, whatever its ledgers say.
};

// `path` is a folder, FILE.jsonl with or without its FILE.jsonl.d, any one ledger, or `-`. Throws Error.
Recording open_recording(const std::filesystem::path& path, std::optional<int32_t> pid = {});

// Whether any of the patterns is in the arguments, joined by spaces.
bool command_matches(std::span<const std::string> argv, std::span<const std::string> patterns);
// Drops the images whose command lines do not match. Throws no_matching_process if none does.
void keep_matching(Recording& recording, std::span<const std::string> patterns);
Error no_matching_process(const Recording& recording, std::span<const std::string> patterns);

// `tinyprof-run -o FILE.jsonl` puts the command's own ledger in FILE.jsonl, and the rest of the run in FILE.jsonl.d.
std::filesystem::path side_folder_of(const std::filesystem::path& file);
// The FILE beside this FILE.d, or nothing.
std::filesystem::path ledger_beside(const std::filesystem::path& folder);

// If the recording is such a FILE alone and the run had other processes, a line that says where they are.
std::string rest_of_run(const Recording& recording);

}  // namespace tinyprof::analyzer
