// run.json, the receipt of a recording: what ran, how it ended, what it used, and where its ledgers are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shared/base/fields.h"
#include "shared/ledger/model/notes.h"

namespace tinyprof {

// Each member is the JSON key of the same name. Readers ignore keys that they do not know.
struct Receipt {
  static constexpr std::string_view file_name = "run.json";
  static constexpr int current_schema_version = 1;

  enum class Status : uint8_t {
    running,  // Until the end. It stays so if the runner is killed.
    exited,
    stopped,
    timed_out,
  };
  friend constexpr auto names_of(Status) { return name_list("running", "exited", "stopped", "timed_out"); }

  // One process image.
  struct Process : ledger::ImageIdentity {
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
    ledger::EndKind ended = ledger::EndKind::none;
    std::optional<int32_t> exit_code;
    std::optional<int32_t> signal;      // That it died of; 0 if nobody saw which.
    bool oom_killed = false;            // As in EndNote.
    std::optional<std::string> ledger;  // Relative to the receipt's folder: "../FILE.jsonl" for `-o FILE.jsonl`.
    uint64_t calls = 0;
    uint64_t peak_bytes = 0;
    uint64_t leaked_bytes = 0;
    uint64_t runtime_bytes = 0;          // Live at the end too, but kept by the C, C++ or Rust runtime.
    std::optional<uint64_t> lost_bytes;  // At its latest scan. None if it had none.
    std::string not_scanned;             // As in EndNote.
    std::optional<uint64_t> peak_rss_bytes;
    uint64_t lost_events = 0;
    std::vector<ledger::BlindSpotNote> blind_spots;
    TINYPROF_FIELDS(image, parent_image, pid, parent_pid, origin, argv, argv_image, cwd, start_ns, end_ns, ended,
                    exit_code, signal, oom_killed, ledger, calls, peak_bytes, leaked_bytes, runtime_bytes, lost_bytes,
                    not_scanned, peak_rss_bytes, lost_events, blind_spots);
  };

  // The kernel's account of the command and of every descendant that was waited for. Its keys are at the top level.
  struct Usage {
    double user_s = 0;
    double system_s = 0;
    int64_t maxrss_kib = 0;
    int64_t minor_page_faults = 0;
    int64_t major_page_faults = 0;
    int64_t voluntary_context_switches = 0;
    int64_t involuntary_context_switches = 0;
    TINYPROF_FIELDS(user_s, system_s, maxrss_kib, minor_page_faults, major_page_faults, voluntary_context_switches,
                    involuntary_context_switches);
  };

  std::vector<std::string> argv;
  std::string cwd;
  std::string command;  // As a shell can run it.
  std::optional<std::string> workload;
  std::optional<int32_t> pid;  // None if the command could not be started.
  // While it is `running`, `processes` may be behind. The ledgers in the folder, named PID.IMAGE.ledger, are the whole
  // list.
  Status status = Status::running;
  std::string isolation = "process_group";  // "none" for a process that the runner did not start.
  std::optional<int32_t> exit_code;         // The command's own; 128 plus the signal for a death by signal.
  std::optional<int32_t> signal;            // That the command died of.
  bool oom_killed = false;                  // The OOM killer sent that signal.
  bool terminate_sent = false;
  bool kill_sent = false;
  uint64_t wall_ns = 0;
  std::optional<Usage> usage;
  uint64_t peak_bytes = 0;  // These two are of all processes, at one moment.
  std::optional<uint64_t> peak_rss_bytes;
  bool heap_recorded = false;
  bool files = false;
  bool compiler_traces = false;
  uint64_t sample_bytes = 0;           // Above 0, the processes' heap figures are estimates.
  std::optional<std::string> failure;  // Why the command did not start, or why the recording stopped early.
  std::vector<Process> processes;
  TINYPROF_FIELDS(argv, cwd, command, workload, pid, status, isolation, exit_code, signal, oom_killed, terminate_sent,
                  kill_sent, wall_ns, peak_bytes, peak_rss_bytes, heap_recorded, files, compiler_traces, sample_bytes,
                  failure, processes);
};

// What decides which image of a tree the reports show by default: its heap, or its RSS beyond what a program's code and
// libraries may well take. The second value breaks ties, as when no heap was recorded.
std::pair<uint64_t, uint64_t> display_priority(const Receipt::Process& process);

// The content of the file.
std::string text_of(const Receipt& receipt);
// The same in pieces, for a list that is not held in memory: all that comes before the first entry of `processes`, one
// entry, and all that follows the last. A comma goes between two entries.
std::string text_before_processes(const Receipt& receipt);
std::string text_of(const Receipt::Process& process);
inline constexpr std::string_view text_after_processes = "\n  ]\n}\n";
// Reads such an entry back.
Receipt::Process process_from_text(std::string_view text);

// Reads `directory`/run.json. Throws Error "InvalidReceipt" if it cannot be read or is not a receipt.
Receipt read_receipt(const std::filesystem::path& directory);

}  // namespace tinyprof
