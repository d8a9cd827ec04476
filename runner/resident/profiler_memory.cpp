#include "runner/resident/profiler_memory.h"

#include "runner/base/channel_mapping.h"
#include "shared/freestanding/saturating.h"
#include "shared/proc/page_map.h"
#include "shared/proc/process.h"
#include "shared/protocol/layout.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t usual_thread_state_bytes = 32 << 10;  // Resident, and rounded up.

bool is_agent_library(const proc::Mapping& mapping) { return mapping.path.ends_with("libtinyprof.so"); }

}  // namespace

std::vector<Span> agent_spans(std::span<const proc::Mapping> mappings, std::span<const Span> statics,
                              const AnonymousMemoryClassifier& classifier, bool many_threads) {
  std::vector<Span> spans;
  for (const proc::Mapping& mapping : mappings) {
    if (!is_agent_library(mapping) && !is_channel(mapping)) continue;
    spans.push_back({mapping.start, mapping.end});
    const auto data = std::ranges::find(statics, mapping.end, &Span::start);
    if (data != statics.end()) spans.push_back(*data);
    if (!many_threads || !is_channel(mapping) || mapping.offset < protocol::slot_offset(0)) continue;
    // The kernel joins consecutive slots into one mapping if they happen to lie side by side.
    for (uint64_t slot = mapping.start; slot < mapping.end; slot += protocol::slot_bytes) {
      if (const auto state = classifier.thread_state(slot)) spans.push_back(*state);
    }
  }
  return united(std::move(spans));
}

void ProfilerMemory::add_thread_state(Span span) {
  thread_state_.push_back(span);
  ++groups_;
}

void ProfilerMemory::remember(ledger::ProfilerBytes bytes, const ledger::SampleNote& sample) {
  measured_ = bytes;
  groups_measured_ = groups_;
  most_threads_ = std::max(most_threads_, sample.threads);
  anonymous_ = sample.anonymous;
  shared_memory_ = sample.shared;
}

ledger::ProfilerBytes ProfilerMemory::count_in(ledger::Snapshot& snapshot, const ledger::SampleNote& sample) {
  snapshot.profiler.insert(snapshot.profiler.end(), thread_state_.begin(), thread_state_.end());
  snapshot.profiler = united(std::move(snapshot.profiler));
  spans_ = snapshot.profiler;
  remember(profiler_bytes_of(snapshot), sample);
  return measured_;
}

bool ProfilerMemory::has_more_threads(const ledger::SampleNote& sample) const {
  return groups_ != groups_measured_ || sample.threads > most_threads_;
}

ledger::ProfilerBytes ProfilerMemory::count(pid_t reader, const ledger::SampleNote& sample, uint64_t age) {
  constexpr uint64_t credit_ns = 1'000'000'000;
  if (groups_ == 0) return measured_;
  if (has_more_threads(sample) && for_new_threads_.allows(age + credit_ns)) {
    const TimeBudget::Use use(for_new_threads_);
    measure(reader, sample);
  } else if (routine_.allows(age)) {
    const TimeBudget::Use use(routine_);
    measure(reader, sample);
  }
  return estimate(sample);
}

ledger::ProfilerBytes ProfilerMemory::estimate(const ledger::SampleNote& sample) const {
  ledger::ProfilerBytes bytes = measured_;
  bytes.mapped += std::min(excess(sample.shared, shared_memory_), groups_ * protocol::slot_bytes);
  if (has_more_threads(sample)) {
    uint64_t room = excess(sample.threads, most_threads_) * usual_thread_state_bytes;
    for (const Span span : thread_state_) room += span.size();
    bytes.anonymous += std::min(excess(sample.anonymous, anonymous_), room);
  }
  return bytes;
}

std::vector<Span> ProfilerMemory::spans_in(pid_t reader, std::span<const proc::Mapping> mappings,
                                           bool many_threads) const {
  const auto first = std::ranges::find_if(mappings, is_agent_library);
  const auto after = std::find_if_not(first, mappings.end(), is_agent_library);
  if (after == mappings.end()) return spans_;
  // The agent's zero-filled data is several mappings, as a part of it is wiped in a fork.
  const auto end = std::find_if(after, mappings.end(), [](const proc::Mapping& mapping) { return mapping.inode != 0; });
  const AnonymousMemoryClassifier classifier(reader, {first, end});
  std::vector<Span> spans = agent_spans(mappings, classifier.statics(), classifier, many_threads);
  spans.insert(spans.end(), thread_state_.begin(), thread_state_.end());
  return united(std::move(spans));
}

void ProfilerMemory::measure(pid_t reader, const ledger::SampleNote& sample) {
  const proc::PageMap page_map(reader);
  if (!page_map) return;
  if (has_more_threads(sample)) {
    spans_ = spans_in(reader, proc::read_maps(reader).value_or(std::vector<proc::Mapping>()), sample.threads > 1);
  }
  ledger::ProfilerBytes bytes;
  for (const Span span : spans_) {
    const std::optional<proc::PageMap::Counts> counts = page_map.count(span);
    if (!counts) return;
    bytes.anonymous += counts->anonymous;
    bytes.mapped += counts->mapped;
  }
  // Otherwise the process has begun another program.
  if (bytes.mapped != 0) remember(bytes, sample);
}

}  // namespace tinyprof::runner
