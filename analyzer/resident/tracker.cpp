// Which snapshot is the peak is known only at the end. Rather than copy the live blocks at each candidate, or read
// the ledger twice, a candidate collects the blocks that are freed after it: with the survivors, they are its heap.
#include "analyzer/resident/tracker.h"

#include <fmt/core.h>

#include <set>
#include <tuple>
#include <utility>

#include "analyzer/costs/rss.h"
#include "analyzer/costs/sampling.h"
#include "analyzer/replay/block_table.h"
#include "analyzer/resident/heaps.h"
#include "analyzer/resident/mapped_main_arena.h"
#include "analyzer/resident/snapshot_state.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::analyzer {
namespace {

constexpr uint64_t least_large_block = 32 << 10;
// Far above any processor's addresses, and low enough that sums of them do not overflow.
constexpr uint64_t address_limit = UINT64_MAX / 128 + 1;
constexpr uint64_t most_stack_delay_ns = 1'000'000'000;

// The figures by which one snapshot, or one sample, is preferred to another.
struct SnapshotScore {
  SnapshotInfo info;
  uint64_t rss = 0;  // Without the profiler's own.
  uint64_t heap = 0;
  bool in_window = true;
};

// Of a fork; otherwise 0.
uint64_t unshared_bytes(const SnapshotScore& score) {
  const ledger::SampleNote& sample = score.info.sample;
  return excess(sample.anonymous, sample.shared_anonymous.value_or(sample.anonymous));
}

bool is_better(const At& at, const SnapshotScore& next, const SnapshotScore* best) {
  if (at.which == At::Which::mark) {
    const bool first = best == nullptr || (next.in_window && !best->in_window);
    return first && next.info.cause == ledger::SnapshotCause::mark && next.info.mark == at.name;
  }
  if (!next.in_window && (at.which == At::Which::peak || at.which == At::Which::widest)) return false;
  if (best == nullptr || at.which == At::Which::exit) return true;
  if (at.which == At::Which::time) {
    return distance(next.info.unique_time_ns, at.time_ns) < distance(best->info.unique_time_ns, at.time_ns);
  }
  const auto gap = [](const SnapshotScore& score) { return score.rss - std::min(score.rss, score.heap); };
  if (at.which == At::Which::widest) return gap(next) > gap(*best) + gap(*best) / 32;
  const bool heap_has_shrunk = next.heap + next.rss / 100 < best->heap;
  if (heap_has_shrunk) return next.rss > best->rss + best->rss / 25;
  // A fork that copies its pages needs more memory for the same RSS.
  const uint64_t copied = excess(unshared_bytes(next), unshared_bytes(*best));
  if (copied > best->rss / 25 && next.rss + next.rss / 100 >= best->rss) return true;
  return next.rss > best->rss || (next.rss == best->rss && next.info.waited && !best->info.waited);
}

struct Candidate {
  SnapshotScore score;
  uint32_t number = 0;   // Of its snapshot, from 0.
  SnapshotState memory;  // Until the end of the replay, it has only the blocks that were freed after the snapshot.

  // Calls that were under way at the snapshot reach the ledger after it, by the end of the collector's next round. All
  // that a round writes has one time.
  bool awaits_late_calls = true;
  std::optional<uint64_t> next_round_ns;
  RangeMap<bool> late_mappings;
  uint32_t releasing_thread = 0;
  // A snapshot that nobody waits for is taken before its round and written after it. So it may show the pages that the
  // round has unmapped.
  std::vector<OwnedSpan> just_unmapped;

  // False once an event of this time is too late to have been under way.
  bool may_be_late(uint64_t time_ns) {
    if (!next_round_ns && time_ns > score.info.time_ns) next_round_ns = time_ns;
    return time_ns <= next_round_ns.value_or(time_ns);
  }

  // Whether a page operation that follows the snapshot in the ledger may have preceded it in time. A thread's stack is
  // accepted for longer: threads call munmap as they start, and one that is preempted there holds the merge back for
  // many rounds.
  [[nodiscard]] bool takes_late(const PageChange& change) const {
    return awaits_late_calls ||
           (maps_stack(change) && change.event.time_ns <= score.info.time_ns + most_stack_delay_ns);
  }
};

struct WantedSnapshot {
  At at;
  std::optional<Candidate> snapshot;
  std::optional<SnapshotScore> sample;
};

// All that the kernel's counters tell.
void attribute_sample(const ledger::SampleNote& sample, Breakdown& breakdown) {
  const ledger::ProfilerBytes profiler = sample.profiler.value_or(ledger::ProfilerBytes{});
  const uint64_t rest = sample.program_rss();
  breakdown[Part::profiler].bytes = sample.rss - rest;
  breakdown[Part::files].bytes = std::min(rest, excess(sample.file + sample.shared, profiler.mapped));
  breakdown[Part::unexplained].bytes = rest - breakdown[Part::files].bytes;
  breakdown.rss = sample.rss;
  breakdown.missing.emplace_back(
      "there is no snapshot of this process's pages at that moment, only the kernel's totals");
}

}  // namespace

