#include <fmt/core.h>

#include "runner/base/messages.h"
#include "runner/catalog/builders.h"
#include "runner/catalog/catalog.h"
#include "shared/base/error.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

// Absolute, with no link, `..` or last slash in it, so that one folder has one name.
fs::path resolved(const fs::path& folder) { return (fs::weakly_canonical(fs::absolute(folder)) / "").parent_path(); }

class Planner {
 public:
  Planner(const Catalog& catalog, const Workload& workload, const Options& options)
      : catalog_(catalog), workload_(workload), options_(options) {
    // A catalog that comes through a pipe has no folder of its own.
    root_ = fs::is_regular_file(catalog.file) ? resolved(fs::absolute(catalog.file).parent_path()) : resolved(".");
    const CatalogOptions& flags = options.catalog;
    if (workload.step.empty() && (flags.scope || flags.mode || !flags.build_options.empty())) {
      throw Error("Usage", fmt::format("'{}' has no build step, so it excludes --scope, --mode and --build-option",
                                       workload.name));
    }
    if (workload.forwards_args) {
      forwarded_ = options.arguments;
    } else if (!options.arguments.empty()) {
      complain(fmt::format("'{}' does not have forwards_args = true, so it is not given {}", workload.name,
                           shell_command(options.arguments)));
    }
  }

  [[nodiscard]] Plan plan() const {
    Plan plan = workload_.step.empty() ? plain_command() : measures_binary() ? binary() : step();
    plan.setup.insert(plan.setup.begin(), workload_.setup.begin(), workload_.setup.end());
    plan.command.environment = workload_.environment;
    append(plan.command.environment, options_.environment);
    plan.command.cwd = plan.command.cwd.lexically_proximate(fs::current_path());
    if (plan.command.cwd == ".") plan.command.cwd.clear();
    return plan;
  }

 private:
  [[nodiscard]] fs::path folder(const fs::path& name) const { return resolved(root_ / name); }

  [[nodiscard]] fs::path cwd_or(const fs::path& otherwise) const {
    if (!options_.cwd.empty()) return resolved(options_.cwd);
    return workload_.cwd.empty() ? otherwise : folder(workload_.cwd);
  }

  [[nodiscard]] Builder builder() const {
    if (workload_.builder) return *workload_.builder;
    if (catalog_.build.builder) return *catalog_.build.builder;
    for (const fs::path& project : {folder(workload_.package), folder(workload_.cwd), root_}) {
      const bool zig = is_project(Builder::zig, project);
      const bool cmake = is_project(Builder::cmake, project);
      if (zig != cmake) return zig ? Builder::zig : Builder::cmake;
      if (zig) break;
    }
    throw Error("InvalidCatalog", R"(the project's files do not tell its builder; set builder = "cmake" or "zig")",
                fmt::format("{}:{}", catalog_.file.native(), workload_.line));
  }

  // The workload's `cwd` is either a project of its own, or only a place to run in.
  [[nodiscard]] fs::path project_of_cwd() const {
    fs::path cwd = folder(workload_.cwd);
    if (cwd == folder(workload_.package)) return cwd;
    // A CMakeLists.txt below the root is most often a part of the root's project.
    const bool part_of_root =
        is_project(builder(), root_) && (builder() == Builder::cmake || !is_project(Builder::zig, cwd));
    return part_of_root ? root_ : cwd;
  }

  [[nodiscard]] bool measures_binary() const {
    const WorkloadScope scope = options_.catalog.scope.value_or(catalog_.build.scope);
    const bool needs_it = workload_.direct || !workload_.environment.empty() || options_.startup.rounds > 0;
    const bool wanted = scope == WorkloadScope::binary || (scope == WorkloadScope::mixed && needs_it);
    if (wanted && !workload_.binary) {
      say(fmt::format("'{}' names no binary, so its build step is measured instead", workload_.name));
    }
    return wanted && workload_.binary;
  }

  [[nodiscard]] Build build(const std::string& step, const fs::path& project, const fs::path& cwd) const {
    const BuildSettings& settings = catalog_.build;
    const BuildMode mode = options_.catalog.mode.value_or(settings.mode);
    BuildRequest request{project, cwd, step, mode, settings.options};
    append(request.options, options_.catalog.build_options);
    if (project == root_) {
      append(request.options, settings.root_options);
      append(request.options, workload_.root_options);
    } else if (workload_.package.empty() || project == folder(workload_.package)) {
      append(request.options, workload_.package_options);
    }
    Build build = build_with(builder(), settings, request);
    if (!build.notice.empty()) say(build.notice);
    return build;
  }

  [[nodiscard]] Plan plain_command() const {
    Command command{workload_.command, cwd_or(root_), {}};
    append(command.argv, workload_.args);
    append(command.argv, forwarded_);
    return {{}, command};
  }

  [[nodiscard]] Plan step() const {
    const fs::path cwd = cwd_or(root_);
    Build planned = build(workload_.step, project_of_cwd(), cwd);
    Words arguments = planned.step_runs_program ? workload_.args : Words();
    append(arguments, forwarded_);
    if (!arguments.empty()) planned.step.emplace_back("--");
    append(planned.step, arguments);
    return {planned.preparation, {planned.step, cwd, {}}};
  }

  [[nodiscard]] Plan binary() const {
    const Binary binary = workload_.binary.value_or(Binary());
    const fs::path& named = binary.cwd.empty() ? workload_.package : binary.cwd;
    const fs::path project = named.empty() ? project_of_cwd() : folder(named);
    const fs::path cwd = binary.cwd.empty() || !options_.cwd.empty() ? cwd_or(project) : project;
    const std::string& usual_step = catalog_.build.binary_step.empty() ? workload_.step : catalog_.build.binary_step;
    Build planned = build(binary.step.empty() ? usual_step : binary.step, project, cwd);
    planned.preparation.push_back(planned.step);

    const fs::path path = (planned.binaries / binary.path).lexically_normal();
    Words argv{path.has_parent_path() ? path : "." / path};  // A bare name would be looked for on PATH.
    append(argv, binary.args);
    append(argv, workload_.args);
    append(argv, forwarded_);
    return {planned.preparation, {argv, cwd, {}}};
  }

  const Catalog& catalog_;
  const Workload& workload_;
  const Options& options_;
  fs::path root_;
  Words forwarded_;
};

}  // namespace

Plan plan_workload(const Catalog& catalog, const Workload& workload, const Options& options) {
  return Planner(catalog, workload, options).plan();
}

}  // namespace tinyprof::runner
