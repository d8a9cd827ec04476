#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runner/base/messages.h"
#include "runner/catalog/catalog.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

using Json = nlohmann::json;

void print(const std::string& line) { write_all(STDOUT_FILENO, line + "\n", "standard output"); }
void print(const Json& json) { print(json.dump(-1, ' ', false, Json::error_handler_t::replace)); }

}  // namespace

void print_workloads(const Catalog& catalog, const Options& options) {
  if (catalog.workloads.empty()) say(catalog.file.native() + " names no workload");
  constexpr size_t widest = 40;
  size_t width = 0;
  for (const Workload& workload : catalog.workloads) width = std::clamp(workload.name.size(), width, widest);
  for (const Workload& workload : catalog.workloads) {
    if (options.format == ListFormat::json) {
      print(Json{{"name", workload.name}, {"summary", workload.summary}, {"forwards_args", workload.forwards_args}});
    } else {
      const std::string line =
          fmt::format("{:{}}  {}", terminal_safe(workload.name), width, terminal_safe(trim(workload.summary)));
      print(std::string(trim(line)));
    }
  }
}

void print_plan(const Plan& plan, const Options& options) {
  if (options.format == ListFormat::text) return print(command_text(plan, isatty(STDOUT_FILENO) != 0));
  Json set = Json::object();
  Json unset = Json::array();
  for (const auto& [name, value] : last_changes(plan.command)) {
    if (value) {
      set[name] = *value;
    } else {
      unset.push_back(name);
    }
  }
  print(Json{{"workload", options.catalog.workload ? Json(*options.catalog.workload) : Json()},
             {"cwd", std::filesystem::weakly_canonical(std::filesystem::current_path() / plan.command.cwd).native()},
             {"setup", plan.setup},
             {"argv", plan.command.argv},
             {"env", set},
             {"unset", unset},
             {"timeout_ns", options.timeout ? Json(options.timeout->count()) : Json()},
             {"command", command_text(plan)}});
}

}  // namespace tinyprof::runner
