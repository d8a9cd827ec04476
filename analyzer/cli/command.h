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

  Invocation(Values given, Values fallbacks, Output& out)
      : given_(std::move(given)), fallbacks_(std::move(fallbacks)), out_(out) {}

  // Whether it was given or has a fallback. A flag that the command does not have is neither.
  [[nodiscard]] bool has(std::string_view flag) const;
  [[nodiscard]] bool was_given(std::string_view flag) const { return given_.contains(flag); }
  // Throws the Error InvalidArgument, "FLAG why", if one of these was given: no flag is accepted and then ignored.
  void refuse(std::initializer_list<std::string_view> flags, std::string_view why) const;
  [[nodiscard]] std::string value(std::string_view flag) const;  // Empty unless has().
  [[nodiscard]] std::vector<std::string> values(std::string_view flag) const;
  // Throws the Error InvalidArgument unless it is a whole number.
  [[nodiscard]] std::optional<uint64_t> number(std::string_view flag) const;

  [[nodiscard]] Format format() const;
  // For the reports that have --format tree.
  [[nodiscard]] bool draws_tree() const;
  [[nodiscard]] Output& out() const { return out_; }  // Standard output. The caller of `run` finishes it.

  // Opens the recording that this argument or flag names, with the shared flags applied.
  [[nodiscard]] Analysis analysis(std::string_view argument = "RECORDING") const;
  // For a report's last line: `tinyprof-analyze REPORT RECORDING`, with this one's processes, window and names, quoted.
  [[nodiscard]] std::string next_command(std::string_view report, std::string_view argument = "RECORDING") const;
  // Those of these flags that were given, with their values, each after a space.
  [[nodiscard]] std::string repeat(std::initializer_list<std::string_view> flags) const;

 private:
  Values given_;  // A switch has one empty value.
  Values fallbacks_;
  Output& out_;
};

// A command also takes the shared_flags(), but for those that it has its own form of, and those `unused`.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;  // With the positional arguments, in order: usually recording_argument() first.
  std::vector<std::string> examples;
  std::function<int(const Invocation&)> run;  // Returns the exit status. An Error is printed, and exits 2.
  std::vector<std::string> unused = {};
};

// One value of `export --to`. It writes to Invocation::value("--output"), usually through an Output.
struct ExportFormat {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;  // Added to `export`, unless it has one of that name. Other formats refuse them.
  std::function<void(const Invocation&)> run;
};

struct Registry {
  std::vector<Command> commands;
  std::vector<ExportFormat> export_formats;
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
