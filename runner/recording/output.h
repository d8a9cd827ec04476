// Where a recording goes: the name that -o gives, and the replacing of an older recording of that name.
#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "runner/base/destination.h"
#include "runner/control/wire_protocol.h"
#include "runner/recording/run_receipt.h"
#include "shared/base/fd.h"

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
    captured_stdout, captured_stderr,   setup_output,       startup, bench, coz, coz_analysis, tracy, tracy_summary,
    own_ledger,      own_ledger_binary, control_socket_name};
}  // namespace file_names

// The folder of the recording with this name: the name itself or, for FILE.jsonl and FILE.jsonl.zst, that plus ".d".
std::filesystem::path folder_for(const std::filesystem::path& name);

// Replaces %p with the pid, %h with the host's name, %q{VARIABLE} with its value and %% with %. Throws Error.
std::string expand_output_pattern(std::string_view pattern, pid_t pid);

// The expanded pattern or, if that is empty, tinyprof.PROGRAM.PID.
std::filesystem::path output_name(std::string_view pattern, const std::filesystem::path& program, pid_t pid);

// What to do if the name is taken.
enum class IfTaken : uint8_t {
  refuse,
  replace,    // Only an older recording.
  next_name,  // NAME.2, NAME.3 and so on. After FILE.jsonl comes FILE.jsonl.2.jsonl.
};

constexpr IfTaken if_taken(bool force) { return force ? IfTaken::replace : IfTaken::refuse; }

// An empty folder for a recording, which no other runner can take while this object lives.
class RecordingOutput {
 public:
  // `name` is a folder, FILE.jsonl or FILE.jsonl.zst. Throws Error, having changed nothing, if something is in the way.
  RecordingOutput(const std::filesystem::path& name, IfTaken choice);

  [[nodiscard]] const Destination& destination() const { return *destination_; }
  [[nodiscard]] const Folder& folder() const { return destination_->folder; }
  [[nodiscard]] std::filesystem::path directory() const { return folder().path(); }

  // As the user knows them, unless the folder has been renamed.
  [[nodiscard]] std::filesystem::path name() const;
  [[nodiscard]] std::filesystem::path shown_folder() const;
  [[nodiscard]] std::filesystem::path shown(std::string_view file) const { return shown_folder() / file; }
  // What to give to tinyprof-analyze.
  [[nodiscard]] std::filesystem::path name_to_read() const;

  // Makes an empty file in the folder, and gives its absolute path. Throws Error.
  std::filesystem::path reset_file(std::string_view file) const;  // NOLINT(modernize-use-nodiscard)
  // Throws Error.
  void write(const RunReceipt& receipt) const;
  // For a finished recording: lets another runner replace it, unless its ledger has yet to be copied to a stream.
  void unlock();
  // For a recording that never began: removes its ledgers, and its folder if that is then empty.
  void discard() const;

 private:
  void claim(bool replace);

  std::filesystem::path name_;
  std::unique_ptr<Destination> destination_;
  Fd lock_;
};

}  // namespace tinyprof::runner
