// The ledger files of a run's folder. Under a limit, it makes room for each write by dropping what is oldest.
//
// A ledger is then a row of files, each of which but the first begins with a checkpoint. Its oldest goes in one step,
// when the next is given its name. The last file of an ended image goes too in the end, and only its totals stay.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "runner/base/destination.h"
#include "shared/checkpoint/dropped_past.h"
#include "shared/freestanding/span.h"
#include "shared/ledger/io/segments.h"

namespace tinyprof::runner {

// Calls throw Error, and SizeLimitTooSmall if what must be kept does not fit.
class LedgerStore {
 public:
  // What it needs of the run.
  struct Run {
    std::function<void(ledger::DroppedPast&)> add_peaks;
    std::function<bool(uint32_t image, Span lifetime_ns)> must_keep;
    std::function<void(uint32_t image)> forget;
  };

  // `max_bytes` is of the whole folder; 0 is no limit.
  LedgerStore(const Folder& folder, uint64_t max_bytes, Run run);

  // `receipt_bytes` is the most that the image adds to the receipt.
  std::unique_ptr<ledger::Writer> open(uint32_t image, const std::string& name, uint64_t receipt_bytes);
  // Only under a limit.
  void closed(uint32_t image, Span lifetime_ns, const ledger::ForgottenImages& totals);

  [[nodiscard]] bool has_limit() const { return max_bytes_ != 0; }
  [[nodiscard]] uint64_t max_bytes() const { return max_bytes_; }
  // Events can be dropped only once a checkpoint follows them in a new file. These tell when to write one.
  [[nodiscard]] bool needs_new_file() const { return open_bytes_ > max_bytes_ / open_share; }
  [[nodiscard]] bool needs_new_file_at_once() const { return open_bytes_ > max_bytes_ / urgent_open_share; }
  // The events in its newest file.
  [[nodiscard]] uint64_t open_bytes(uint32_t image) const;

 private:
  // Smaller files would keep more events after a drop, but each has a checkpoint.
  static constexpr uint64_t open_share = 6;
  static constexpr uint64_t urgent_open_share = 4;

  struct Ledger {
    std::string name;
    uint32_t first_file = 0;
    std::deque<uint64_t> file_bytes{0};
    uint64_t open_bytes = 0;
    uint64_t receipt_bytes = 0;
    Span lifetime_ns;  // These two are set when it is closed.
    ledger::ForgottenImages totals;

    [[nodiscard]] std::string file_name(size_t index) const;
    [[nodiscard]] std::string newest_name() const { return file_name(file_bytes.size() - 1); }
  };
  // The oldest file of an image's ledger.
  struct Droppable {
    uint32_t image;
    bool is_last;
  };

  void append(uint32_t image, std::string_view bytes);
  void begin_file(uint32_t image, uint64_t time_ns, std::string_view bytes);
  void make_room(uint64_t bytes);
  [[nodiscard]] uint64_t used_bytes() const;
  bool pick_ended_image();

  const Folder& folder_;
  uint64_t max_bytes_;
  Run run_;
  std::map<uint32_t, Ledger> ledgers_;  // By image. Without a limit, there are none.
  uint64_t file_bytes_ = 0;
  uint64_t open_bytes_ = 0;
  uint64_t receipt_bytes_ = 0;
  uint64_t most_receipt_bytes_ = 0;
  std::multimap<uint64_t, Droppable> droppable_;  // By the time of its last event.
  // Ended images whose turn has come. The busiest stay for as long as they take little room.
  std::set<std::pair<uint64_t, uint32_t>> spared_;  // Calls, and the image.
  uint64_t spared_bytes_ = 0;
  ledger::DroppedPast past_;
};

}  // namespace tinyprof::runner
