// Whether a recording that has no end stops near the memory limit of its cgroup. If the OOM killer took the runner too,
// that is all the evidence there is.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "analyzer/replay/consumer.h"
#include "shared/base/units.h"
#include "shared/ledger/model/resident_notes.h"

namespace tinyprof::analyzer {

// One serves all the images of a recording.
class MemoryLimitCheck final : public Consumer {
 public:
  [[nodiscard]] Interests interests() const override { return {.past = Past::blocks}; }
  void other(const ledger::Event& event, bool /*in_window*/) override {
    if (event.detail != nullptr && event.detail->note.topic == ledger::SampleNote::topic) last_ = event.detail->note;
  }

  void end(const ReplayResult& ledger) override {
    const ledger::Note last = std::exchange(last_, {});
    if (ledger.end || !ledger.process || !ledger.process->memory_limit_bytes || last.json.empty()) return;
    // The kernel can drop the pages of files, and it charges those that a fork shares only once.
    const ledger::SampleNote sample = ledger::parse_sample(last);
    used_[*ledger.process->memory_limit_bytes][ledger.process->image] =
        excess(sample.anonymous + sample.shared, sample.shared_anonymous.value_or(0));
  }

  // A clause, or empty if the images so far are not near their limit.
  [[nodiscard]] std::string finding() const {
    // The runner and the kernel are charged too, and a fast program has grown since its last sample.
    constexpr uint64_t least_margin = 64 << 20;
    for (const auto& [limit, images] : used_) {
      uint64_t used = 0;
      for (const auto& [image, bytes] : images) used += bytes;
      if (used < limit / 2 || excess(limit, used) > std::max(least_margin, limit / 4)) continue;
      return fmt::format("it ends with {} in use, near its cgroup's memory limit of {}, so suspect the OOM killer",
                         format_bytes(used), format_bytes(limit));
    }
    return {};
  }

 private:
  ledger::Note last_;
  std::map<uint64_t, std::map<uint32_t, uint64_t>> used_;  // By limit, and then by image.
};

}  // namespace tinyprof::analyzer
