// Picks one of an image's scans as they go by, and keeps what it found.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "analyzer/replay/at.h"
#include "analyzer/replay/lost_heap.h"
#include "analyzer/replay/result.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof::analyzer {

struct ScanRequest {
  At at = At::exit();
  bool needs_retainers = false;  // The scans that have none are passed over.
};

// Threads that one stack started, and that ended without being joined or detached.
struct UnjoinedThreads {
  StackIndex stack = 0;
  uint64_t threads = 0;
  uint64_t stack_bytes = 0;  // Their share of the address space that all such threads' stacks take.
};

struct ScanFindings {
  Scan scan;
  LostHeap lost;
  std::vector<UnjoinedThreads> unjoined;
  ledger::ScanNames names = {};  // Its stacks are ids, as in the notes. Empty until the names have been written.
};

// For one replay. The moment that is asked for may be yet to come, and then the latest scan is the nearest so far. So
// two scans are kept at most, besides those that wait for their retainers.
class ScanChooser {
 public:
  struct Candidate {
    ScanFindings findings;
    std::vector<ledger::Amount> live;  // For each of the CostAccumulator's accounts.
  };

  explicit ScanChooser(ScanRequest request = {}) : request_(std::move(request)) {}

  // `peak_ns` is the time of the heap's highest point so far.
  void add(Candidate candidate, const ReplayResult& ledger, uint64_t peak_ns);
  void name(uint32_t number, const ledger::ScanNames& names, const ReplayResult& ledger, uint64_t peak_ns);
  // At the end. None if no scan will do, or if the ledger lacks the mark.
  std::optional<Candidate> take(const ReplayResult& ledger, uint64_t peak_ns);

 private:
  void keep_nearer(const ReplayResult& ledger, uint64_t peak_ns);

  ScanRequest request_;
  std::optional<Candidate> nearest_;  // Of those before the latest.
  std::optional<Candidate> latest_;
  std::deque<Candidate> unnamed_;
};

}  // namespace tinyprof::analyzer
