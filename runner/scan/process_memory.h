// Reads the words of a process that stands still. It touches only pages that are present or swapped out, so no
// untouched memory becomes resident.
//
// /proc/PID/mem is slower than process_vm_readv, but that pins pages, and so copies those that a fork has left shared.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "shared/base/spans.h"
#include "shared/proc/memory.h"
#include "shared/proc/remote_memory.h"

namespace tinyprof::runner {

class ProcessMemory {
 public:
  // `reader` is a living thread of the process. Throws Error.
  explicit ProcessMemory(pid_t reader);

  [[nodiscard]] pid_t reader() const { return reader_; }
  [[nodiscard]] const proc::RemoteMemory& remote() const { return remote_; }
  [[nodiscard]] const std::vector<proc::Mapping>& mappings() const { return mappings_; }
  // Null if the address is not mapped.
  [[nodiscard]] const proc::Mapping* mapping_at(uint64_t address) const;
  // Throws Error if the process has ended or run another program, so that what was read may be only a part.
  void check_still_there() const;

  // Calls visit(address, std::span<const uint64_t>) with the aligned words of `span` that the process may have written.
  // If memory must be read, `wanted_until()` says how far the following calls will go.
  [[gnu::always_inline]] void each_run(Span span, auto&& wanted_until, auto&& visit) {
    constexpr uint64_t word = sizeof(uint64_t);
    const uint64_t end = span.end / word * word;
    for (uint64_t address = (span.start + word - 1) / word * word; address < end;) {
      if (!window_.contains(address)) [[unlikely]] {
        address = fill_window(address, end, wanted_until());
        continue;
      }
      const uint64_t stop = std::min(end, window_.end);
      visit(address, std::span<const uint64_t>(&buffer_[(address - window_.start) / word], (stop - address) / word));
      address = stop;
    }
  }

  static constexpr uint64_t window_bytes = 96 << 10;

 private:
  uint64_t fill_window(uint64_t address, uint64_t end, uint64_t wanted_until);

  pid_t reader_;
  proc::RemoteMemory remote_;
  std::vector<proc::Mapping> mappings_;
  std::vector<Span> written_;
  std::unique_ptr<uint64_t[]> buffer_ = std::make_unique_for_overwrite<uint64_t[]>(window_bytes / sizeof(uint64_t));
  Span window_;
};

}  // namespace tinyprof::runner
