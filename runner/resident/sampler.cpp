#include "runner/resident/sampler.h"

#include <cstdlib>
#include <utility>

#include "shared/base/clock.h"
#include "shared/freestanding/saturating.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
using ledger::SnapshotCause;

namespace {

using Due = SnapshotSchedule::Due;

constexpr uint64_t ms = 1'000'000;
constexpr uint64_t one_second = 1000 * ms;

// For the benchmark of sampling, and so in no manual.
bool is_turned_off() {
  static const bool off = getenv("TINYPROF_NO_SAMPLES") != nullptr;
  return off;
}

}  // namespace

MemorySampler::MemorySampler(pid_t pid, const ledger::ProcessNote& process, bool sees_heap, Write write, Clock clock)
    : pid_(pid),
      reader_(pid),
      vfork_parent_(process.origin == Origin::fork && !process.heap_recorded ? process.parent_pid : 0),
      write_(std::move(write)),
      clock_(std::move(clock)),
      start_(monotonic_ns()),
      schedule_(sees_heap),
      snapshotter_(!sees_heap || process.origin != Origin::exec),
      wants_initial_(sees_heap && process.origin != Origin::exec) {
  history_.add(process);
  if (process.origin == Origin::fork) fork_.emplace();
  if (sees_heap && process.origin == Origin::exec) snapshotter_.note_initial(pid_);
  if (process.origin == Origin::attach || (!sees_heap && process.image == 1)) schedule_.poll_at_once();
}

uint64_t MemorySampler::age() const { return monotonic_ns() - start_; }

void MemorySampler::add_profiler_memory(uint64_t start, uint64_t bytes) {
  if (const auto span = thread_state_at(start, bytes)) profiler_.add_thread_state(*span);
}

std::optional<proc::Status> MemorySampler::read_status(bool at_end) {
  if (paused_ || is_turned_off()) return std::nullopt;
  if (vfork_parent_ != 0 && proc::share_address_space(pid_, vfork_parent_)) return std::nullopt;
  vfork_parent_ = 0;
  auto status = proc::read_status(reader_);
  if (!status) {
    for (const pid_t thread : proc::threads_of(pid_)) {
      reader_ = thread;
      status = proc::read_status(reader_);
      if (status) break;
    }
  }
  if (!status) return std::nullopt;
  has_been_read_ = true;
  if (const auto process = fork_ && !totals_only_ ? proc::read_process(pid_) : std::nullopt) {
    fork_->polled(status->rss_anon << 10, process->minor_faults);
  }
  // Not at the fork itself, since most forked children exec before anything is asked of them.
  if (std::exchange(wants_initial_, false)) {
    snapshotter_.note_initial(reader_);
    if (!at_end) snapshotter_.note_initial_pages(reader_, *status, fork_.has_value());
  }
  return status;
}

MemorySampler::Reading& MemorySampler::add_sample(const proc::Status& status, std::optional<uint64_t> pss) {
  // An old kernel lists a server's many descriptors slowly.
  std::optional<uint64_t> descriptors;
  if (descriptor_budget_.allows(age() + one_second)) {
    const TimeBudget::Use use(descriptor_budget_);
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
                  .sampling_ns = {}};
  if (fork_ && !totals_only_) {
    last_sample_.shared_anonymous = fork_->shared_anonymous();
    last_sample_.most_copied = fork_->most_copied();
  }
  last_sample_age_ = age();
  highest_rss_ = std::max(highest_rss_, last_sample_.rss);
  if (pss) last_pss_age_ = last_sample_age_;
  return pending_.emplace_back(Reading{last_sample_, {}, {}});
}

// The longer a run, the fewer of its readings are kept.
bool MemorySampler::is_worth_keeping(const proc::Status& status, uint64_t age) const {
  const uint64_t change = distance(status.rss << 10, last_sample_.rss);
  const bool changed = change != 0 || status.threads != last_sample_.threads;
  const uint64_t rest =
      changed ? std::clamp(age / 100, 10 * ms, one_second) : std::clamp(age / 20, one_second / 10, 10 * one_second);
  // Any reading may be the last, and the high-water mark goes with the process.
  const bool new_high = status.peak_rss << 10 > last_sample_.peak_rss + last_sample_.peak_rss / 100;
  return new_high || change > last_sample_.rss / 10 || age >= last_sample_age_ + rest;
}