struct ResidentTracker::State {
  std::string last_mark;
  std::vector<WantedSnapshot> wanted_snapshots;
  uint64_t least_followed = 0;
  std::function<StackIndex(const Block&)> label;
  bool saw_every_sample = true;

  Heaps heaps;
  bool heap_recorded = false;
  bool joined_late = false;
  bool follows_caches = false;
  uint64_t sample_bytes = 0;

  BlockTable<PlacedBlock> blocks;
  SmallBlocks small_blocks;
  uint64_t followed_bytes = 0;
  ThreadCaches caches;
  PageOwners owners;
  std::vector<OwnedSpan> unmapped_in_round;
  uint64_t unmapping_round_ns = 0;
  Span static_heap;
  uint64_t jemalloc_quantum = 16;

  ledger::Snapshot arriving;
  uint32_t snapshots = 0;
  uint32_t releasing_thread = 0;  // That of the last snapshot, until its call is in the ledger.
  uint64_t mark_seq = 0;          // Of the newest mark.
  ledger::SampleNote sample;
  uint64_t high_water = 0;
  RssCounter rss_counter;
  uint64_t snapshot_us = 0;                           // Of the last snapshot,
  uint64_t snapshots_in_us = 0;                       // and how many there were in that microsecond.
  std::set<std::pair<std::string, bool>> marks_seen;  // Each with whether it was in the window.
  std::vector<ledger::RefusalNote> refusals;

  void learn(const ledger::ProcessNote& process) {
    heaps.learn(process);
    joined_late = process.origin != Origin::exec;
    sample_bytes = process.sample_bytes;
    if (sample_bytes != 0) least_followed = 0;
    follows_caches = heaps.of_malloc() == Allocator::glibc && every_block();
  }

  [[nodiscard]] bool every_block() const { return least_followed == 0 && sample_bytes == 0; }

  [[nodiscard]] bool may_be_cached(const PlacedBlock& block) const {
    return follows_caches && !block.from_pymalloc && (!heaps.has_second() || owners.is_in_glibcs_heap(block.address));
  }

  // `step` is 1 or -1.
  void count_small_block(uint64_t len, Call call, int step) {
    const auto times = static_cast<uint64_t>(step);
    small_blocks.bytes += times * len;
    if (is_pymalloc(call)) {
      small_blocks.pymalloc_overhead += times * (room_for(Allocator::pymalloc, len) - len);
      return;
    }
    if (len >= small_blocks.count_by_len.size()) small_blocks.count_by_len.resize(len + 1);
    small_blocks.count_by_len[len] += static_cast<uint32_t>(step);
  }

  [[nodiscard]] bool is_telling(uint64_t address) const {
    return address % 16 != 0 || heaps.possible_static_heap().contains(address);
  }
  // What a new block's address tells of its allocator.
  void learn_from_address(uint64_t address, uint64_t len) {
    // Redis and Valkey build jemalloc with steps of 8 bytes. No other allocator's model depends on this.
    if (len > 8 && address % 16 != 0) jemalloc_quantum = 8;
    if (!heaps.possible_static_heap().contains(address)) return;
    const Span pages{ledger::page_floor(address), ledger::page_ceil(address + std::min(len, address_limit))};
    if (static_heap.size() == 0) static_heap = pages;
    static_heap = {std::min(static_heap.start, pages.start), std::max(static_heap.end, pages.end)};
  }

  [[nodiscard]] SnapshotScore score_at(const ledger::Event& event, ledger::SnapshotCause cause, uint64_t bytes,
                                       bool in_window) const {
    SnapshotScore score{.info = {.cause = cause,
                                 .mark = {},
                                 .time_ns = event.time_ns,
                                 .seq = event.seq,
                                 .sample = sample,
                                 .unique_time_ns = event.time_ns},
                        .rss = bytes,
                        .heap = followed_bytes + small_blocks.bytes,
                        .in_window = in_window};
    if (score.info.cause == ledger::SnapshotCause::mark) score.info.mark = last_mark;
    return score;
  }

