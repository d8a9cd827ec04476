// tinyprof.toml: the workloads that a project names, and how it is built.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/plan/options.h"

namespace tinyprof::runner {

using Words = std::vector<std::string>;

template <class List>
void append(List& list, const List& more) {
  list.insert(list.end(), more.begin(), more.end());
}

// Each member is the key of the same name. Folders are relative to the catalog's.
struct BuildSettings {
  std::optional<Builder> builder;  // None: told by the project's files.
  WorkloadScope scope = WorkloadScope::binary;
  BuildMode mode = BuildMode::fast;
  std::map<BuildMode, Words> modes;  // Replace the builder's own options for a mode.
  std::optional<Words> flags;        // Come before the step.
  Words options;
  Words root_options;
  std::string binary_step;
  std::filesystem::path directory;
};

struct Binary {
  std::filesystem::path path;
  std::string step;
  std::filesystem::path cwd;
  Words args;
};

struct Workload {
  std::string name;
  std::string summary;
  std::vector<Words> setup;
  Words command;  // Either this or `step` is empty.
  std::string step;
  std::optional<Binary> binary;
  std::optional<Builder> builder;
  std::filesystem::path package;
  std::filesystem::path cwd;
  Words args;
  std::vector<EnvironmentChange> environment;
  Words root_options;
  Words package_options;
  std::optional<Duration> timeout;
  bool forwards_args = false;
  bool direct = false;
  uint32_t line = 0;
};

struct Catalog {
  std::filesystem::path file;
  BuildSettings build;
  std::vector<Workload> workloads;  // In the file's order.

  // Throws Error, with the nearest name and its line, if there is none.
  [[nodiscard]] const Workload& find(const std::string& name) const;
};

// Reads `file` or, if that is empty, the tinyprof.toml of this folder or of the nearest above it. Throws Error.
Catalog read_catalog(std::filesystem::path file);

// Turns a workload and the command line into what is run.
// Says where the plan differs from what was asked for. Throws Error.
Plan plan_workload(const Catalog& catalog, const Workload& workload, const Options& options);

// What --list and --dry-run print. No command runs, so these go to standard output.
void print_workloads(const Catalog& catalog, const Options& options);
void print_plan(const Plan& plan, const Options& options);

}  // namespace tinyprof::runner
