// The command lines of CMake and Zig.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/catalog/catalog.h"

namespace tinyprof::runner {

struct BuildRequest {
  std::filesystem::path project;  // Absolute.
  std::filesystem::path cwd;      // Absolute. Where the commands will run.
  std::string step;
  BuildMode mode;
  Words options;
};

// Paths are relative to the request's `cwd`.
struct Build {
  std::vector<Words> preparation;
  Words step;
  std::filesystem::path binaries;  // What a binary's path is relative to.
  bool step_runs_program = false;  // Whether arguments after `--` reach a program, and not the build tool.
  std::string notice;
};

// Whether `folder` has the file that this builder starts from.
bool is_project(Builder builder, const std::filesystem::path& folder);

Build build_with(Builder builder, const BuildSettings& settings, const BuildRequest& request);

}  // namespace tinyprof::runner