  void offer_sample(const ledger::Event& event, ledger::SnapshotCause cause, bool in_window) {
    SnapshotScore score = score_at(event, cause, sample.program_rss(), in_window);
    score.info.found_by_name = cause == ledger::SnapshotCause::mark;
    for (WantedSnapshot& wanted : wanted_snapshots) {
      if (is_better(wanted.at, score, wanted.sample ? &*wanted.sample : nullptr)) wanted.sample = score;
    }
  }

  void offer_snapshot(const ledger::Event& event, bool in_window) {
    uint64_t bytes = 0;
    for (const ledger::Snapshot::Region& region : arriving.regions) bytes += region.resident;
    SnapshotScore score =
        score_at(event, arriving.cause, excess(bytes, profiler_bytes_of(arriving).total()), in_window);
    // Snapshots in one microsecond get distinct times by counting backwards, so that none lies after the image's end.
    if (snapshot_us != event.time_ns / 1000) snapshots_in_us = 0;
    snapshot_us = event.time_ns / 1000;
    score.info.unique_time_ns = excess(snapshot_us * 1000, snapshots_in_us++);
    score.info.found_by_name =
        arriving.cause == ledger::SnapshotCause::mark && marks_seen.emplace(score.info.mark, in_window).second;
    score.info.waited = arriving.waiter != 0;
    for (WantedSnapshot& wanted : wanted_snapshots) {
      if (!is_better(wanted.at, score, wanted.snapshot ? &wanted.snapshot->score : nullptr)) continue;
      Candidate& candidate = wanted.snapshot.emplace();
      candidate.score = score;
      candidate.number = snapshots;
      candidate.memory.snapshot = arriving;
      candidate.memory.owners = owners;
      if (arriving.waiter == 0 && event.time_ns == unmapping_round_ns) candidate.just_unmapped = unmapped_in_round;
      if (arriving.sharing || sample.shared_anonymous == 0U)
        candidate.memory.most_copied = sample.most_copied.value_or(0);
      candidate.memory.small_blocks = small_blocks;
      candidate.memory.static_heap = static_heap;
      candidate.memory.cached_chunks = caches.chunks(arriving.threads);
      candidate.releasing_thread = arriving.cause == ledger::SnapshotCause::high ? arriving.waiter : 0;
    }
  }

  [[gnu::noinline]] void forget(const BlockChange& change) {
    const PlacedBlock* block = blocks.find(change.old_key);
    if (block == nullptr) return;
    for (WantedSnapshot& wanted : wanted_snapshots) {
      if (wanted.snapshot && block->born <= wanted.snapshot->number) wanted.snapshot->memory.blocks.push_back(*block);
    }
    const bool stays = change.after != nullptr && change.event.address == block->address;
    if (!stays && may_be_cached(*block))
      caches.freed(change.event.thread, block->address, block->len, change.after != nullptr);
    followed_bytes -= weighted_bytes(block->len, sample_bytes);
    blocks.erase(change.old_key);
  }

  [[gnu::noinline]] void follow(const BlockChange& change) {
    const Call call = change.event.call;
    const bool is_new = call == Call::operator_new || call == Call::operator_new_array;
    const PlacedBlock block{
        change.event.address,        change.after->len, label ? label(*change.after) : change.after->stack,
        snapshots & (INT32_MAX / 2), is_pymalloc(call), is_new && heaps.has_own_new()};
    if (block.address < ledger::page_bytes || block.address >= address_limit || block.len >= address_limit) return;
    blocks.insert(change.key, block);
    followed_bytes += weighted_bytes(block.len, sample_bytes);
    if (change.before == nullptr && may_be_cached(block)) caches.allocated(change.event);
    for (WantedSnapshot& wanted : wanted_snapshots) {
      if (wanted.snapshot && wanted.snapshot->awaits_late_calls && was_under_way(*wanted.snapshot, change)) {
        wanted.snapshot->memory.blocks.push_back(block);
      }
    }
  }

  // A realloc gives the old block back after it has filled the new one, and calloc may clear a mapping for long.
  static bool was_under_way(Candidate& candidate, const BlockChange& change) {
    const ledger::Event& event = change.event;
    if (event.thread == candidate.releasing_thread && change.before != nullptr)
      return event.address != event.old_address;
    return change.after->len >= least_large_block && candidate.late_mappings.erase(event.address, event.len) != 0;
  }

  void note_unmapping(const ledger::Event& event) {
    constexpr size_t most_kept = 1 << 16;  // A ledger may have no times, and so a single round.
    if (std::exchange(unmapping_round_ns, event.time_ns) != event.time_ns) unmapped_in_round.clear();
    if (unmapped_in_round.size() >= most_kept) return;
    owners.find_mappings(event.kind == ledger::Kind::unmap ? event.address : event.old_address, event.old_len,
                         unmapped_in_round);
  }

