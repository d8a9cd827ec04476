#include "analyzer/cli/app.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "analyzer/commands/v3/commands.h"
#include "analyzer/recording/recording.h"
#include "shared/base/out_of_memory.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

constexpr std::string_view default_command = "overview";

bool is_positional(const Flag& flag) { return !flag.name.starts_with('-'); }

// "--output" of "-o,--output".
std::string long_name(const Flag& flag) {
  const size_t start = is_positional(flag) ? 0 : flag.name.find("--");
  return flag.name.substr(start, flag.name.find(',', start) - start);
}

void add_option(CLI::App& command, const Flag& flag, const std::string& group) {
  if (flag.value.empty() && !is_positional(flag)) {
    command.add_flag(flag.name, flag.help)->group(group);
    return;
  }
  CLI::Option* option = command.add_option(flag.name, flag.help)->type_name(flag.value)->group(group);
  option->required(flag.required || is_positional(flag))->default_str(flag.fallback);
  if (flag.takes_several) option->expected(1, -1)->allow_extra_args();
  option->multi_option_policy(flag.repeatable ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::TakeLast);
  if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
}

std::string examples_text(const std::vector<std::string>& examples) {
  return examples.empty() ? "" : fmt::format("Examples:\n  {}", fmt::join(examples, "\n  "));
}

std::vector<Flag> shared_flags_of(const Subcommand& command) {
  std::vector<Flag> flags = shared_flags();
  std::erase_if(flags, [&](const Flag& flag) {
    return std::ranges::count(command.flags, flag.name, &Flag::name) + std::ranges::count(command.unused, flag.name) !=
           0;
  });
  return flags;
}

Invocation invocation_of(const CLI::App& parsed, const Subcommand& command, Output& out) {
  Invocation::Values values;
  Invocation::Values fallbacks;
  for (const std::vector<Flag>& flags : {command.flags, shared_flags_of(command)}) {
    for (const Flag& flag : flags) {
      const std::string name = long_name(flag);
      const std::vector<std::string>& given = parsed.get_option(name)->results();
      if (!given.empty()) values[name] = flag.value.empty() ? std::vector<std::string>{""} : given;
      if (!flag.fallback.empty()) fallbacks[name] = {flag.fallback};
    }
  }
  // The tree of processes is the run's, even when it is asked of the command's own ledger.
  if (command.name == "processes") {
    std::string& recording = values["RECORDING"].back();
    std::error_code ignored;
    const std::filesystem::path folder = side_folder_of(recording);
    if (!ledger_beside(folder).empty() && exists(folder / Receipt::file_name, ignored)) recording = folder;
  }
  return {std::move(values), std::move(fallbacks), out};
}

// The arguments with the report's name first, though it was left out or came after shared flags.
std::vector<std::string> with_report_first(std::vector<std::string> arguments) {
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with("--")) {
    const auto flag = std::ranges::find(shared_flags(), *word++, long_name);
    if (flag != shared_flags().end() && !flag->value.empty() && word != arguments.end()) ++word;
  }
  if (word == arguments.end() || *word == "-h") return arguments;
  if (*word == "help") {
    arguments.erase(word);
    arguments.emplace_back("--help");
  } else if (std::ranges::count(all_commands(), *word, &Subcommand::name) != 0) {
    std::rotate(arguments.begin(), word, word + 1);
  } else {
    arguments.emplace(arguments.begin(), default_command);
  }
  return arguments;
}

int refuse(std::string_view message) {
  fmt::print(stderr, "tinyprof-analyze: {}\n", terminal_safe(message));
  return refused;
}

// A second word where one recording was due is a mistyped report, or a pattern that matched several recordings.
std::string explain_extras(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> extras = app.remaining(true);
  if (extras.empty() || extras.front().starts_with('-') || !app.got_subcommand(std::string(default_command))) {
    return error.what();
  }
  const std::string first = app.get_subcommands().front()->get_option("RECORDING")->results().front();
  std::error_code ignored;
  if (!std::filesystem::exists(first, ignored)) return fmt::format("there is no report called \"{}\"", first);
  return fmt::format("one recording at a time, but there are {} and {}; top, diff and export add up several", first,
                     fmt::join(extras, " and "));
}

int run_command(const Subcommand& command, const Invocation& invocation) {
  try {
    const int status = command.run(invocation);
    invocation.out().finish();
    return status;
  } catch (const DanglingParents& error) {
    if (command.name != "export")
      write_dangling_parents(error.evidence(), invocation.number("--top").value_or(UINT64_MAX), invocation.out());
    throw;
  }
}

}  // namespace

const std::vector<Subcommand>& all_commands() {
  static const std::vector<Subcommand> commands = [] {
    std::vector<Subcommand> all;
    for (const auto& group :
         {recording_commands(), time_commands(), compare_commands(), {export_command()}, v3_commands()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return commands;
}

std::unique_ptr<CLI::App> make_app() {
  auto app = std::make_unique<CLI::App>(
      "Tells which line caused which memory, from a recording of tinyprof-run. With no report, gives the overview.",
      "tinyprof-analyze");
  app->set_version_flag("--version", "tinyprof-analyze " TINYPROF_VERSION);
  app->require_subcommand(1);
  app->get_formatter()->label("SUBCOMMAND", "[REPORT] RECORDING [FLAGS]");
  for (const Subcommand& command : all_commands()) {
    CLI::App* subcommand = app->add_subcommand(command.name, command.summary)->group("Reports");
    for (const Flag& flag : command.flags) add_option(*subcommand, flag, "Options");
    for (const Flag& flag : shared_flags_of(command)) add_option(*subcommand, flag, "Options of every report");
    subcommand->footer(examples_text(command.examples));
  }
  app->footer(examples_text({"tinyprof-analyze tinyprof.bench.1234", "tinyprof-analyze leaks tinyprof.bench.1234",
                             "tinyprof-analyze roots events.jsonl --top 5", "tinyprof-analyze roots --help"}));
  return app;
}

int run(int argc, const char* const* argv) {
  const auto app = make_app();
  if (argc <= 1) {
    fmt::print(stderr, "{}", app->help());
    return refused;
  }
  try {
    const std::vector<std::string> arguments = with_report_first({argv + 1, argv + argc});
    app->parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    const CLI::App& parsed = *app->get_subcommands().front();
    const Subcommand& command = *std::ranges::find(all_commands(), parsed.get_name(), &Subcommand::name);
    Output out;
    return run_command(command, invocation_of(parsed, command, out));
  } catch (const CLI::Success& request) {
    return app->exit(request);
  } catch (const CLI::ExtrasError& error) {
    return refuse(explain_extras(*app, error) + "; see --help");
  } catch (const CLI::ParseError& error) {
    return refuse(fmt::format("{}; see --help", error.what()));
  } catch (const std::exception& error) {
    return refuse(message_of(error));
  }
}

}  // namespace tinyprof::analyzer
