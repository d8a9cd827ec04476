#include "runner/resident/sampler.h"

#include <cstdlib>
#include <utility>

#include "runner/proc/process.h"
#include "shared/support/clock.h"

namespace tinyprof::runner {
namespace {

using Due = Schedule::Due;

constexpr uint64_t ms = 1'000'000;
constexpr uint64_t one_second = 1000 * ms;

// For the benchmark of sampling, and so in no manual.
bool is_turned_off() {
  static const bool off = getenv("TINYPROF_NO_SAMPLES") != nullptr;
  return off;
}

}  // namespace

MemorySampler::MemorySampler(const Options& options, Write write)
    : pid_(options.pid),
      reader_(options.pid),
      write_(std::move(write)),
      start_(monotonic_ns()),
      schedule_(options.heap_recorded),
      survey_(!options.heap_recorded || !options.from_start),
      wants_initial_(options.heap_recorded && !options.from_start) {
  if (options.heap_recorded && options.from_start) survey_.note_initial(pid_);
}

uint64_t MemorySampler::age() const { return monotonic_ns() - start_; }

void MemorySampler::add_profiler_memory(uint64_t start, uint64_t bytes) {
  constexpr uint64_t limit = 1ULL << 47;  // These numbers come from the process.
  if (start >= limit || bytes >= limit) return;
  survey_.add_profiler_memory({ledger::page_floor(start), ledger::page_ceil(start + bytes)});
}

std::optional<proc::Status> MemorySampler::read_status() {
  if (paused_ || is_turned_off()) return std::nullopt;
  auto status = proc::read_status(reader_);
  if (!status) {
    for (const uint32_t thread : proc::threads_of(pid_)) {
      reader_ = static_cast<pid_t>(thread);
      status = proc::read_status(reader_);
      if (status) break;
    }
  }
  // Not at the fork itself, since most forked children exec before anything is asked of them.
  if (status && std::exchange(wants_initial_, false)) survey_.note_initial(reader_);
  return status;
}

void MemorySampler::write_sample(const proc::Status& status, std::optional<uint64_t> pss,
                                 std::optional<uint64_t> sampling_ns) {
  // An old kernel lists a server's many descriptors slowly.
  std::optional<uint64_t> descriptors;
  if (descriptor_budget_.allows(age() + one_second)) {
    const Budget::Use use(descriptor_budget_);
    descriptors = proc::descriptor_count(reader_);
  }
  last_sample_ = {.rss = status.rss << 10,
                  .peak_rss = std::max(status.peak_rss, status.rss) << 10,
                  .anonymous = status.rss_anon << 10,
                  .file = status.rss_file << 10,
                  .shared = status.rss_shmem << 10,
                  .swap = status.swap << 10,
                  .threads = status.threads,
                  .descriptors = descriptors,
                  .pss = pss,
                  .sampling_ns = sampling_ns};
  last_sample_age_ = age();
  if (pss) last_pss_age_ = last_sample_age_;
  pending_.push_back(note_of(last_sample_));
}

uint64_t MemorySampler::poll(uint64_t now, uint64_t images) {
  if (now < start_ + schedule_.next_poll()) return start_ + schedule_.next_poll();
  const Budget::Use use(total_);
  const uint64_t age = now - start_;
  const auto status = read_status();
  // To the schedule, an empty process in a crowd needs neither snapshots nor haste.
  if (totals_only_) images = std::max<uint64_t>(images, 16);
  const Due due = schedule_.polled(age, status && !totals_only_ ? status->rss << 10 : 0, images);
  if (!status) return start_ + schedule_.next_poll();

  if (due != Due::nothing && !totals_only_) {
    snapshot(*status, due, due == Due::high ? "high" : "periodic", 0);
    return start_ + schedule_.next_poll();
  }
  // The longer a run, the fewer of its readings are kept.
  const uint64_t rss = status->rss << 10;
  const uint64_t change = std::max(rss, last_sample_.rss) - std::min(rss, last_sample_.rss);
  const bool changed = change != 0 || status->threads != last_sample_.threads;
  const uint64_t rest =
      changed ? std::clamp(age / 100, 10 * ms, one_second) : std::clamp(age / 20, one_second / 10, 10 * one_second);
  if (change > last_sample_.rss / 10 || age >= last_sample_age_ + rest) {
    std::optional<uint64_t> pss;
    if (!totals_only_ && age >= last_pss_age_ + one_second / 10 && pss_budget_.allows(age, images) &&
        Schedule::affords_counters(age, rss)) {
      const Budget::Use use(pss_budget_);
      if (const auto rollup = proc::read_rollup(reader_)) pss = rollup->pss << 10;
    }
    write_sample(*status, pss);
  }
  return start_ + schedule_.next_poll();
}

void MemorySampler::caught_up() {
  for (ledger::Note& note : pending_) write_(std::move(note));
  pending_.clear();
}

void MemorySampler::pause() {
  caught_up();
  paused_ = true;
}

void MemorySampler::at_mark(const std::string& name, uint32_t waiter) {
  // A program may set one mark for each request that it serves.
  if (!marks_.insert(std::hash<std::string>()(name)).second && !repeated_marks_.allows(age() + 5 * one_second)) return;
  const Budget::Use use(repeated_marks_);
  snapshot_now("mark", waiter);
}

void MemorySampler::at_end(const std::string& how, uint32_t waiter) {
  // A child that is forked only to exec holds nothing of its own.
  if (how != "exec" || !wants_initial_) {
    snapshot_now(how, waiter);
  } else if (const auto status = proc::read_status(reader_)) {
    write_sample(*status, std::nullopt);
  }
  pause();
}

void MemorySampler::before_release(uint64_t bytes, uint32_t waiter) {
  const Budget::Use use(total_);
  const auto status = read_status();
  if (!status) schedule_.allow_any_release();
  if (status && schedule_.before_release(age(), status->rss << 10, status->peak_rss << 10, bytes)) {
    snapshot(*status, Due::turn, "high", waiter);
  }
  caught_up();
}

void MemorySampler::at_heap_peak() {
  const Budget::Use use(total_);
  const auto status = read_status();
  if (status && schedule_.at_heap_peak(age(), status->rss << 10, status->rss_anon << 10))
    snapshot(*status, Due::turn, "high", 0);
  caught_up();
}

void MemorySampler::snapshot_now(const std::string& cause, uint32_t waiter) {
  const Budget::Use use(total_);
  if (const auto status = read_status()) snapshot(*status, Due::nothing, cause, waiter);
  caught_up();
}

void MemorySampler::snapshot(const proc::Status& status, Due why, const std::string& cause, uint32_t waiter) {
  if (totals_only_) return write_sample(status, std::nullopt);
  const uint64_t before = thread_time_ns();
  const uint64_t rss = status.rss << 10;
  const bool slight = cause != "mark" && Schedule::is_slight(age(), status.rss_anon << 10);
  Depth depth = !slight && Schedule::affords_counters(age(), rss) ? Depth::counters : Depth::pages;
  if ((why == Due::high || why == Due::turn) && (waiter == 0 || depth == Depth::pages)) depth = Depth::growth;

  Survey::Result result = survey_.take(reader_, status, depth);
  const bool is_last = why == Due::nothing && cause != "mark";
  write_sample(status, result.pss, is_last ? std::optional(total_.spent() + thread_time_ns() - before) : std::nullopt);
  for (const ledger::RefusalNote& refusal : result.refusals) {
    if (refused_.insert(refusal.file).second) pending_.push_back(note_of(refusal));
  }
  if (result.snapshot) {
    result.snapshot->cause = cause;
    result.snapshot->waiter = waiter;
    for (ledger::Note& note : notes_of(*result.snapshot)) pending_.push_back(std::move(note));
  }
  schedule_.snapshot_taken(why, age(), rss, thread_time_ns() - before);
}

}  // namespace tinyprof::runner
