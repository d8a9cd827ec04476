#include "runner/collector/process_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/collector/blind_spots.h"
#include "runner/collector/fork_arguments.h"
#include "runner/messages.h"
#include "shared/support/clock.h"

namespace tinyprof::runner {
namespace {

using channel::Obstacle;
using channel::Origin;
using channel::Topic;

// A process that has called _exit is left this long to its parent, which knows better how it ended.
constexpr uint64_t exit_patience_ns = 1'000'000'000;
constexpr uint64_t notable_heap_bytes = 1 << 20;
constexpr uint64_t ns_between_looks_for_each_process = 100'000;

const char* name_of(Origin origin) {
  return origin == Origin::fork ? "fork" : origin == Origin::attach ? "attach" : "exec";
}

// Calls visit(Member&) in order of serial, also with those that are added meanwhile. It may remove any.
void each_member(auto& members, auto visit) {
  for (auto next = members.begin(); next != members.end();) {
    const auto [serial, member] = *next;
    visit(*member);
    next = members.upper_bound(serial);
  }
}

}  // namespace

ProcessTree::ProcessTree(const CollectorOptions& options, ChannelHost* channel, LedgerSet& ledgers)
    : options_(options), channel_(channel), ledgers_(ledgers) {}

void ProcessTree::command_started(Exec exec) {
  command_ = exec.id;
  Exec& pending = execs_.add(std::move(exec));
  if (channel_ == nullptr) census_.emplace(command_->pid);
  if (channel_ == nullptr || pending.obstacle != Obstacle::none) give_up_on_agent(pending);
}

void ProcessTree::process_ended(NamespacedPid process, std::optional<proc::ExitStatus> status) {
  deaths_.push_back({process, status});
}

void ProcessTree::mark(const std::string& name) {
  for (auto& [serial, member] : members_) {
    if (!member.image) continue;
    member.image->set_time(now_ns_);
    member.image->mark(name);
    untended_[serial] = &member;
  }
}

ProcessTree::Member& ProcessTree::add_member() {
  Member& member = members_[++last_serial_];
  member.serial = last_serial_;
  return member;
}

void ProcessTree::take_offers() {
  if (channel_ == nullptr || !command_) return;
  std::vector<std::pair<uint32_t, uint32_t>> slots_by_key;
  for (const uint32_t slot : channel_->take_offers()) {
    // The offer of a process that has ended may be taken after its slot was emptied.
    const channel::RingHeader& first = *channel_->ring(slot);
    if (slots_.contains(slot) || first.bytes.load() != 0) slots_by_key.emplace_back(first.image_key, slot);
  }
  std::ranges::sort(slots_by_key);
  for (const auto& [key, number] : slots_by_key) {
    Slot& slot = slots_[number];
    if (slot.member == nullptr) {
      Member*& owner = members_by_key_[key];
      if (owner == nullptr) (owner = &add_member())->key = key;
      owner->slots.push_back(number);
      slot = {owner, channel_->ring(number)->slot_divided != 0, {}};
    }
    Merge& merge = slot.member->merge;
    for (uint32_t part = 0; part < (slot.divided ? slot.rings.size() : 1); ++part) {
      channel::RingHeader* header = channel_->ring(number, part);
      if (std::optional<uint32_t>& ring = slot.rings[part]) {
        merge.watch(*ring);
      } else if (part == 0 || header->bytes.load(std::memory_order_acquire) != 0) {
        ring = merge.add(header, slot.divided ? channel::min_ring_bytes : channel::slot_bytes);
      }
    }
    active_[slot.member->serial] = slot.member;
  }
}

void ProcessTree::poll_memory(Member& member) {
  samples_due_.erase({member.sample_due_ns, &member});
  member.sample_due_ns = member.image->memory().poll(monotonic_ns(), members_.size());
  samples_due_.emplace(member.sample_due_ns, &member);
}

void ProcessTree::end_round() {
  for (const auto& [serial, member] : std::exchange(read_in_round_, {})) ledgers_.end_round(*member->image, now_ns_);
}

uint64_t ProcessTree::collect(uint64_t now_ns) {
  if (now_ns != now_ns_) end_round();
  now_ns_ = now_ns;
  const std::vector<Death> deaths = std::exchange(deaths_, {});
  take_offers();
  const uint64_t monotonic_now = monotonic_ns();
  for (auto due = samples_due_.begin(); due != samples_due_.end() && due->first <= monotonic_now; ++due) {
    active_[due->second->serial] = due->second;
  }
  uint64_t count = 0;
  each_member(active_, [&](Member& member) {
    if (member.image && member.sample_due_ns <= monotonic_now) poll_memory(member);
    count += read(member, false);
    if (member.image) {
      member.image->memory().caught_up();
      untended_[member.serial] = &member;
    }
    if (member.merge.is_idle()) active_.erase(member.serial);
  });
  for (const Death& death : deaths) apply(death);
  for (const uint64_t serial : std::exchange(ended_, {})) members_.erase(serial);
  return count + deaths_.size();
}

uint64_t ProcessTree::read(Member& member, bool ended) {
  Merge& merge = member.merge;
  if (ended) merge.watch_all();
  merge.look();
  take_offers();
  merge.open(now_ns_, ended);
  if (member.image) member.image->set_time(now_ns_);
  uint64_t count = 0;
  while (const Record* record = member.image ? member.image->take_records(merge, count) : merge.next()) {
    if (record->head.type == channel::Type::message) take_message(member, *record);
    ++count;
  }
  if (member.image && count != 0) read_in_round_[member.serial] = &member;
  if (options_.before_command_exits && member.exiting_since_ns && member.image && is_command(member.id)) {
    declare_refusals();
    end_ledger(member, "exit");
    ledgers_.close_all();
    options_.before_command_exits(ledgers_.result());
  }
  merge.release();
  merge.unwatch_idle_rings(now_ns_);
  return count;
}

void ProcessTree::take_message(Member& member, const Record& record) {
  const auto [topic, detail, values] = record.fixed<channel::Message>();
  const auto pid = static_cast<pid_t>(values[0]);
  const auto exited = proc::ExitStatus::exited(static_cast<uint8_t>(values[1]));
  if (topic == Topic::image && !member.begun) return begin_image(member, record);
  if (!member.image) return;
  const bool is_own = pid == member.id.own.pid;  // Otherwise it is a vfork child's, or a child's.
  if (topic == Topic::exec) {
    if (is_own) member.image->memory().at_end("exec", member.image->thread_of(record));
    announce_exec(member, record);
  } else if (topic == Topic::exec_failed) {
    if (is_own) member.image->memory().resume();
    if (Exec* exec = execs_.find(member.id.neighbour(pid))) execs_.take(*exec);
  } else if (topic == Topic::exit && is_own) {
    member.image->at_exit(member.image->thread_of(record));
    member.status = exited;
    member.exiting_since_ns = now_ns_;
    found_ended(member);
  } else if (topic == Topic::child_ended) {
    const auto signal = static_cast<int>(values[2] & 0x7f);
    process_ended(member.id.neighbour(pid), signal != 0 ? proc::ExitStatus::killed(signal) : exited);
  }
}

void ProcessTree::begin_image(Member& member, const Record& record) {
  const auto [topic, detail, values] = record.fixed<channel::Message>();
  const auto origin = static_cast<Origin>(detail & 0xff);
  std::vector<std::string> texts = record.texts(3);
  const auto forker = image_numbers_by_key_.find(static_cast<uint32_t>(values[2]));
  const ledger::ProcessNote* forked_from =
      forker == image_numbers_by_key_.end() ? nullptr : &ledgers_.summaries()[forker->second - 1].process;
  const auto own_pid = static_cast<pid_t>(values[0]);
  member.id = values[3] != 0 ? finder_.find({values[3], own_pid})
                             : finder_.find_by_slot(own_pid, member.slots.front(), forked_from ? forked_from->pid : 0);

  ledger::ProcessNote process;
  process.origin = name_of(origin);
  process.parent_pid = static_cast<pid_t>(values[1]);
  process.executable = texts[0];
  process.cwd = texts[1];
  process.allocator = texts[2];
  process.argv.assign(texts.begin() + 3, texts.end());

  // A program that the agent could not enter may have become this one, or have started it.
  if (Exec* exec = origin == Origin::fork ? nullptr : execs_.find(member.id)) {
    if (exec->obstacle == Obstacle::none) {
      process.parent_image = execs_.take(*exec).process.parent_image;
    } else {
      give_up_on_agent(*exec);
    }
  } else if (origin != Origin::fork) {
    Exec* parents = execs_.find(member.id.neighbour(process.parent_pid));
    if (parents != nullptr && parents->proof.has_succeeded()) give_up_on_agent(*parents);
  }
  if (forked_from != nullptr) {
    process.parent_image = forked_from->image;
    process.parent_pid = forked_from->pid;
    inherit_arguments(process, *forked_from);
  }
  if (process.parent_image == 0) process.parent_image = image_number_of(member.id.own);
  if (process.parent_image == 0) process.parent_image = image_number_of(member.id.neighbour(process.parent_pid));

  start_ledger(member, std::move(process), static_cast<Obstacle>(detail >> 8), true, now_ns_);
  member.image->count_in(member.merge.rings()[record.ring].header());
  image_numbers_by_key_[member.key.value_or(0)] = member.image->summary().process.image;
}

// A process has one image at a time, so this is proof that the one before has ended.
void ProcessTree::start_ledger(Member& member, ledger::ProcessNote process, Obstacle obstacle, bool has_agent,
                               uint64_t time_ns) {
  while (Member* earlier = members_by_process_.find(member.id))
    end(*earlier, has_agent && process.origin == "fork" ? "exit" : "exec");
  member.begun = true;
  members_by_process_.add(member.id, &member);
  member.image = ledgers_.begin(std::move(process), member.id, obstacle, has_agent, is_command(member.id), time_ns);
  active_[member.serial] = &member;
}

void ProcessTree::announce_exec(const Member& member, const Record& record) {
  const auto [topic, detail, values] = record.fixed<channel::Message>();
  const std::vector<std::string> texts = record.texts(2);
  const auto pid = static_cast<pid_t>(values[0]);
  Exec exec;
  exec.id = pid == member.id.own.pid ? member.id : finder_.find(member.id.neighbour(pid));
  exec.process.parent_image = member.image->summary().process.image;
  exec.process.parent_pid = static_cast<pid_t>(values[1]);
  exec.process.executable = std::filesystem::path(texts[1]) / texts[0];
  exec.process.cwd = texts[1];
  exec.process.argv.assign(texts.begin() + 2, texts.end());
  if (exec.process.argv.empty() && !texts[0].empty()) exec.process.argv = {texts[0]};
  exec.obstacle = static_cast<Obstacle>(values[2]);
  exec.time_ns = now_ns_;
  if (exec.obstacle != Obstacle::none) exec.proof = ExecProof(exec.id);
  execs_.add(std::move(exec));
}

// The image gets a ledger that says why it is empty.
void ProcessTree::give_up_on_agent(Exec& pending) {
  Exec exec = execs_.take(pending);
  if (exec.obstacle == Obstacle::none) exec.obstacle = Obstacle::agent_absent;
  if (exec.process.origin.empty()) exec.process.origin = "exec";
  Member& member = add_member();
  member.id = exec.id;
  start_ledger(member, std::move(exec.process), channel_ != nullptr ? exec.obstacle : Obstacle::none, false,
               exec.time_ns);
}

void ProcessTree::found_ended(Member& member) {
  if (member.ended_ns || !member.image) return;
  member.ended_ns = now_ns_;
  ledgers_.found_ended(*member.image, now_ns_);
}

void ProcessTree::end_ledger(Member& member, const std::string& how) {
  if (!member.image) return;
  if (member.merge.lost() != 0) member.image->add_losses(member.merge.lost());
  if (options_.check_unwinder && !member.merge.rings().empty()) {
    const channel::RingHeader& first = member.merge.rings().front().header();
    say(fmt::format("{} stacks checked, {} differ from libunwind's", first.stacks_checked.load(),
                    first.stacks_differing.load()));
  }
  samples_due_.erase({member.sample_due_ns, &member});
  untended_.erase(member.serial);
  read_in_round_.erase(member.serial);
  if (how != "detach") found_ended(member);
  ledger::EndNote note{.how = how, .exit_code = {}, .ended_ns = member.ended_ns};
  if (how == "exit" && member.status) {
    note.exit_code = member.status->code;
    note.signal = member.status->signal;
    // The profiler's own memory in a descendant could not be taken off.
    const bool is_usable = !member.exiting_since_ns && (channel_ == nullptr || ledgers_.summaries().size() == 1);
    if (is_usable) note.reaped_peak_rss = member.status->peak_rss;
  } else if (how == "exit" && member.key && is_command(member.id)) {
    note.signal = 0;  // The agent would have told of an exit.
  }
  ledgers_.end(std::move(member.image), std::move(note));
}

void ProcessTree::end(Member& member, const std::string& how) {
  const std::optional<proc::ExitStatus> status = member.status;
  member.ended = true;
  members_by_process_.remove(member.id, &member);
  if (member.image && how != "detach") member.image->memory().pause();
  read(member, true);
  if (member.image && how == "detach") member.image->memory().at_end(how, 0);
  if (status) member.status = status;
  if (!member.begun && !member.slots.empty()) count_losses_everywhere();
  end_ledger(member, how);
  members_by_process_.remove(member.id, &member);  // That read may have begun it.
  if (member.key) members_by_key_.erase(*member.key);
  active_.erase(member.serial);
  ended_.push_back(member.serial);
  for (const uint32_t slot : member.slots) {
    slots_.erase(slot);
    if (how != "detach") channel_->free_slot(slot);  // Otherwise it may still write.
  }
}

void ProcessTree::apply(const Death& death) {
  // By now the number may be another process's.
  const auto is_alive = [](const ProcessId& id) { return id.pid != 0 && !id.has_ended(); };
  if (Exec* exec = execs_.find(death.process); exec != nullptr && !is_alive(exec->id)) give_up_on_agent(*exec);
  if (Member* member = members_by_process_.find(death.process); member != nullptr && !is_alive(member->id)) {
    if (death.status) member->status = death.status;
    end(*member, "exit");
  }
  if (command_ && command_->own == death.process) command_ended_ = true;
}

// For damage that belongs to no image in particular.
void ProcessTree::count_losses_everywhere() {
  for (auto& [serial, member] : members_) {
    if (member.image) member.image->add_losses(1);
  }
}

void ProcessTree::declare_refusals() {
  if (channel_ == nullptr) return;
  for (unsigned index = 0; index < static_cast<unsigned>(channel::Refusal::count); ++index) {
    const auto why = static_cast<channel::Refusal>(index);
    if (const uint32_t count = channel_->refusals(why)) ledgers_.add_blind_spot_of_run(refusal_spot(why, count));
  }
}

void ProcessTree::take_census(Census& census) {
  for (ledger::ProcessNote& process : census.newcomers(now_ns_)) {
    Exec exec;
    exec.id = ProcessId::of(process.pid);
    process.parent_image = image_number_of(exec.id.own);
    if (process.parent_image == 0) process.parent_image = image_number_of(exec.id.neighbour(process.parent_pid));
    if (process.origin == "fork" && process.parent_image != 0 && is_too_long_to_repeat(process.argv)) {
      inherit_arguments(process, ledgers_.summaries()[process.parent_image - 1].process);
    }
    exec.process = std::move(process);
    exec.time_ns = now_ns_;
    give_up_on_agent(execs_.add(std::move(exec)));
  }
}

void ProcessTree::look_for_ends() {
  // Whoever reaped a process reports its exit code a moment later, so one look is not enough.
  const auto look_for = [&](const ProcessId& id, bool& missed) {
    if (id.is_gone() && std::exchange(missed, true)) process_ended(id.own, std::nullopt);
  };
  for (Exec* exec = execs_.after(0); exec != nullptr; exec = execs_.after(exec->serial))
    look_for(exec->id, exec->missed);
  for (auto& [serial, member] : members_) {
    if (member.ended) continue;
    look_for(member.id, member.missed);
    // A process that was killed has no heap, however long its parent takes to reap it.
    const bool weighs_in_sum =
        members_.size() > 1 && member.image && member.image->summary().heap.leaked_bytes >= notable_heap_bytes;
    if (weighs_in_sum && !member.ended_ns && member.id.has_ended()) found_ended(member);
    // If it could not be found, its own word is all there is. Should it write on, it finds its rings gone and says so.
    if (member.exiting_since_ns && now_ns_ - *member.exiting_since_ns > exit_patience_ns &&
        (member.id.pid == 0 || member.id.has_ended())) {
      process_ended(member.id.own, std::nullopt);
    }
    if (!member.begun && member.merge.lost() != 0 && !std::exchange(member.missed, true)) count_losses_everywhere();
  }
}

void ProcessTree::tend() {
  if (census_) take_census(*census_);
  if (channel_ != nullptr && channel_->overwritten()) {
    count_losses_everywhere();
    channel_->close();
  }
  uint64_t serial = 0;
  while (Exec* exec = execs_.after(serial)) {
    serial = exec->serial;
    if (exec->obstacle != Obstacle::none && exec->proof.has_succeeded()) give_up_on_agent(*exec);
  }
  if (now_ns_ - looked_for_ends_ns_ >= (members_.size() + execs_.size()) * ns_between_looks_for_each_process) {
    looked_for_ends_ns_ = now_ns_;
    look_for_ends();
  }
  each_member(untended_, [&](Member& member) {
    if (member.image->tend(now_ns_, options_.flush_interval_ns)) untended_.erase(member.serial);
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
    if (exec->obstacle == Obstacle::none || exec->proof.has_succeeded() || exec->id.has_ended()) {
      give_up_on_agent(*exec);
    } else {
      execs_.take(*exec);
    }
  }
  for (auto& [serial, member] : members_) {
    if (!member.ended) end(member, member.exiting_since_ns || member.id.is_gone() ? "exit" : "detach");
  }
  members_.clear();
  ledgers_.close_all();
}

bool ProcessTree::is_command(const ProcessId& id) const { return command_ && !command_ended_ && id.is(*command_); }

uint32_t ProcessTree::image_number_of(NamespacedPid process) const {
  const Member* member = members_by_process_.find(process);
  return member != nullptr && member->image ? member->image->summary().process.image : 0;
}

}  // namespace tinyprof::runner
