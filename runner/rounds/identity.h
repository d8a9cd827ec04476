// What was measured, and where: enough to tell whether two results can be compared.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "runner/plan/options.h"
#include "runner/supervise/inherited_state.h"

namespace tinyprof::runner {

struct Identity {
  bool git_dirty = false;
  std::map<std::string, std::optional<std::string>> facts;  // What could not be found out is "unavailable".

  // Adds the file's path as `key`, and its digest as `key`_sha256.
  void add_file(const std::string& key, const std::filesystem::path& file);
};

// Runs git and the commands of --identity in the command's folder. Throws RoundFailure if it is interrupted.
Identity identify(const Options& options, const Command& command, const InheritedState& inherited);

}  // namespace tinyprof::runner
