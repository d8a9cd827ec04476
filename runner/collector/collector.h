// Turns the rings of a process tree into ledgers, on a thread of its own.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/base/destination.h"
#include "runner/base/secrets.h"
#include "runner/events/heap_events.h"
#include "runner/plan/options.h"
#include "shared/ledger/model/receipt.h"
#include "shared/ledger/model/scan_notes.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {

class ClosedImages;
class DetourPlanner;

struct CollectedImage {
  ledger::ProcessNote process;
  ledger::EndNote end;  // `how` is none while the image is being recorded.
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  std::string ledger;                      // Relative to the folder.
  HeapTotals heap;                         // Estimates, if the run is sampled.
  std::optional<uint64_t> peak_rss_bytes;  // Once it has ended.
  std::optional<ledger::ScanNote> scan;    // The latest.
  uint64_t lost_events = 0;
  std::vector<ledger::BlindSpotNote> blind_spots;
};

Receipt::Process receipt_entry_for(const CollectedImage& image);

struct CollectorResult {
  // In order of appearance: those whose ledgers are open, the run's first, the command's latest and any attached to.
  std::vector<CollectedImage> images;
  std::optional<std::string> failure;               // Why the recording stopped early, such as a full disk.
  uint64_t peak_bytes = 0;                          // These two are of all images, at one moment.
  std::optional<uint64_t> peak_rss_bytes = {};      // None until every image has ended.
  std::shared_ptr<const ClosedImages> closed = {};  // The other images.
  uint64_t last_end_ns = 0;                         // Of any image.
};

// What came of a request to scan one image.
struct ScanOutcome {
  ledger::ProcessNote process;
  std::optional<ledger::ScanNote> scan;
  std::string not_scanned;  // Otherwise, as in EndNote.
};

// The processes whose end the collector has not seen, by the runner's numbers.
struct OpenProcesses {
  std::vector<pid_t> recorded;
  std::vector<pid_t> starting;  // In an exec of a program that is to get the agent.
};

struct CollectorProgress {
  size_t begun = 0;  // Images.
  size_t ended = 0;
  size_t forgotten = 0;
  bool failed = false;
  bool operator==(const CollectorProgress&) const = default;
};

struct CollectorOptions {
  const Destination* destination = nullptr;  // Outlives the collector.
  Secrets secrets;                           // Those that are known before the first image.
  uint64_t flush_interval_ns = 750'000'000;  // How far a ledger may be behind, should the collector be killed.
  bool heap = false;                         // Record allocations.
  bool files = false;                        // Record opens and renames.
  bool compiler_traces = false;              // Gather the time traces of Clang and LLD.
  uint64_t sample_bytes = 0;
  uint64_t max_bytes = 0;                  // Of the folder; 0 is no limit.
  ScanMode scan = ScanMode::off;           // What is done when an image exits.
  std::shared_ptr<DetourPlanner> planner;  // Never null. It has the debug files too.
  bool libunwind = false;                  // It takes every stack.
  bool check_unwinder = false;             // Compare every stack with libunwind's, and say how many differ.
  bool attached = false;                   // The processes were not started for the recording.
  uint64_t sample_seed = 0;                // 0: a random one.
  // If set, the command's ledger is closed while the command waits in _exit. Then this is called, on the collector's
  // thread, and then the command may go.
  std::function<void(const CollectorResult&)> before_command_exits;
};

// Every call is safe from any thread. The collector's threads block all signals and never wait for a child.
class Collector {
 public:
  virtual ~Collector() = default;

  // The environment to give to execve for the command, which is the file at `path` (absolute, or relative to the
  // runner's folder). It is `environment` with the agent added, if the options need it and that program can take it.
  virtual std::vector<std::string> prepare(const std::filesystem::path& path, const std::vector<std::string>& argv,
                                           std::vector<std::string> environment) = 0;
  // The variable that leads an agent to this collector, with its value.
  [[nodiscard]] virtual std::string session_entry() const = 0;
  // The command's execve has succeeded in this process.
  virtual void started(pid_t pid) = 0;
  // Gives a running process that refused the agent a ledger that says why it is empty. Its parent comes first.
  virtual void not_attached(const ledger::ProcessNote& process, const std::string& cause) = 0;
  // This process has ended.
  virtual void reaped(pid_t pid, std::optional<proc::ExitStatus> status) = 0;
  // Puts a mark into the ledger of every live image.
  virtual void mark(const std::string& name) = 0;
  // Scans every live image, one after the other, and returns when the results are in the files. Empty if the
  // recording has ended.
  virtual std::vector<ScanOutcome> scan(ScanMode mode, ledger::ScanCause cause) = 0;
  // Returns when all that was asked for so far is in the files. False if the recording has ended.
  virtual bool flush() = 0;

  // Cheap, however many images there are.
  [[nodiscard]] virtual CollectorProgress progress() const = 0;
  [[nodiscard]] virtual OpenProcesses open_processes() const = 0;
  // The images so far, for a receipt that is written while the run goes on.
  [[nodiscard]] virtual CollectorResult so_far() const = 0;
  // Ends every ledger. Processes that are still alive run on, unrecorded.
  virtual CollectorResult finish() = 0;
};

// Time 0 of the recording is this call. Throws Error.
std::unique_ptr<Collector> start_collector(const CollectorOptions& options);

}  // namespace tinyprof::runner