// True if the figure has changed by much.
bool MemorySampler::measure_sharing(const proc::Status& status, uint64_t images) {
  if (!fork_ || totals_only_) return false;
  // Its pages also become its own, with no fault here, when the parent writes to them.
  const bool routine = !SnapshotSchedule::is_young_and_small(age(), status.rss_anon << 10) &&
                       fork_->shared_anonymous() != 0U && sharing_budget_.allows(age(), images) &&
                       SnapshotSchedule::affords_counters(age(), status.rss << 10);
  if (!routine && !fork_->is_due()) return false;
  const TimeBudget::Use use(sharing_budget_);
  const auto shared = read_shared_anonymous(reader_);
  if (!shared) return false;
  fork_->measured(*shared);
  return distance(*shared, last_sample_.shared_anonymous.value_or(0)) > last_sample_.rss / 100;
}

uint64_t MemorySampler::poll(uint64_t now, uint64_t images) {
  if (now < start_ + schedule_.next_poll()) return start_ + schedule_.next_poll();
  const TimeBudget::Use use(total_);
  const uint64_t age = now - start_;
  const auto status = read_status();
  // Report RSS 0 and many processes, so that the schedule polls slowly and takes no snapshots.
  if (totals_only_) images = std::max<uint64_t>(images, 16);
  const Due due = schedule_.polled(age, status && !totals_only_ ? status->rss << 10 : 0, images);
  if (!status) return start_ + schedule_.next_poll();

  if (due != Due::nothing && !totals_only_) {
    snapshot(*status, due, due == Due::high ? SnapshotCause::high : SnapshotCause::periodic, 0);
  } else if (measure_sharing(*status, images) || is_worth_keeping(*status, age)) {
    std::optional<uint64_t> pss;
    if (!totals_only_ && age >= last_pss_age_ + one_second / 10 && pss_budget_.allows(age, images) &&
        SnapshotSchedule::affords_counters(age, status->rss << 10)) {
      const TimeBudget::Use use_of_pss(pss_budget_);
      if (const auto rollup = proc::read_rollup(reader_)) pss = rollup->pss << 10;
    }
    add_sample(*status, pss);
  }
  return start_ + schedule_.next_poll();
}

// The profiler's own memory only grows, so counting it after the reading never makes the program's part too large.
void MemorySampler::write(Reading& reading) {
  ledger::SampleNote& sample = reading.sample;
  if (reading.snapshot) {
    sample.profiler = profiler_.count_in(*reading.snapshot, sample);
  } else if (totals_only_ || sample.sampling_ns) {
    sample.profiler = profiler_.estimate(sample);
  } else {
    const TimeBudget::Use use(total_);
    sample.profiler = profiler_.count(reader_, sample, age());
  }
  history_.add(clock_(), sample);
  write_(note_of(sample));
  for (const ledger::RefusalNote& refusal : reading.refusals) {
    if (refused_.insert(refusal.file).second) write_(to_note(refusal));
  }
  if (!reading.snapshot) return;
  for (ledger::Note& note : notes_of(*reading.snapshot)) write_(std::move(note));
}

void MemorySampler::caught_up() {
  if (std::exchange(has_been_read_, false)) last_seen_ns_ = clock_();
  for (Reading& reading : pending_) write(reading);
  pending_.clear();
}

std::optional<uint64_t> MemorySampler::probe_rss(pid_t pid) {
  if (pid == 0 || paused_ || totals_only_ || vfork_parent_ != 0 || is_turned_off()) return std::nullopt;
  const std::optional<uint64_t> cpu_ns = proc::cpu_time_ns(pid);
  if (std::exchange(probed_cpu_ns_, cpu_ns) == cpu_ns) return std::nullopt;
  return proc::resident_bytes(reader_);
}

void MemorySampler::sample_growth() {
  const TimeBudget::Use use(total_);
  if (const auto status = read_status(); status && status->rss << 10 > last_sample_.rss) add_sample(*status);
  caught_up();
}

