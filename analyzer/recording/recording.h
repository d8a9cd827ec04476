// Finds the ledgers behind what the user called RECORDING.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/replay/result.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::analyzer {

// One process image.
struct RecordedImage {
  std::filesystem::path ledger;  // Empty if the run has none for it.
  // What the receipt says of it. With no receipt, or a stale one, only `pid` and `image` are known, from the
  // file's name; for a lone ledger, nothing. ReplayResult::process has the rest.
  Receipt::Process process;
};

// Copies what identifies an image from a Receipt::Process to a ledger::ProcessNote, or the other way.
void copy_identity(const auto& from, auto& to) {
  const auto fields = [](auto& p) {
    return std::tie(p.image, p.parent_image, p.pid, p.parent_pid, p.origin, p.argv, p.argv_image, p.cwd);
  };
  fields(to) = fields(from);
}

struct Recording {
  std::filesystem::path path;  // As it was typed.
  std::optional<Receipt> receipt;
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

}  // namespace tinyprof::analyzer
