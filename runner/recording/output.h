// Where a recording goes: the name that -o gives, and the replacing of an older recording of that name.
#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "shared/support/fd.h"

namespace tinyprof::runner {

// The files of a recording besides its receipt and ledgers. --force removes these and no others.
namespace file_names {
constexpr std::string_view captured_stdout = "stdout.txt";
constexpr std::string_view captured_stderr = "stderr.txt";
constexpr std::string_view setup_output = "setup.txt";
constexpr std::string_view startup = "startup.json";
constexpr std::string_view bench = "bench.jsonl";
constexpr std::string_view coz = "bench.coz.jsonl";
constexpr std::string_view coz_analysis = "bench.coz.analysis.json";
constexpr std::string_view tracy = "bench.tracy.jsonl";
constexpr std::string_view tracy_summary = "bench.tracy.summary.jsonl";
constexpr std::string_view own_ledger = "allocations.jsonl";
constexpr std::string_view own_ledger_binary = "allocations.jsonl.exe";
inline constexpr std::array all = {
    captured_stdout, captured_stderr, setup_output, startup,          bench, coz, coz_analysis,
    tracy,           tracy_summary,   own_ledger,   own_ledger_binary};
}  // namespace file_names

// Replaces %p with the pid, %h with the host's name, %q{VARIABLE} with its value and %% with %. Throws Error.
std::string expand_output_pattern(std::string_view pattern, pid_t pid);

// The expanded pattern or, if that is empty, tinyprof.PROGRAM.PID.
std::filesystem::path output_name(std::string_view pattern, const std::filesystem::path& program, pid_t pid);

// An empty folder for a recording, which no other runner can take while this object lives.
class Output {
 public:
  // `name` is a folder, or FILE.jsonl or FILE.jsonl.zst, whose folder is the name plus ".d". An older recording is
  // removed if `replace` is set. Throws Error, having changed nothing, if anything else is in the way.
  Output(std::filesystem::path name, bool replace);

  [[nodiscard]] const std::filesystem::path& name() const { return name_; }  // As the user knows it.
  [[nodiscard]] std::filesystem::path shown(std::string_view file) const;    // One of its files, likewise.
  // These two are absolute. The second is empty unless `name` is a JSONL file.
  [[nodiscard]] const std::filesystem::path& directory() const { return directory_; }
  [[nodiscard]] const std::filesystem::path& main_ledger() const { return main_ledger_; }

  // Makes an empty file in the folder, and gives its absolute path. Throws Error.
  std::filesystem::path reset_file(std::string_view file) const;  // NOLINT(modernize-use-nodiscard)

 private:
  std::filesystem::path name_;
  std::filesystem::path directory_;
  std::filesystem::path main_ledger_;
  Fd lock_;
};

}  // namespace tinyprof::runner
