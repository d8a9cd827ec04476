#include "runner/collector/image_ledger.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/blind_spots/descriptions.h"
#include "runner/glibc/start_main.h"
#include "shared/base/error.h"

namespace tinyprof::runner {
namespace {

using ledger::Inclusion;
using ledger::Kind;
using protocol::BlindSpot;

constexpr size_t max_mark_bytes = 4096;
constexpr uint64_t wait_for_names_ns = 2'000'000;

// The loader's own system calls, those made inline, and allocators that do not announce themselves stay opaque.
ledger::Coverage coverage_of(bool sees_heap, BlindSpot blind_spot) {
  ledger::Coverage coverage;
  if (!sees_heap) return coverage;
  coverage.universe = ledger::Universe::process;
  coverage.zero_length_operations = coverage.predispatch_failures = Inclusion::observed;
  if (blind_spot != BlindSpot::patching_refused) coverage.sys_memory_operations = Inclusion::observed;
  if (blind_spot != BlindSpot::own_allocator) {
    coverage.child_allocator_fast_paths = coverage.foreign_allocations = Inclusion::observed;
  }
  return coverage;
}

}  // namespace

ImageLedger::ImageLedger(CollectedImage& summary, pid_t pid, std::unique_ptr<ledger::Writer> writer,
                         std::unique_ptr<ImageSymbolizer> names, BlindSpot blind_spot, bool has_agent,
                         const FileSettings& files, ScanMode scan_at_exit, DetourPlanner* planner)
    : summary_(summary),
      pid_(pid),
      writer_(std::make_unique<Checkpointer>(std::move(writer), summary.process.sample_bytes != 0, summary.start_ns)),
      names_(std::move(names)),
      events_(*writer_),
      code_(events_, *names_),
      stacks_(code_, *writer_),
      operations_(stacks_),
      heap_(events_, stacks_, operations_, summary.process.sample_bytes, summary.start_ns),
      custom_allocators_(events_, stacks_, operations_),
      detours_(planner, pid, *names_, code_, custom_allocators_, [this](auto& spot) { add_blind_spot(spot); }),
      mappings_(code_, stacks_, summary.process.sample_bytes,
                [this](uint64_t call) { return is_call_of_main(proc::RemoteMemory(proc::open(pid_, "mem")), call); }),
      scanner_(summary.process, summary.start_ns, events_, code_, stacks_, heap_, *names_),
      scopes_(events_),
      files_(files),
      sees_heap_(summary.process.heap_recorded && has_agent && !protocol::hides_heap(blind_spot)),
      has_unhooked_malloc_(blind_spot == BlindSpot::own_allocator),
      awaits_first_allocation_(summary.process.sample_bytes == 0),
      scan_at_exit_(scan_at_exit),
      memory_(
          pid, summary.process, sees_heap_,
          [this](ledger::Note note) {
            mappings_.add_memory_note(note, events_.time_ns());
            events_.add_note(std::move(note));
          },
          [this] { return events_.time_ns(); }),
      flushed_ns_(summary.start_ns) {
  heap_.at_each_peak([this] { memory_.at_heap_peak(); });
  events_.set_time(summary.start_ns);
  write_names();
  writer_->coverage(coverage_of(sees_heap_, blind_spot));
  events_.add(Kind::trace_start);
  events_.note(summary.process);
  const bool runs = blind_spot != BlindSpot::nothing_runs;
  if (runs && blind_spot != BlindSpot::none && !has_unhooked_malloc_)
    add_blind_spot(describe_blind_spot(blind_spot, summary.process.executable));
  if (auto note = files.note()) events_.add_note(std::move(*note));
  if (runs && files.files && !has_agent)
    add_blind_spot(describe_blind_spot(BlindSpot::files_unseen, summary.process.executable));
  if (sees_heap_) declare_allocators();
}

void ImageLedger::declare_allocators() {
  using ledger::Layer;
  using ledger::Producer;
  const auto declare = [&](uint32_t id, const char* label, Layer layer, Producer producer) {
    ledger::Event& event = events_.add(Kind::allocator);
    event.allocator_id = id;
    event.layer = layer;
    event.producer = producer;
    ledger::Detail& detail = events_.detail_of(event);
    detail.label = label;
    detail.observation_prefix_complete = summary_.process.origin == Origin::exec;
  };
  declare(ledger::malloc_allocator, "malloc", Layer::backing_boundary, Producer::boundary);
  declare(ledger::new_allocator, "operator new", Layer::logical_allocator, Producer::process);
  declare(ledger::page_allocator, "sys.memory", Layer::physical_page, Producer::sys_memory);
}

void ImageLedger::end_thread(Thread& thread) {
  heap_.abandon_calls(thread);
  custom_allocators_.abandon_requests(thread);
}

void ImageLedger::mark(const std::string& name, uint32_t waiter) {
  events_.note(ledger::MarkNote{name.substr(0, max_mark_bytes)});
  memory_.at_mark(name, waiter);
}

bool ImageLedger::has_blind_spot(std::string_view code) const {
  return std::ranges::count(summary_.blind_spots, code, &ledger::BlindSpotNote::code) != 0;
}

void ImageLedger::at_exit(uint32_t waiter) {
  memory_.at_end(ledger::SnapshotCause::exit, waiter);
  if (heap_.totals().leaked_bytes == 0 || !unjoined_.empty()) return;
  const proc::RemoteMemory memory(proc::open(pid_, "mem"));
  for (const auto& [stack, live] : heap_.live_at(blocks_of_unjoined_threads(glibc_threads_of(memory, code_)))) {
    unjoined_.push_back({stack, live.bytes, live.blocks});
  }
}

// In a stripped file, this may be the only sign of an entry point that was inlined or has no symbol. An allocator does
// free a few blocks that it made for itself inside another call.
bool ImageLedger::frees_unseen_blocks() const {
  constexpr uint64_t few = 16;
  constexpr uint64_t calls_for_each = 100;
  const bool has_seen_all = summary_.process.origin == Origin::exec && summary_.process.sample_bytes == 0;
  return has_seen_all && !detours_.hooked_module().empty() &&
         heap_.unknown_frees() > few + heap_.totals().calls / calls_for_each;
}

std::string ImageLedger::obstacle_to_scan() const {
  if (!summary_.process.heap_recorded) return "allocations were not recorded, as --preload was not given";
  if (summary_.process.sample_bytes != 0) return "--sample records too few of its blocks";
  for (const ledger::BlindSpotNote& spot : summary_.blind_spots) {
    if (hides_heap_calls(spot)) return "its heap was not seen whole: " + spot.cause;
  }
  if (!sees_heap_ || first_ring_ == nullptr) return "its heap was not seen";
  if (frees_unseen_blocks()) return "blocks were allocated by calls that were not seen";
  if (heap_.unseen_frees() != 0) return "blocks were freed by calls that were not seen";
  return pid_ == 0 ? "it could not be found in /proc" : "";
}

ScanOutcome ImageLedger::scan(ScanRequest request, const Merge& merge) {
  detours_.declare_inlined();
  request.check_ledger = [&] {
    const bool lacks_events = summary_.lost_events + merge.lost() != 0;
    const std::string obstacle = lacks_events ? "some of its events were lost" : obstacle_to_scan();
    if (!obstacle.empty()) throw Error("NotScanned", obstacle);
  };
  request.agent_memory = [&](pid_t reader, auto mappings) {
    return memory_.profiler_memory().spans_in(reader, mappings);
  };
  ScanOutcome outcome{summary_.process, {}, {}};
  try {
    request.check_ledger();
    request.process.listed = pid_;
    request.process.thread_facts_offset = first_ring_->thread_facts_offset;
    summary_.scan = outcome.scan = scanner_.scan(request);
  } catch (const Error& error) {
    if (error.name() != "NotScanned") throw;
    outcome.not_scanned = error.cause();
  }
  if (request.cause != ledger::ScanCause::request) not_scanned_ = outcome.not_scanned;
  return outcome;
}

std::string ImageLedger::why_not_scanned() const {
  const ledger::EndNote& end = summary_.end;
  if (not_scanned_) return *not_scanned_;
  if (end.how == ledger::EndKind::exec) return "it went on to run another program";
  if (std::string obstacle = obstacle_to_scan(); !obstacle.empty() && pid_ != 0) return obstacle;
  if (end.how == ledger::EndKind::detach) return "the recording ended while it ran on, and no scan was asked for";
  if (end.signal.value_or(0) != 0) return fmt::format("it was killed by signal {}", end.signal.value_or(0));
  if (scan_at_exit_ != ScanMode::off) return "it ended without calling the C library's exit";
  return summary_.process.origin == Origin::attach ? "--attach scans only with --scan" : "--scan is off";
}

void ImageLedger::add_blind_spot(const ledger::BlindSpotNote& spot) {
  if (has_blind_spot(spot.code)) return;
  summary_.blind_spots.push_back(spot);
  events_.note(spot);
}

void ImageLedger::write_names() {
  if (python_) python_->code_objects().write_notes();
  for (ledger::Note& note : names_->take()) events_.add_note(std::move(note));
  if (has_digest_) return;
  if (const std::optional<Digest> digest = names_->digest()) {
    writer_->executable(*digest);
    has_digest_ = true;
  }
}

void ImageLedger::flush(uint64_t now_ns, bool for_growth) {
  events_.set_time(now_ns);
  if (for_growth) memory_.sample_growth();
  detours_.declare_inlined();
  write_names();
  if (events_.last_seq() != flushed_seq_) {
    events_.send();
    writer_->flush();
    flushed_seq_ = events_.last_seq();
    flushed_ns_ = now_ns;
  }
  growth_.flushed(now_ns, for_growth);
}

bool ImageLedger::do_periodic_work(uint64_t now_ns, uint64_t flush_interval_ns) {
  names_->submit(false);
  const bool has_all_names = names_->is_idle();
  const bool has_better_names = has_all_names && std::exchange(has_provisional_names_, false);
  if (now_ns - flushed_ns_ < flush_interval_ns && !has_better_names) return false;
  if (flush_interval_ns != 0 && (names_deadline_ns_ || growth_.has_grown(now_ns)))
    return false;  // Left to flush_growth.
  flush(now_ns, false);
  return has_all_names;
}

void ImageLedger::flush_if_behind(uint64_t events) {
  if (events_.last_seq() - std::max(flushed_seq_, chunk_seq_) < events) return;
  events_.send();
  writer_->flush();
  chunk_seq_ = events_.last_seq();
}

void ImageLedger::checkpoint(uint64_t time_ns, const ledger::TreePeak::Moments& tree_peak,
                             Checkpointer::Placement placement) {
  events_.set_time(time_ns);
  events_.send();
  if (!can_checkpoint()) return;
  std::vector<NewestBlocks::Owner> threads;
  for (const auto& [id, held] : threads_) {
    if (const auto thread = held.lock()) threads.push_back(thread->newest);
  }
  ledger::Checkpoint state;
  state.next_operation_id = operations_.next_id();
  state.tree_peak = tree_peak;
  state.rss = memory_.history();
  state.heaps.push_back(heap_.accounts().state(time_ns, tree_peak, threads));
  state.heaps.front().blocks = heap_.encode_blocks();
  if (writer_->write(events_.last_seq(), time_ns, std::move(state), placement)) heap_.checkpointed(writer_->count());
}

ledger::ForgottenImages ImageLedger::totals() const {
  const ledger::HeapState::StackSums sums = heap_.accounts().totals();
  ledger::ForgottenImages totals;
  totals.images = 1;
  totals.allocated = {sums.bytes, sums.calls};
  for (const ledger::Amount live : heap_.accounts().live_by_stack()) totals.leaked += live;
  totals.leaked -= totals.runtime = *runtime_;
  if (const std::optional<ledger::ScanNote>& scan = summary_.scan) {
    totals.lost = {scan->lost_bytes, scan->lost_blocks};
    totals.reachable = {scan->reachable_bytes, scan->reachable_blocks};
  }
  totals.temporary = sums.temporary;
  writer_->pages().add_to(totals);
  totals.largest_peak_bytes = summary_.heap.peak_bytes;
  totals.events = events_.last_seq();
  totals.lost_events = summary_.lost_events;
  totals.blind_spots = summary_.blind_spots;
  return totals;
}

bool ImageLedger::flush_growth(uint64_t now_ns) {
  if (!names_deadline_ns_) {
    if (!growth_.is_due(now_ns)) return growth_.has_grown(now_ns);
    // If the last wait was in vain, the symbolizer is still opening debug information.
    names_deadline_ns_ = now_ns + (has_provisional_names_ ? 0 : wait_for_names_ns);
  }
  names_->submit(false);
  if (!names_->is_idle()) {
    if (now_ns < *names_deadline_ns_) return true;
    names_->name_provisionally();
    has_provisional_names_ = true;
  }
  names_deadline_ns_.reset();
  flush(now_ns, true);
  return false;
}

void ImageLedger::end(ledger::EndNote how) {
  detours_.end(summary_.process.origin);
  summary_.end = std::move(how);
  summary_.end.unjoined = std::move(unjoined_);
  summary_.end.not_scanned = why_not_scanned();
  summary_.end_ns = events_.time_ns();
  for (const auto& ring_state : rings_) end_thread(*ring_state->thread);
  heap_.expire_displaced(rings_.size(), true);
  summary_.heap = heap_.totals();
  if (heap_.unseen_frees() != 0) add_blind_spot(unseen_frees_spot(heap_.unseen_frees()));
  if (first_ring_ != nullptr && first_ring_->seccomp_loss.load() == 1)
    add_blind_spot(seccomp_loss_spot(summary_.process.executable));
  if (first_ring_ != nullptr) thread_names_.take_idle_names(*first_ring_);
  if (scopes_.overflowed()) add_blind_spot(scope_limit_spot());
  for (ledger::Note& note : files_.finish(summary_.start_ns)) events_.add_note(std::move(note));
  names_->submit(true);
  unseen_heaps_ = find_unseen_heaps(mappings_.sites(), summary_.process, rings_.size(), *names_);
  find_runtime_blocks();
}

void ImageLedger::find_runtime_blocks() {
  if (summary_.heap.leaked_bytes == 0) return;
  events_.send();  // Their taker looks at the tree, which goes.
  std::vector<LiveStack> stacks;
  const std::vector<ledger::Amount> live = heap_.accounts().live_by_stack();
  for (uint32_t id = 1; id < live.size(); ++id) {
    if (live[id].blocks != 0) stacks.push_back({id, stacks_.leaf_of(id).address, stacks_.leaf_of(id).caller, live[id]});
  }
  names_->with_names([stacks = std::move(stacks), tree = stacks_.take_tree(), unjoined = summary_.end.unjoined,
                      sum = runtime_](const ImageSymbolizer::CodeAt& code_at) {
    for (const ledger::Amount kept : kept_by_runtime(stacks, tree, code_at, unjoined)) *sum += kept;
  });
}

void ImageLedger::declare_unseen_heaps() {
  std::optional<std::string> allocator = names_->embedded_allocator();
  if (!allocator) allocator = unseen_heaps_->embedded_allocator;
  detours_.declare_inlined();
  if (allocator && !detours_.knows_executables_allocator())
    add_blind_spot(embedded_allocator_spot(*allocator, summary_.process.executable));
  if (frees_unseen_blocks()) add_blind_spot(unseen_allocations_spot(detours_.hooked_module(), heap_.unknown_frees()));
  const bool is_declared = unseen_heaps_->is_in_executable && has_blind_spot(own_allocator_code);
  if (unseen_heaps_->bytes != 0 && !is_declared)
    add_blind_spot(unseen_heap_spot(unseen_heaps_->path, unseen_heaps_->bytes));
}

void ImageLedger::close() {
  summary_.heap.runtime_bytes = runtime_->bytes;
  summary_.heap.leaked_bytes -= runtime_->bytes;
  write_names();
  if (sees_heap_) declare_unseen_heaps();
  events_.note(summary_.end);
  events_.detail_of(events_.add(Kind::trace_stop)).recording_failures = summary_.lost_events;
  events_.send();
  writer_->flush();
}

void ImageLedger::copy_executable(const Folder& folder, const std::string& name) const {
  if (!has_digest_) return;
  folder.remove(name);  // It may be a program that is running.
  try {
    names_->copy_executable(folder.create(name).get(), folder.path() / name);
  } catch (const Error&) {
    folder.remove(name);
    throw;
  }
}

}  // namespace tinyprof::runner
