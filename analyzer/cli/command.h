// The table of subcommands, flags and export formats, from which the parser, the help and the manual are all made.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/cli/analysis.h"
#include "analyzer/output/rows.h"

namespace tinyprof::analyzer {

struct Flag {
  std::string name;   // "--top", or "-o,--output". With no dash it is a positional argument: "RECORDING".
  std::string value;  // What the help calls its value, "N". Empty for a switch.
  std::string help;
  std::string fallback = {};  // Its value when it is not given.
  std::vector<std::string> choices = {};
  bool repeatable = false;
  bool required = false;  // Positional arguments always are.
};

// One parsed command line. Flags are asked for by their long name: "--output".
class Invocation {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;

  Invocation(Values values, Output& out) : values_(std::move(values)), out_(out) {}

  // Whether it was given or has a fallback. A flag that the command does not have is neither.
  [[nodiscard]] bool has(std::string_view flag) const;
  [[nodiscard]] std::string value(std::string_view flag) const;  // Empty unless has().
  [[nodiscard]] std::vector<std::string> values(std::string_view flag) const;
  // Throws the Error InvalidArgument unless it is a whole number.
  [[nodiscard]] std::optional<uint64_t> number(std::string_view flag) const;

  [[nodiscard]] Format format() const;
  [[nodiscard]] Output& out() const { return out_; }  // Standard output. The caller of `run` finishes it.

  // Opens the recording that this argument or flag names, with the shared flags applied.
  [[nodiscard]] Analysis analysis(std::string_view argument = "RECORDING") const;
  // For a report's last line: `tinyprof-analyze REPORT RECORDING`, with this one's --pid, window and names, quoted.
  [[nodiscard]] std::string next_command(std::string_view report, std::string_view argument = "RECORDING") const;

 private:
  Values values_;
  Output& out_;
};

// Every command also takes --format, --pid, --strict, --binary, --debug-dir and the windows.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;  // With the positional arguments, in order: usually recording_argument() first.
  std::vector<std::string> examples;
  std::function<int(const Invocation&)> run;  // Returns the exit status. An Error is printed, and exits 2.
};

// One value of `export --to`. It writes to Invocation::value("--output"), usually through an Output.
struct ExportFormat {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;  // Added to `export`, unless it has one of that name.
  std::function<void(const Invocation&)> run;
};

struct Registry {
  std::vector<Command> commands;
  std::vector<ExportFormat> export_formats;

  // Gives one more flag to a command that was registered earlier, as "overview" always is.
  void add_flag(std::string_view command, Flag flag);
};

Flag recording_argument();
const std::vector<Flag>& shared_flags();

// Each is defined in register.cpp of the folder that it names.
void register_reports(Registry& registry);
void register_ranking(Registry& registry);
void register_resident(Registry& registry);
void register_exports(Registry& registry);

// All of the above, and `export`.
Registry make_registry();

}  // namespace tinyprof::analyzer
