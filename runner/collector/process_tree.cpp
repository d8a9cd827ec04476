#include "runner/collector/process_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "runner/base/messages.h"
#include "runner/blind_spots/descriptions.h"
#include "runner/processes/fork_arguments.h"
#include "shared/base/clock.h"
#include "shared/ledger/model/unwinder_note.h"

namespace tinyprof::runner {
using ledger::EndKind;

namespace {

using protocol::BlindSpot;
using protocol::Topic;

// After a process has called _exit, wait this long for its parent to report the real exit status.
constexpr uint64_t exit_status_wait_ns = 1'000'000'000;
constexpr uint64_t notable_heap_bytes = 1 << 20;
constexpr uint64_t ns_between_looks_for_each_process = 100'000;

}  // namespace

ProcessTree::ProcessTree(const CollectorOptions& options, ChannelHost* channel, LedgerSet& ledgers, WorkerPool& workers)
    : options_(options), channel_(channel), ledgers_(ledgers), workers_(workers) {}

void ProcessTree::command_started(Exec exec) {
  command_ = exec.id;
  Exec& pending = execs_.add(std::move(exec));
  if (channel_ == nullptr) poller_.emplace(command_->pid);
  if (channel_ == nullptr || pending.blind_spot != BlindSpot::none) give_up_on_agent(pending);
}

void ProcessTree::add_unattached(ledger::ProcessNote process, const std::string& cause) {
  TrackedImage& tracked = add_image();
  tracked.id = ProcessId::of(process.pid);
  process.parent_image = image_number_of(NamespacedPid::in_runners(process.parent_pid));
  start_ledger(tracked, std::move(process), BlindSpot::none, false, now_ns_);
  tracked.image->add_blind_spot(not_attached_spot(cause));
}

OpenProcesses ProcessTree::open_processes() const {
  OpenProcesses open{{}, execs_.awaiting_agent()};
  for (const auto& [key, tracked] : by_key_) {
    if (tracked->id.pid != 0) open.recorded.push_back(tracked->id.pid);
  }
  return open;
}

void ProcessTree::process_ended(NamespacedPid process, std::optional<proc::ExitStatus> status) {
  ends_.push_back({process, status});
}

void ProcessTree::mark(const std::string& name) {
  for (auto& [serial, tracked] : tracked_) {
    if (!tracked.image) continue;
    tracked.image->set_time(now_ns_);
    tracked.image->mark(name);
    unflushed_[serial] = &tracked;
  }
}

ScanOutcome ProcessTree::scan(TrackedImage& tracked, ScanMode mode, ledger::ScanCause cause) {
  Merge& merge = tracked.merge;
  ScanRequest request;
  request.mode = mode;
  request.cause = cause;
  request.process.pid = tracked.id.pid;
  request.process.exit_frame = tracked.exit_frame;
  request.process.catch_up = [&] {
    merge.watch_all();
    take_round(tracked, false);
    // A process that has called _exit does not go on before `scanned_image` changes.
    merge.release();
    return merge.is_drained();
  };
  if (tracked.key) channel_->control().scanned_image.store(*tracked.key);
  ScanOutcome outcome = tracked.image->scan(std::move(request), merge);
  // One that waits in _exit is let go by read().
  if (tracked.key && tracked.exit_frame == 0) channel_->control().scanned_image.store(0);
  unflushed_[tracked.serial] = &tracked;
  return outcome;
}

std::vector<ScanOutcome> ProcessTree::scan(ScanMode mode, ledger::ScanCause cause) {
  std::vector<ScanOutcome> outcomes;
  for (auto& [serial, tracked] : tracked_) {
    if (!tracked.image || tracked.exiting_since_ns || tracked.id.has_ended()) continue;
    outcomes.push_back(scan(tracked, mode, cause));
    active_[serial] = &tracked;
    if (tracked.exit_frame != 0) read(tracked, false);
  }
  return outcomes;
}

void ProcessTree::submit_names() {
  for (const auto& [serial, tracked] : unflushed_) tracked->image->submit_names();
}

void ProcessTree::flush() {
  for (const auto& [serial, tracked] : unflushed_) tracked->image->do_periodic_work(now_ns_, 0);
}

ProcessTree::TrackedImage& ProcessTree::add_image() {
  TrackedImage& tracked = tracked_[++last_serial_];
  tracked.serial = last_serial_;
  return tracked;
}

// No record tells of pages that are touched, and samples are up to 100 ms apart. In a large tree the images take turns.
void ProcessTree::probe_rss() {
  constexpr size_t max_images = 32;
  constexpr size_t max_readings = 8;
  size_t readings = 0;
  for (size_t left = std::min(tracked_.size(), max_images); left > 0 && readings < max_readings; --left) {
    const auto next = tracked_.upper_bound(last_probed_);
    auto& [serial, tracked] = *(next == tracked_.end() ? tracked_.begin() : next);
    last_probed_ = serial;
    const std::optional<uint64_t> rss =
        tracked.image ? tracked.image->memory().probe_rss(tracked.id.pid) : std::nullopt;
    if (!rss) continue;
    ++readings;
    if (*rss == 0) {
      if (tracked.id.has_ended()) oom_.has_ended(serial);
      continue;
    }
    oom_.set_rss(serial, *rss);
    tracked.image->set_rss(*rss);
    if (tracked.image->has_grown(now_ns_)) growing_[serial] = &tracked;
  }
}

bool ProcessTree::flush_growth() {
  each_image(growing_, [&](TrackedImage& tracked) {
    if (tracked.image->flush_growth(now_ns_)) return;
    growing_.erase(tracked.serial);
    unflushed_[tracked.serial] = &tracked;
  });
  return !growing_.empty();
}

void ProcessTree::take_message(TrackedImage& tracked, const Record& record) {
  // An ExecMessage starts with the same pid.
  const auto [topic, pid, exit_code, fatal_signal, exit_frame] = record.fixed<protocol::StatusMessage>();
  const auto exited = proc::ExitStatus::exited(exit_code & 0xff);
  if (topic == Topic::image && !tracked.begun) return begin_image(tracked, record);
  if (!tracked.image) return;
  const bool is_own = pid == tracked.id.own.pid;  // Otherwise it is a vfork child's, or a child's.
  if (topic == Topic::exec) {
    if (is_own) tracked.image->memory().at_end(ledger::SnapshotCause::exec, tracked.image->thread_of(record));
    announce_exec(tracked, record);
  } else if (topic == Topic::exec_failed) {
    if (is_own) tracked.image->memory().resume();
    if (Exec* exec = execs_.find(tracked.id.neighbour(pid))) execs_.take(*exec);
  } else if (topic == Topic::exit && is_own) {
    // Only the first thread to exit has the process scanned.
    if (exit_frame != 0 && !tracked.exiting_since_ns && options_.scan != ScanMode::off && tracked.key) {
      tracked.exit_frame = exit_frame;
      channel_->control().scanned_image.store(*tracked.key);
    }
    prepare_for_end(tracked);
    tracked.image->at_exit(tracked.image->thread_of(record));
    tracked.status = exited;
    tracked.exiting_since_ns = now_ns_;
    found_ended(tracked);
  } else if (topic == Topic::child_ended) {
    const int signal = fatal_signal & 0x7f;
    process_ended(tracked.id.neighbour(pid), signal != 0 ? proc::ExitStatus::killed(signal) : exited);
  }
}

void ProcessTree::begin_image(TrackedImage& tracked, const Record& record) {
  const Received<protocol::ImageMessage> message(record);
  const Origin origin = message.origin < Origin::unknown ? message.origin : Origin::exec;
  const auto forker = image_numbers_by_key_.find(message.parent_key);
  const std::optional<ledger::ImageIdentity> forked_from =
      forker == image_numbers_by_key_.end() ? std::nullopt : ledgers_.identity_of(forker->second);
  tracked.id = message.pid_namespace != 0
                   ? finder_.find({message.pid_namespace, message.pid})
                   : finder_.find_by_slot(message.pid, tracked.slots.front(), forked_from ? forked_from->pid : 0);

  ledger::ProcessNote process;
  process.origin = origin;
  process.parent_pid = message.parent_pid;
  process.executable = message.texts.executable;
  process.cwd = message.texts.cwd;
  process.allocator = message.texts.allocator;
  process.argv = message.list();

  // A program that the agent could not enter may have become this one, or have started it.
  if (Exec* exec = origin == Origin::fork ? nullptr : execs_.find(tracked.id)) {
    if (exec->blind_spot == BlindSpot::none) {
      process.parent_image = execs_.take(*exec).process.parent_image;
    } else {
      give_up_on_agent(*exec);
    }
  } else if (origin != Origin::fork) {
    Exec* parents = execs_.find(tracked.id.neighbour(process.parent_pid));
    if (parents != nullptr && parents->detector.has_succeeded()) give_up_on_agent(*parents);
  }
  if (forked_from) {
    process.parent_image = forked_from->image;
    process.parent_pid = forked_from->pid;
    inherit_arguments(process, *forked_from);
  }
  NamespacedPid parent = tracked.id.neighbour(process.parent_pid);
  // The parent of an attached process may live outside its pid namespace.
  if (const auto listed = origin == Origin::attach ? proc::read_process(tracked.id.pid) : std::nullopt)
    parent = NamespacedPid::in_runners(process.parent_pid = listed->parent);
  if (process.parent_image == 0) process.parent_image = image_number_of(tracked.id.own);
  if (process.parent_image == 0) process.parent_image = image_number_of(parent);

  start_ledger(tracked, std::move(process), message.blind_spot, true, now_ns_);
  tracked.image->count_in(tracked.merge.rings()[record.ring].header());
  image_numbers_by_key_[tracked.key.value_or(0)] = tracked.image->summary().process.image;
}

// A process has one image at a time, so this is proof that the one before has ended.
void ProcessTree::start_ledger(TrackedImage& tracked, ledger::ProcessNote process, BlindSpot blind_spot, bool has_agent,
                               uint64_t time_ns) {
  while (TrackedImage* earlier = by_process_.find(tracked.id))
    end(*earlier, has_agent && process.origin == Origin::fork ? EndKind::exit : EndKind::exec);
  tracked.begun = true;
  by_process_.add(tracked.id, &tracked);
  if (tracked.id.pid != 0) process.memory_limit_bytes = oom_.add(tracked.serial, proc::listed_as(tracked.id.pid));
  tracked.image =
      ledgers_.begin(std::move(process), tracked.id, blind_spot, has_agent, is_command(tracked.id), time_ns);
  active_[tracked.serial] = &tracked;
}

void ProcessTree::announce_exec(const TrackedImage& tracked, const Record& record) {
  const Received<protocol::ExecMessage> message(record);
  const auto [path, cwd] = message.texts;
  Exec exec;
  exec.id = message.pid == tracked.id.own.pid ? tracked.id : finder_.find(tracked.id.neighbour(message.pid));
  exec.process.parent_image = tracked.image->summary().process.image;
  exec.process.parent_pid = message.parent_pid;
  exec.process.executable = std::filesystem::path(cwd) / path;
  exec.process.cwd = cwd;
  exec.process.argv = message.list();
  if (exec.process.argv.empty() && *path != '\0') exec.process.argv = {path};
  exec.blind_spot = message.blind_spot;
  exec.time_ns = now_ns_;
  if (exec.blind_spot != BlindSpot::none) exec.detector = ExecDetector(exec.id);
  execs_.add(std::move(exec));
}

// The image gets a ledger that says why it is empty.
void ProcessTree::give_up_on_agent(Exec& pending) {
  Exec exec = execs_.take(pending);
  if (exec.blind_spot == BlindSpot::none) exec.blind_spot = BlindSpot::agent_absent;
  if (exec.process.origin == Origin::unknown) exec.process.origin = Origin::exec;
  TrackedImage& tracked = add_image();
  tracked.id = exec.id;
  start_ledger(tracked, std::move(exec.process), channel_ != nullptr ? exec.blind_spot : BlindSpot::none, false,
               exec.time_ns);
}

void ProcessTree::found_ended(TrackedImage& tracked) {
  if (tracked.ended_ns || !tracked.image) return;
  tracked.ended_ns = now_ns_;
  oom_.has_ended(tracked.serial);
  ledgers_.found_ended(*tracked.image, now_ns_);
}

void ProcessTree::end_ledger(TrackedImage& tracked, EndKind how) {
  if (!tracked.image) return;
  if (how != EndKind::detach && !tracked.exiting_since_ns) prepare_for_end(tracked);
  if (tracked.merge.lost() != 0) tracked.image->add_losses(tracked.merge.lost());
  if (options_.libunwind && !tracked.merge.rings().empty() && tracked.image->has_stacks()) {
    const bool was_used = tracked.merge.rings().front().header().stacks_checked.load() != 0;
    tracked.image->add_note(ledger::to_note(ledger::UnwinderNote{"libunwind", was_used ? "libunwind" : "fast"}));
  }
  if (options_.check_unwinder && !tracked.merge.rings().empty()) {
    const protocol::RingHeader& first = tracked.merge.rings().front().header();
    say(fmt::format("{} stacks checked, {} differ from libunwind's", first.stacks_checked.load(),
                    first.stacks_differing.load()));
  }
  samples_due_.erase({tracked.sample_due_ns, &tracked});
  unflushed_.erase(tracked.serial);
  growing_.erase(tracked.serial);
  read_in_round_.erase(tracked.serial);
  // One that is known to have ended otherwise must not take another's kill.
  if (how != EndKind::exit || (tracked.status && tracked.status->signal != SIGKILL))
    oom_.remove_unharmed(tracked.serial);
  // The agent would have told of an exit.
  const bool oom_killed = oom_.remove(tracked.serial, tracked.status || tracked.key);
  if (oom_killed && !tracked.status) tracked.status = proc::ExitStatus::killed(SIGKILL);
  if (how != EndKind::detach) found_ended(tracked);
  ledger::EndNote note{.how = how, .exit_code = {}, .ended_ns = tracked.ended_ns, .oom_killed = oom_killed};
  if (how == EndKind::exit && tracked.status) {
    note.exit_code = tracked.status->code;
    note.signal = tracked.status->signal;
    // wait4's peak RSS may be a descendant's, whose share of the profiler's own memory could not be subtracted.
    const bool is_usable = !tracked.exiting_since_ns && (channel_ == nullptr || ledgers_.begun_count() == 1);
    if (is_usable) note.reaped_peak_rss = tracked.status->peak_rss;
  } else if (how == EndKind::exit && tracked.key && is_command(tracked.id)) {
    note.signal = 0;  // The agent would have told of an exit.
  }
  ledgers_.end(std::move(tracked.image), std::move(note));
}

void ProcessTree::end(TrackedImage& tracked, EndKind how) {
  const std::optional<proc::ExitStatus> status = tracked.status;
  tracked.ended = true;
  by_process_.remove(tracked.id, &tracked);
  if (tracked.image && how != EndKind::detach) tracked.image->memory().pause();
  read(tracked, true);
  if (tracked.image && how == EndKind::detach) tracked.image->memory().at_end(ledger::SnapshotCause::detach, 0);
  if (status) tracked.status = status;
  if (!tracked.begun && !tracked.slots.empty()) count_losses_everywhere();
  end_ledger(tracked, how);
  by_process_.remove(tracked.id, &tracked);  // That read may have begun it.
  if (tracked.key) retire_key(*tracked.key);
  active_.erase(tracked.serial);
  ended_.push_back(tracked.serial);
  for (const uint32_t slot : tracked.slots) {
    slots_.erase(slot);
    if (how != EndKind::detach) channel_->free_slot(slot);  // Otherwise it may still write.
  }
}

// A fork may report after its parent has ended, so the numbers of the last images to end are kept.
void ProcessTree::retire_key(uint32_t key) {
  constexpr size_t kept = 1024;
  by_key_.erase(key);
  ended_keys_.push_back(key);
  if (ended_keys_.size() <= kept) return;
  image_numbers_by_key_.erase(ended_keys_.front());
  ended_keys_.pop_front();
}

void ProcessTree::apply(const ProcessEnd& process_end) {
  // By now the number may be another process's.
  const auto is_alive = [](const ProcessId& id) { return id.pid != 0 && !id.has_ended(); };
  if (Exec* exec = execs_.find(process_end.process); exec != nullptr && !is_alive(exec->id)) give_up_on_agent(*exec);
  if (TrackedImage* tracked = by_process_.find(process_end.process); tracked != nullptr && !is_alive(tracked->id)) {
    if (process_end.status) tracked->status = process_end.status;
    end(*tracked, EndKind::exit);
  }
  if (command_ && command_->own == process_end.process) command_ended_ = true;
}

// For corruption of the shared memory that cannot be traced to one image.
void ProcessTree::count_losses_everywhere() {
  for (auto& [serial, tracked] : tracked_) {
    if (tracked.image) tracked.image->add_losses(1);
  }
}

void ProcessTree::declare_refusals() {
  if (channel_ == nullptr) return;
  for (unsigned index = 0; index < static_cast<unsigned>(protocol::Refusal::count); ++index) {
    const auto why = static_cast<protocol::Refusal>(index);
    if (const uint32_t count = channel_->refusals(why)) ledgers_.add_blind_spot_of_run(refusal_spot(why, count));
  }
  if (const auto error = options_.planner->unknown_function())
    ledgers_.add_blind_spot_of_run(unknown_pool_spot(*error));
}

void ProcessTree::add_new_descendants(DescendantPoller& poller) {
  for (ledger::ProcessNote& process : poller.poll(now_ns_)) {
    Exec exec;
    exec.id = ProcessId::of(process.pid);
    process.parent_image = image_number_of(exec.id.own);
    if (process.parent_image == 0) process.parent_image = image_number_of(exec.id.neighbour(process.parent_pid));
    if (process.origin == Origin::fork && process.parent_image != 0 && is_too_long_to_repeat(process.argv)) {
      if (const auto parent = ledgers_.identity_of(process.parent_image)) inherit_arguments(process, *parent);
    }
    exec.process = std::move(process);
    exec.time_ns = now_ns_;
    give_up_on_agent(execs_.add(std::move(exec)));
  }
}

void ProcessTree::look_for_ends() {
  // A process counts as ended only when two polls miss it, since whoever reaped it reports its exit code a moment
  // later.
  const auto look_for = [&](const ProcessId& id, bool& missed) {
    if (id.is_gone() && std::exchange(missed, true)) process_ended(id.own, std::nullopt);
  };
  for (Exec* exec = execs_.after(0); exec != nullptr; exec = execs_.after(exec->serial))
    look_for(exec->id, exec->missed);
  for (auto& [serial, tracked] : tracked_) {
    if (tracked.ended) continue;
    look_for(tracked.id, tracked.missed);
    // A process that was killed has no heap, however long its parent takes to reap it.
    const bool weighs_in_sum =
        tracked_.size() > 1 && tracked.image && tracked.image->summary().heap.leaked_bytes >= notable_heap_bytes;
    if (weighs_in_sum && !tracked.ended_ns && tracked.id.has_ended()) found_ended(tracked);
    // For a process that could not be found in /proc, its exit message is the only evidence. If it does write again, it
    // finds its rings gone, and that is reported.
    if (tracked.exiting_since_ns && now_ns_ - *tracked.exiting_since_ns > exit_status_wait_ns &&
        (tracked.id.pid == 0 || tracked.id.has_ended())) {
      process_ended(tracked.id.own, std::nullopt);
    }
    if (!tracked.begun && tracked.merge.lost() != 0 && !std::exchange(tracked.missed, true)) count_losses_everywhere();
  }
}

void ProcessTree::do_periodic_work() {
  oom_.poll();
  probe_rss();
  if (poller_) add_new_descendants(*poller_);
  if (channel_ != nullptr && channel_->overwritten()) {
    count_losses_everywhere();
    channel_->close();
  }
  uint64_t serial = 0;
  while (Exec* exec = execs_.after(serial)) {
    serial = exec->serial;
    if (exec->blind_spot != BlindSpot::none && exec->detector.has_succeeded()) give_up_on_agent(*exec);
  }
  if (now_ns_ - looked_for_ends_ns_ >= (tracked_.size() + execs_.size()) * ns_between_looks_for_each_process) {
    looked_for_ends_ns_ = now_ns_;
    look_for_ends();
  }
  each_image(unflushed_, [&](TrackedImage& tracked) {
    if (tracked.image->has_grown(now_ns_)) growing_[tracked.serial] = &tracked;
    if (tracked.image->do_periodic_work(now_ns_, options_.flush_interval_ns)) unflushed_.erase(tracked.serial);
  });
}

void ProcessTree::finish(uint64_t now_ns) {
  collect(now_ns);
  declare_refusals();
  if (channel_ != nullptr) channel_->close();
  collect(now_ns);
  collect(now_ns);  // For the deaths that the first round heard of.
  while (Exec* exec = execs_.after(0)) {
    // A process that runs on may yet find that its exec fails.
    if (exec->blind_spot == BlindSpot::none || exec->detector.has_succeeded() || exec->id.has_ended()) {
      give_up_on_agent(*exec);
    } else {
      execs_.take(*exec);
    }
  }
  for (auto& [serial, tracked] : tracked_) {
    if (!tracked.ended)
      end(tracked, tracked.exiting_since_ns || tracked.id.is_gone() ? EndKind::exit : EndKind::detach);
  }
  tracked_.clear();
  ledgers_.close_all();
}

bool ProcessTree::is_command(const ProcessId& id) const { return command_ && !command_ended_ && id.is(*command_); }

uint32_t ProcessTree::image_number_of(NamespacedPid process) const {
  const TrackedImage* tracked = by_process_.find(process);
  return tracked != nullptr && tracked->image ? tracked->image->summary().process.image : 0;
}

}  // namespace tinyprof::runner
