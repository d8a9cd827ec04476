// The live heap over time, for each name that threads have.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/costs/live_bytes.h"
#include "analyzer/costs/timeline.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer::perfetto {

class HeapByThreadName final : public Consumer {
 public:
  struct Curve {
    std::string name;
    std::vector<TimelinePoint> points;
  };

  // After the replay: those with the highest peaks. None if all threads have one name, or names were not foreseen.
  [[nodiscard]] std::vector<Curve> curves(const ReplayResult& ledger, uint64_t end_ns) const;

  [[nodiscard]] Interests interests() const override { return {.heap = true, .thread_names = true}; }
  void heap_changed(const BlockChange& change) override;

 private:
  struct Heap {
    LiveBytes<> live;
    Timeline by_time;
  };

  absl::flat_hash_map<uint32_t, Heap> heaps_;  // By NamedThread::namesake.
};

}  // namespace tinyprof::analyzer::perfetto
