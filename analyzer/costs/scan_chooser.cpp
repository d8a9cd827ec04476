#include "analyzer/costs/scan_chooser.h"

#include <algorithm>
#include <utility>

#include "shared/freestanding/saturating.h"

namespace tinyprof::analyzer {
namespace {

const Mark* first_mark(const ReplayResult& ledger, const std::string& name) {
  const auto found = std::ranges::find(ledger.marks, name, &Mark::name);
  return found == ledger.marks.end() ? nullptr : &*found;
}

// In time, and then in events, since many events share one time. It is the same for all scans where the latest wins.
std::pair<uint64_t, uint64_t> distance_to(const At& at, const Scan& scan, const ReplayResult& ledger,
                                          uint64_t peak_ns) {
  if (at.which == At::Which::time) return {distance(scan.time_ns, at.time_ns), 0};
  if (at.which == At::Which::peak) return {distance(scan.time_ns, peak_ns), 0};
  const Mark* mark = at.which == At::Which::mark ? first_mark(ledger, at.name) : nullptr;
  if (mark == nullptr) return {};
  return {distance(scan.time_ns, mark->time_ns), distance(scan.seq, mark->seq)};
}

}  // namespace

void ScanChooser::add(Candidate candidate, const ReplayResult& ledger, uint64_t peak_ns) {
  const ledger::ScanNote& note = candidate.findings.scan.note;
  if (request_.needs_retainers && !note.with_retainers) return;
  // With nothing reachable there are no retainers, and so perhaps no names, to wait for.
  if (request_.needs_retainers && note.reachable_blocks != 0) return unnamed_.push_back(std::move(candidate));
  unnamed_.clear();
  keep_nearer(ledger, peak_ns);
  latest_ = std::move(candidate);
}

void ScanChooser::name(uint32_t number, const ledger::ScanNames& names, const ReplayResult& ledger, uint64_t peak_ns) {
  const auto is_named = [&](const Candidate& candidate) { return candidate.findings.scan.note.number == number; };
  if (const auto waiting = std::ranges::find_if(unnamed_, is_named); waiting != unnamed_.end()) {
    keep_nearer(ledger, peak_ns);
    latest_ = std::move(*waiting);
    unnamed_.erase(unnamed_.begin(), waiting + 1);
  }
  for (std::optional<Candidate>* kept : {&nearest_, &latest_}) {
    if (*kept && is_named(**kept)) (*kept)->findings.names = names;
  }
}

std::optional<ScanChooser::Candidate> ScanChooser::take(const ReplayResult& ledger, uint64_t peak_ns) {
  if (request_.at.which == At::Which::mark && first_mark(ledger, request_.at.name) == nullptr) return std::nullopt;
  keep_nearer(ledger, peak_ns);
  return std::move(nearest_);
}

void ScanChooser::keep_nearer(const ReplayResult& ledger, uint64_t peak_ns) {
  const auto away = [&](const Candidate& candidate) {
    return distance_to(request_.at, candidate.findings.scan, ledger, peak_ns);
  };
  if (latest_ && (!nearest_ || away(*latest_) <= away(*nearest_))) nearest_ = std::move(latest_);
  latest_.reset();
}

}  // namespace tinyprof::analyzer