  void end_release_of(uint32_t thread) {
    for (WantedSnapshot& wanted : wanted_snapshots) {
      if (wanted.snapshot && wanted.snapshot->releasing_thread == thread) wanted.snapshot->releasing_thread = 0;
    }
    if (thread == releasing_thread) releasing_thread = 0;
  }
};

ResidentTracker::ResidentTracker(const std::vector<At>& moments, Blocks blocks) : state_(std::make_unique<State>()) {
  for (const At& at : moments) state_->wanted_snapshots.push_back({at, std::nullopt, std::nullopt});
  state_->least_followed = blocks == Blocks::all ? 0 : least_large_block;
}

ResidentTracker::~ResidentTracker() = default;

const Timeline& ResidentTracker::rss() const { return state_->rss_counter.timeline(); }

std::optional<ledger::PeakRss> ResidentTracker::peak_rss() const { return state_->rss_counter.peak(); }

bool ResidentTracker::saw_every_sample() const { return state_->saw_every_sample; }

void ResidentTracker::label_blocks(Label label) {
  state_->label = [this, give = std::move(label)](const Block& block) { return give(ledger_->threads, block); };
}

// Which freed blocks lie in glibc's thread caches follows from all the events before.
Consumer::Interests ResidentTracker::interests() const {
  return {.heap = true, .past = state_->least_followed == 0 ? Past::kept : Past::window};
}

void ResidentTracker::resumed(const Resumption& resumption) {
  state_->rss_counter.resumed(resumption);
  state_->saw_every_sample &= resumption.in_window;
}

void ResidentTracker::other(const ledger::Event& event, bool in_window) {
  State& state = *state_;
  state.heap_recorded |= event.kind == ledger::Kind::allocator;
  if (event.detail == nullptr) return;
  state.rss_counter.other(event, in_window);
  const ledger::Note& note = event.detail->note;
  if (note.topic == ledger::ProcessNote::topic && ledger_->process) state.learn(*ledger_->process);
  if (note.topic == ledger::ModuleNote::topic) state.heaps.learn(ledger::from_note<ledger::ModuleNote>(note));
  if (note.topic == ledger::BuiltInAllocatorNote::topic)
    state.heaps.learn(ledger::from_note<ledger::BuiltInAllocatorNote>(note));
  if (note.topic == ledger::GlibcNote::topic) state.caches.configure(ledger::from_note<ledger::GlibcNote>(note));
  if (note.topic == ledger::RefusalNote::topic) state.refusals.push_back(ledger::from_note<ledger::RefusalNote>(note));
  if (const auto sample = sample_of(event)) {
    state.sample = *sample;
    state.high_water = std::max(state.high_water, sample->peak_rss);
    for (WantedSnapshot& wanted : state.wanted_snapshots) {
      if (wanted.snapshot) wanted.snapshot->awaits_late_calls &= wanted.snapshot->may_be_late(event.time_ns);
    }
    state.saw_every_sample &= in_window;
    state.offer_sample(
        event, event.seq == state.mark_seq + 1 ? ledger::SnapshotCause::mark : ledger::SnapshotCause::none, in_window);
  }
  if (note.topic == ledger::MarkNote::topic) {
    state.mark_seq = event.seq;
    state.last_mark = ledger_->marks.back().name;
  }
  if (note.topic == ledger::Snapshot::topic && add_piece(state.arriving, note)) {
    state.caches.keep_only(state.arriving.threads);
    state.offer_snapshot(event, in_window);
    state.releasing_thread = state.arriving.waiter;
    ++state.snapshots;
  }
}

void ResidentTracker::heap_changed(const BlockChange& change) {
  State& state = *state_;
  if (const Block* block = change.before) {
    if (block->len >= state.least_followed) {
      state.forget(change);
    } else {
      state.count_small_block(block->len, change.event.call, -1);
    }
  }
  if (const Block* block = change.after; block != nullptr && change.key != 0) {
    state.learn_from_address(change.event.address, block->len);
    if (block->len >= state.least_followed) {
      state.follow(change);
    } else {
      state.count_small_block(block->len, change.event.call, 1);
    }
  }
  if (change.event.thread == state.releasing_thread) [[unlikely]]
    state.end_release_of(change.event.thread);
}

