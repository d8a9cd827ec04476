// Run by the build: writes both programs' manual pages and completions, from their parsers, into a `share` folder.
#include <absl/strings/str_split.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "analyzer/cli/app.h"
#include "packaging/describe/interface.h"
#include "runner/cli/cli.h"

namespace tinyprof::describe {
namespace {

Flag flag_of(const CLI::Option& option) {
  Flag flag;
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  flag.heading = option.get_group();
  flag.help = option.get_description();
  if (option.get_items_expected_max() == 0) return flag;

  if (!option.get_default_str().empty()) flag.help += " (default: " + option.get_default_str() + ")";
  // CLI11 gives a set of choices only as the end of the type's name: "COST:{calls,bytes}".
  const std::string type = option.get_type_name();
  const size_t choices = type.find(":{");
  flag.value = flag.names.empty() ? option.get_name() : type.substr(0, choices);
  if (flag.value.empty()) flag.value = "VALUE";
  if (choices != std::string::npos) {
    flag.choices = absl::StrSplit(type.substr(choices + 2), absl::ByAnyChar(",}"), absl::SkipEmpty());
  }
  return flag;
}

Command command_of(const CLI::App& app) {
  Command command;
  command.name = app.get_name();
  command.description = app.get_description();
  command.footer = app.get_footer();
  command.runs_a_command = app.get_prefix_command();
  for (const CLI::Option* option : app.get_options()) {
    const bool hidden = option->get_group().empty();
    if (!hidden) command.flags.push_back(flag_of(*option));
  }
  for (const CLI::App* subcommand : app.get_subcommands({})) command.subcommands.push_back(command_of(*subcommand));
  return command;
}

Command runner_command() {
  CLI::App app;
  runner::Options options;
  runner::define_flags(app, options);
  Command command = command_of(app);
  command.forms = {"[OPTIONS] -- COMMAND [ARGUMENT...]", "[OPTIONS] --attach PID [--attach PID...]",
                   "--control RECORDING mark NAME|scan|stop", "[OPTIONS] --workload NAME [-- ARGUMENT...]"};
  for (Flag& flag : command.flags) {
    if (flag.names.back() == "--control")
      flag.next_words.assign(names<runner::ControlAction>.begin(), names<runner::ControlAction>.end());
  }
  return command;
}

Command analyzer_command() {
  Command command = command_of(*analyzer::make_app());
  command.forms = {"[REPORT] RECORDING [OPTIONS]"};
  command.default_subcommand = "overview";
  return command;
}

void write_documents(const std::filesystem::path& share, const Command& program, const std::string& see_also) {
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((share / name).parent_path());
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(share / name);
    file << text << std::flush;
  };
  write("man/man1/" + program.name + ".1", manual_page(program, see_also));
  write("bash-completion/completions/" + program.name, bash_completion(program));
  write("zsh/site-functions/_" + program.name, zsh_completion(program));
}

}  // namespace
}  // namespace tinyprof::describe

int main(int argc, char** argv) {
  using namespace tinyprof::describe;
  if (argc != 2) {
    std::cerr << "usage: describe FOLDER\n";
    return 2;
  }
  write_documents(argv[1], runner_command(), "tinyprof-analyze");
  write_documents(argv[1], analyzer_command(), "tinyprof-run");
}
