// What is kept of the images whose ledgers are closed: an entry for the receipt and a history of RSS. A run may have
// millions, so these are in a file with no name, and each takes 24 bytes of memory.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "runner/base/destination.h"
#include "shared/ledger/model/receipt.h"
#include "shared/metrics/rss_history.h"

namespace tinyprof::runner {

// One thread changes it, and any may call `entry_after`. Reading throws Error.
class ClosedImages {
 public:
  struct Entry {
    uint32_t image = 0;
    std::string text;  // As in run.json.
  };

  // The file will be on this folder's volume. The folder must outlive the calls that change this object.
  explicit ClosedImages(const Folder& folder) : folder_(folder) {}

  void add(const Receipt::Process& process, const ledger::RssHistory& rss);
  // Removes the entry. `others` are as for peak_rss.
  using Histories = std::map<uint32_t, const ledger::RssHistory*>;  // By image.
  void forget(uint32_t image, const std::function<Histories()>& others);

  // That of the lowest number above this one.
  [[nodiscard]] std::optional<Entry> entry_after(uint32_t image) const;

  // The peak of the sum of these images, the forgotten ones and `others`, which must be all the rest of the run.
  [[nodiscard]] std::optional<ledger::PeakRss> peak_rss(const Histories& others) const;
  // The same while `others` still run. It remembers the result, and so reads only the images that are new.
  std::optional<ledger::PeakRss> peak_rss_so_far(const Histories& others);

 private:
  // The entry is stored first, and then the history.
  struct Place {
    uint64_t offset : 62 = 0;
    uint64_t is_counted : 1 = 0;  // In `counted_peak_`.
    uint64_t is_forgotten : 1 = 0;
    uint32_t image = 0;
    uint32_t forked_from = 0;
    uint32_t entry_bytes = 0;
    uint32_t history_bytes = 0;
  };
  static_assert(sizeof(Place) == 24);

  // Bytes that are appended, and written out in blocks. Those that cannot be written stay in memory.
  class Storage {
   public:
    uint64_t append(std::string_view bytes, const Folder& folder);
    [[nodiscard]] std::string read(uint64_t offset, size_t count) const;

   private:
    Fd file_;
    uint64_t file_bytes_ = 0;
    std::string tail_;
    bool has_failed_ = false;
  };

  // For each image that was forked from, the highest number among its forks.
  using LastForks = std::map<uint32_t, uint32_t>;
  [[nodiscard]] LastForks last_forks(const Histories& others, const std::function<bool(const Place&)>& wanted) const;
  [[nodiscard]] std::optional<ledger::PeakRss> peak_with(const Histories& others,
                                                         const std::function<bool(const Place&)>& wanted) const;
  void compact(const Histories& others);

  const Folder& folder_;
  mutable std::mutex mutex_;  // Held for a change of the next two, and by other threads.
  Storage storage_;
  std::deque<Place> places_;  // In order of image.
  size_t forgotten_ = 0;      // Since the last compaction.
  std::optional<ledger::PeakRss> counted_peak_;
};

}  // namespace tinyprof::runner