[[gnu::flatten]] void ResidentTracker::calls_changed(const CallChanges& calls) {
  State& state = *state_;
  const auto is_small = [&state](const CallChange& change) {
    return change.block.len < state.least_followed && change.call->shape.thread != state.releasing_thread;
  };
  calls.give_to(*this, is_small, [&state](const CallChange& change) {
    const ledger::CompactCall& call = *change.call;
    state.count_small_block(change.block.len, call.shape.call, change.frees ? -1 : 1);
    if (state.is_telling(call.address) && !change.frees) state.learn_from_address(call.address, change.block.len);
  });
}

void ResidentTracker::pages_changed(const PageChange& unlabelled) {
  State& state = *state_;
  PageChange change = unlabelled;
  if (state.label)
    change.stack = state.label({.stack = change.stack, .thread = change.thread, .in_window = change.in_window});
  const PageCaller caller = state.heaps.caller_of(change.event, *ledger_);
  if (change.event.kind == ledger::Kind::unmap || change.event.kind == ledger::Kind::remap)
    state.note_unmapping(change.event);
  state.owners.apply(change, caller);
  if (!change.by_allocator) state.end_release_of(change.event.thread);
  for (WantedSnapshot& wanted : state.wanted_snapshots) {
    if (!wanted.snapshot || !wanted.snapshot->takes_late(change)) continue;
    const Span taken = wanted.snapshot->memory.owners.fill(change, caller);
    if (change.by_allocator) wanted.snapshot->late_mappings.assign(taken.start, taken.size(), true);
  }
}

void ResidentTracker::end(const ReplayResult& ledger) {
  State& state = *state_;
  state.rss_counter.end(ledger);
  for (WantedSnapshot& wanted : state.wanted_snapshots) {
    if (!wanted.snapshot) continue;
    SnapshotInfo& snapshot = wanted.snapshot->score.info;
    if (snapshot.is_end()) snapshot.found_by_name = wanted.snapshot->number + 1 == state.snapshots;
    SnapshotState& memory = wanted.snapshot->memory;
    state.blocks.for_each([&](uint64_t /*key*/, const PlacedBlock& block) {
      if (block.born <= wanted.snapshot->number) memory.blocks.push_back(block);
    });
    // The order must be total, as they come in that of a hash table, and two may have one address.
    std::ranges::sort(memory.blocks, {}, [](const PlacedBlock& block) {
      return std::tuple(block.address, uint32_t{block.born}, block.len, block.stack);
    });
    for (const OwnedSpan& owned : wanted.snapshot->just_unmapped) memory.owners.fill_holes(owned);
    for (const auto& [start, range] : memory.owners.ranges()) {
      memory.heap_pages[start] = {state.heaps.allocator_of(range.value, ledger),
                                  state.heaps.is_allocators_own(range.value, ledger)};
    }
    memory.allocator = state.heaps.of_malloc();
    memory.of_unseen_pages = state.heaps.of_unseen_pages();
    memory.glibc = state.caches.glibc();
    memory.jemalloc_quantum = state.jemalloc_quantum;
    memory.heap_recorded = state.heap_recorded;
    memory.every_block = state.every_block();
    memory.joined_late = state.joined_late;
    memory.sample_bytes = state.sample_bytes;
    add_mapped_main_heaps(memory);
  }
}

std::optional<Breakdown> ResidentTracker::breakdown(size_t moment) const {
  const WantedSnapshot& wanted = state_->wanted_snapshots.at(moment);
  Breakdown breakdown;
  for (const ledger::RefusalNote& refusal : state_->refusals) {
    const std::string_view loss = refusal.file == "mem" ? "; static data and thread arenas are not told apart" : "";
    breakdown.missing.push_back(fmt::format("/proc refused {} ({}){}", refusal.file, refusal.cause, loss));
  }
  // A process may close itself to /proc long after its first snapshot.
  const bool outdated = wanted.snapshot && wanted.sample && wanted.sample->info.seq > wanted.snapshot->score.info.seq &&
                        std::ranges::count(state_->refusals, "smaps", &ledger::RefusalNote::file) != 0;
  if (wanted.snapshot && !outdated) {
    breakdown.snapshot = wanted.snapshot->score.info;
    attribute_rss(wanted.snapshot->memory, breakdown);
  } else if (wanted.sample) {
    breakdown.snapshot = wanted.sample->info;
    attribute_sample(breakdown.snapshot.sample, breakdown);
  } else {
    return std::nullopt;
  }
  breakdown.peak_rss = peak_rss().value_or(ledger::PeakRss{}).bytes;
  // The kernel's counters lag a little behind its page tables.
  breakdown.high_water = std::max(state_->high_water, breakdown.rss);
  return breakdown;
}

}  // namespace tinyprof::analyzer
