// The execs that have been announced, and from whose new image no agent has reported yet.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "runner/processes/process_id.h"
#include "shared/base/fd.h"
#include "shared/ledger/model/notes.h"
#include "shared/protocol/records.h"

namespace tinyprof::runner {

// Detects that an exec has succeeded, which nobody announces if the new program has no agent. A timeout would not do:
// the process may be stopped for any length of time, and the exec may then fail.
class ExecDetector {
 public:
  ExecDetector() = default;  // Never reports success.
  // The process is waiting to make the call.
  explicit ExecDetector(const ProcessId& id);
  static ExecDetector given();

  [[nodiscard]] bool has_succeeded() const;

 private:
  bool given_ = false;
  pid_t forked_ = 0;  // The listed number of a process that has not exec'd since it was made.
  Fd maps_;           // Otherwise its /proc/PID/maps, which stays with the address space of the time it was opened.
};

// If no agent reports from the new image, this is all that is known of it.
struct Exec {
  ProcessId id;
  ledger::ProcessNote process;
  protocol::BlindSpot blind_spot = protocol::BlindSpot::none;
  uint64_t time_ns = 0;
  ExecDetector detector;
  bool missed = false;  // The last poll did not find the process.
  uint64_t serial = 0;
};

// At most one for each process.
class PendingExecs {
 public:
  Exec& add(Exec exec);
  Exec take(Exec& exec);

  template <class Key>
  [[nodiscard]] Exec* find(const Key& process) const {
    return index_.find(process);
  }
  // The oldest whose serial is above this one. Null if there is none.
  Exec* after(uint64_t serial);
  // The runner's numbers of the processes whose new program should report.
  [[nodiscard]] std::vector<pid_t> awaiting_agent() const;
  [[nodiscard]] size_t size() const { return execs_.size(); }

 private:
  std::map<uint64_t, Exec> execs_;
  ProcessIndex<Exec> index_;
  uint64_t last_serial_ = 0;
};

}  // namespace tinyprof::runner
