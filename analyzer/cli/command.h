// The table of subcommands, flags and export formats, from which the parser, the help and the manual are all made.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/figures/query.h"
#include "analyzer/recording/analysis.h"

namespace tinyprof::analyzer {

struct Flag {
  std::string name;   // "--top", or "-o,--output". With no dash it is a positional argument: "RECORDING".
  std::string value;  // What the help calls its value, "N". Empty for a switch.
  std::string help;
  std::string fallback = {};  // Its value when it is not given.
  std::vector<std::string> choices = {};
  bool repeatable = false;
  bool required = false;       // Positional arguments always are.
  bool takes_several = false;  // Values, one after the other.
};

inline Flag repeatable(Flag flag) {
  flag.repeatable = true;
  return flag;
}

inline Flag with_several_values(Flag flag) {
  flag.repeatable = flag.takes_several = true;
  return flag;
}

template <class Enum>
std::vector<std::string> choices() {
  return {names<Enum>.begin(), names<Enum>.end()};
}

// One parsed command line. Flags are asked for by their long name: "--output".
class Invocation {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;

  Invocation(Values given, Values fallbacks, Output& out)
      : given_(std::move(given)), fallbacks_(std::move(fallbacks)), out_(out) {
    out.set_format(value("--format") == "jsonl" ? Format::jsonl : Format::text);
  }

  // Whether it was given or has a fallback. A flag that the command does not have is neither.
  [[nodiscard]] bool has(std::string_view flag) const;
  [[nodiscard]] bool was_given(std::string_view flag) const { return given_.contains(flag); }
  // Throws the Error InvalidArgument, "FLAG why", if one of these was given: no flag is accepted and then ignored.
  void refuse(std::initializer_list<std::string_view> flags, std::string_view why) const;
  [[nodiscard]] std::string value(std::string_view flag) const;  // Empty unless has().
  [[nodiscard]] std::vector<std::string> values(std::string_view flag) const;
  // Throws the Error InvalidArgument unless it is a whole number.
  [[nodiscard]] std::optional<uint64_t> number(std::string_view flag) const;

  // For a flag such as --top: no limit if it is absent, and an Error of this name if it is 0.
  [[nodiscard]] uint64_t limit(std::string_view flag, const char* error_name = "InvalidArgument") const;
  // For a flag that has a fallback, and whose choices are the names of an enumeration.
  template <class Enum>
  [[nodiscard]] Enum choice(std::string_view flag) const {
    return from_name<Enum>(value(flag)).value_or(Enum{});
  }
  [[nodiscard]] Output& out() const { return out_; }  // Standard output. The caller of `run` finishes it.

  // The recording that this argument or flag names, with the shared flags.
  [[nodiscard]] RecordingRequest recording(std::string_view argument = "RECORDING") const;
  // The same, with those of with_site_flags(), and with all the recordings that it names.
  [[nodiscard]] Query query(std::string_view argument = "RECORDING") const;
  [[nodiscard]] Query query_of(std::span<const std::string> paths) const;
  // The same, with what --at and the flag that names a cost mean together.
  [[nodiscard]] CostQuery cost_query(std::string_view flag, Cost by_default) const;
  // Refuses the flags about leaks that have no effect on any of the costs.
  void refuse_leak_flags_without(std::span<const Cost> costs) const;
  // With --pool, refuses the costs that a pool's blocks do not have.
  void refuse_for_pool(std::span<const Cost> costs) const;
  // Those of these flags that were given, with their values, each after a space.
  [[nodiscard]] std::string repeat(std::initializer_list<std::string_view> flags) const;

 private:
  Values given_;  // A switch has one empty value.
  Values fallbacks_;
  Output& out_;
};

// A command also takes the shared_flags(), but for those that it has its own form of, and those `unused`.
struct Subcommand {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;  // With the positional arguments, in order: usually recording_argument() first.
  std::vector<std::string> examples;
  std::function<int(const Invocation&)> run;  // Returns the exit status. An Error is printed, and exits 2.
  std::vector<std::string> unused = {};
};

// The choices of a flag that names a cost, and the cost of one of them.
std::vector<std::string> cost_names();
Cost cost_named(std::string_view name);

const std::vector<Flag>& shared_flags();
Flag recording_argument();
Flag recordings_argument();
Flag alloc_fn_flag();
Flag cost_moment_flag();
Flag block_size_flag();
Flag thread_flag();
Flag pool_flag();
Flag suppressions_flag();
Flag source_flag();
// Adds --block-size, --thread, --suppressions and --runtime-leaks.
std::vector<Flag> with_filter_flags(std::vector<Flag> flags);
// Adds those and --alloc-fn.
std::vector<Flag> with_site_flags(std::vector<Flag> flags);

// Throws Error if --output names a file of the recording at `path`.
void refuse_to_overwrite_recording(const Invocation& invocation, const std::string& path);

// Each is defined in a file of its name.
std::vector<Subcommand> recording_commands();
std::vector<Subcommand> time_commands();
std::vector<Subcommand> compare_commands();
Subcommand export_command();
std::vector<Subcommand> v3_commands();

}  // namespace tinyprof::analyzer