void MemorySampler::pause() {
  caught_up();
  paused_ = true;
  if (!last_seen_ns_) return;
  const ledger::LastSeenNote note{*last_seen_ns_};
  last_seen_ns_.reset();
  history_.add(note);
  write_(to_note(note));
}

void MemorySampler::at_mark(const std::string& name, uint32_t waiter) {
  constexpr size_t max_known_marks = 4096;
  if (marks_.size() == max_known_marks) marks_.clear();
  // A program may set one mark for each request that it serves.
  if (!marks_.insert(std::hash<std::string>()(name)).second && !repeated_marks_.allows(age() + 5 * one_second)) return;
  const TimeBudget::Use use(repeated_marks_);
  const TimeBudget::Use use_of_total(total_);
  if (const auto status = read_status()) snapshot(*status, Due::nothing, SnapshotCause::mark, waiter);
  caught_up();
}

void MemorySampler::at_end(SnapshotCause how, uint32_t waiter) {
  const uint64_t before = thread_time_ns();
  // A child that is forked only to exec holds nothing of its own.
  const bool only_forked = how == SnapshotCause::exec && wants_initial_;
  if (const auto status = only_forked ? proc::read_status(reader_) : read_status(true)) {
    if (only_forked) {
      add_sample(*status);
    } else {
      snapshot(*status, Due::nothing, how, waiter);
    }
    total_.charge(thread_time_ns() - before);
    pending_.back().sample.sampling_ns = total_.spent();
    caught_up();
    last_seen_ns_.reset();
  }
  pause();
}

void MemorySampler::before_release(uint64_t bytes, uint32_t waiter) {
  const TimeBudget::Use use(total_);
  const auto status = read_status();
  if (!status) schedule_.allow_any_release();
  if (status && schedule_.before_release(age(), status->rss << 10, status->peak_rss << 10, bytes)) {
    snapshot(*status, Due::before_fall, SnapshotCause::high, waiter);
  } else if (status && status->rss << 10 > highest_rss_ + highest_rss_ / 100) {
    add_sample(*status);
  }
  caught_up();
}

void MemorySampler::at_heap_peak() {
  const TimeBudget::Use use(total_);
  const auto status = read_status();
  if (status && schedule_.at_heap_peak(age(), status->rss << 10, status->rss_anon << 10))
    snapshot(*status, Due::before_fall, SnapshotCause::high, 0);
  caught_up();
}

Depth MemorySampler::depth_for(const proc::Status& status, Due why, SnapshotCause cause, uint32_t waiter) const {
  if (fork_ && fork_->may_have_copied() && fork_->shared_anonymous() != 0U) return Depth::counters;
  const bool young_and_small =
      cause != SnapshotCause::mark && SnapshotSchedule::is_young_and_small(age(), status.rss_anon << 10);
  const Depth depth =
      !young_and_small && SnapshotSchedule::affords_counters(age(), status.rss << 10) ? Depth::counters : Depth::pages;
  const bool on_the_way_up = why == Due::high || why == Due::before_fall;
  return on_the_way_up && (waiter == 0 || depth == Depth::pages) ? Depth::growth : depth;
}

void MemorySampler::snapshot(const proc::Status& status, Due why, SnapshotCause cause, uint32_t waiter) {
  if (totals_only_) {
    add_sample(status);
    return;
  }
  const uint64_t before = thread_time_ns();
  PageSnapshotter::Result result = snapshotter_.take(reader_, status, depth_for(status, why, cause, waiter));
  if (result.snapshot) {
    result.snapshot->cause = cause;
    result.snapshot->waiter = waiter;
    if (fork_ && result.snapshot->sharing) fork_->measured(result.snapshot->sharing->shared_anonymous);
  }
  Reading& reading = add_sample(status, result.pss);
  if (result.snapshot) reading.sample.files = std::move(result.files);
  reading.refusals = std::move(result.refusals);
  reading.snapshot = std::move(result.snapshot);
  schedule_.snapshot_taken(why, age(), status.rss << 10, thread_time_ns() - before);
}

}  // namespace tinyprof::runner
