#include "runner/collector/process_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/messages.h"
#include "shared/support/clock.h"

namespace tinyprof::runner {
namespace {

using channel::Obstacle;
using channel::Origin;
using channel::Topic;

// After this long, an exec that has not failed has succeeded, and a process that called _exit is a zombie.
constexpr uint64_t exec_patience_ns = 100'000'000;
constexpr uint64_t exit_patience_ns = 1'000'000'000;

const char* name_of(Origin origin) {
  return origin == Origin::fork ? "fork" : origin == Origin::attach ? "attach" : "exec";
}

}  // namespace

ProcessTree::ProcessTree(const CollectorOptions& options, ChannelHost* channel, LedgerSet& ledgers)
    : options_(options), channel_(channel), ledgers_(ledgers) {}

void ProcessTree::command_started(Exec exec) {
  command_ = exec.id;
  const bool expects_agent = channel_ != nullptr && exec.obstacle == Obstacle::none;
  execs_.push_back(std::move(exec));
  if (channel_ == nullptr) census_.emplace(command_->pid);
  if (!expects_agent) give_up_on_agent(execs_.begin());
}

void ProcessTree::process_ended(const ProcessId& reporter, pid_t pid, std::optional<int> exit_code) {
  deaths_.push_back({reporter, pid, exit_code});
}

void ProcessTree::mark(const std::string& name) {
  for (Member& member : members_) {
    if (member.image) member.image->mark(name);
  }
}

void ProcessTree::adopt_rings() {
  if (channel_ == nullptr || !command_) return;
  std::vector<std::pair<uint32_t, uint32_t>> slots_by_key;
  for (const uint32_t slot : channel_->adopt_slots()) slots_by_key.emplace_back(channel_->ring(slot)->image_key, slot);
  std::ranges::sort(slots_by_key);
  for (const auto& [key, slot] : slots_by_key) {
    Member*& member = members_by_key_[key];
    if (member == nullptr) {
      member = &members_.emplace_back();
      member->key = key;
    }
    member->slots.push_back(slot);
    member->merge.add(channel_->ring(slot));
  }
}

uint64_t ProcessTree::collect(uint64_t now_ns) {
  now_ns_ = now_ns;
  const std::vector<Death> deaths = std::exchange(deaths_, {});
  adopt_rings();
  uint64_t count = 0;
  next_sample_ns_ = UINT64_MAX;
  for (Member& member : members_) {
    if (member.ended) continue;
    if (member.image) {
      next_sample_ns_ = std::min(next_sample_ns_, member.image->memory().poll(monotonic_ns(), members_.size()));
    }
    count += read(member, false);
    if (member.image) member.image->memory().caught_up();
  }
  for (const Death& death : deaths) apply(death);
  members_.remove_if([](const Member& member) { return member.ended; });
  return count + deaths_.size();
}

uint64_t ProcessTree::read(Member& member, bool ended) {
  Merge& merge = member.merge;
  merge.look();
  adopt_rings();
  merge.open(now_ns_, ended);
  if (member.image) member.image->set_time(now_ns_);
  uint64_t count = 0;
  while (const Record* record = member.image ? member.image->take_records(merge, count) : merge.next()) {
    if (record->head.type == channel::Type::message) take_message(member, *record);
    ++count;
  }
  if (options_.before_command_exits && member.exiting_since_ns && member.image && is_command(member.id)) {
    end_ledger(member, "exit");
    ledgers_.close_all();
    options_.before_command_exits({{ledgers_.summaries().begin(), ledgers_.summaries().end()}, {}});
  }
  merge.release();
  return count;
}

void ProcessTree::take_message(Member& member, const Record& record) {
  const auto [topic, detail, values] = record.fixed<channel::Message>();
  const auto pid = static_cast<pid_t>(values[0]);
  const int exit_code = static_cast<uint8_t>(values[1]);
  if (topic == Topic::image && !member.begun) return begin_image(member, record);
  if (!member.image) return;
  if (topic == Topic::exec) {
    if (pid == member.id.own_pid) member.image->memory().at_end("exec", member.image->thread_of(record));
    announce_exec(member, record);
  } else if (topic == Topic::exec_failed) {
    if (pid == member.id.own_pid) member.image->memory().resume();
    if (const auto exec = exec_of(member.id, pid); exec != execs_.end()) execs_.erase(exec);
  } else if (topic == Topic::exit && pid == member.id.own_pid) {
    member.image->memory().at_end("exit", member.image->thread_of(record));
    member.exit_code = exit_code;
    member.exiting_since_ns = now_ns_;
  } else if (topic == Topic::child_ended) {
    process_ended(member.id, pid, exit_code);
  }
}

void ProcessTree::begin_image(Member& member, const Record& record) {
  const auto [topic, detail, values] = record.fixed<channel::Message>();
  const auto origin = static_cast<Origin>(detail & 0xff);
  std::vector<std::string> texts = record.texts(3);
  member.id = ProcessId::reported(values[3], static_cast<pid_t>(values[0]));

  ledger::ProcessNote process;
  process.origin = name_of(origin);
  process.parent_pid = static_cast<pid_t>(values[1]);
  process.executable = texts[0];
  process.cwd = texts[1];
  process.allocator = texts[2];
  process.argv.assign(texts.begin() + 3, texts.end());

  // A program that the agent could not enter may have become this one, or have started it.
  auto exec = std::ranges::find_if(execs_, [&](const Exec& known) { return known.id.is(member.id); });
  if (exec != execs_.end() && origin != Origin::fork && exec->obstacle == Obstacle::none) {
    process.parent_image = exec->process.parent_image;
    execs_.erase(exec);
  } else if (exec != execs_.end() || (exec = exec_of(member.id, process.parent_pid)) != execs_.end()) {
    if (origin != Origin::fork) give_up_on_agent(exec);
  }
  if (const auto parent = image_numbers_by_key_.find(values[2]); parent != image_numbers_by_key_.end()) {
    const ledger::ProcessNote& forker = ledgers_.summaries()[parent->second - 1].process;
    process.parent_image = forker.image;
    process.parent_pid = forker.pid;
    process.argv = forker.argv;
  }
  if (process.parent_image == 0) process.parent_image = image_number_of(member.id, member.id.own_pid);
  if (process.parent_image == 0) process.parent_image = image_number_of(member.id, process.parent_pid);

  end_earlier_images(member, origin == Origin::fork ? "exit" : "exec");
  member.begun = true;
  member.image = ledgers_.begin(std::move(process), member.id, static_cast<Obstacle>(detail >> 8), true,
                                is_command(member.id), now_ns_);
  image_numbers_by_key_[member.key.value_or(0)] = member.image->summary().process.image;
}

void ProcessTree::announce_exec(const Member& member, const Record& record) {
  const auto [topic, detail, values] = record.fixed<channel::Message>();
  const std::vector<std::string> texts = record.texts(2);
  const auto pid = static_cast<pid_t>(values[0]);
  if (const auto earlier = exec_of(member.id, pid); earlier != execs_.end()) execs_.erase(earlier);
  Exec& exec = execs_.emplace_back();
  exec.id = pid == member.id.own_pid ? member.id : ProcessId::reported(member.id.pid_namespace, pid);
  exec.process.parent_image = member.image->summary().process.image;
  exec.process.parent_pid = static_cast<pid_t>(values[1]);
  exec.process.executable = std::filesystem::path(texts[1]) / texts[0];
  exec.process.cwd = texts[1];
  exec.process.argv.assign(texts.begin() + 2, texts.end());
  exec.obstacle = static_cast<Obstacle>(values[2]);
  exec.time_ns = now_ns_;
}

// The image gets a ledger that says why it is empty.
void ProcessTree::give_up_on_agent(std::list<Exec>::iterator entry) {
  Exec exec = std::move(*entry);
  execs_.erase(entry);
  if (exec.obstacle == Obstacle::none) exec.obstacle = Obstacle::agent_absent;
  if (exec.process.origin.empty()) exec.process.origin = "exec";
  Member& member = members_.emplace_back();
  member.id = exec.id;
  end_earlier_images(member, "exec");
  member.begun = true;
  member.image = ledgers_.begin(std::move(exec.process), exec.id, channel_ != nullptr ? exec.obstacle : Obstacle::none,
                                false, is_command(exec.id), exec.time_ns);
}

void ProcessTree::end_earlier_images(const Member& successor, const std::string& how) {
  for (Member& member : members_) {
    if (member.begun && !member.ended && member.id.is(successor.id)) end(member, how);
  }
}

void ProcessTree::end_ledger(Member& member, const std::string& how) {
  if (!member.image) return;
  if (member.merge.lost() != 0) member.image->add_losses(member.merge.lost());
  if (options_.check_unwinder && !member.merge.rings().empty()) {
    const channel::RingHeader& first = member.merge.rings().front().header();
    say(fmt::format("{} stacks checked, {} differ from libunwind's", first.stacks_checked.load(),
                    first.stacks_differing.load()));
  }
  ledgers_.end(std::move(member.image), {how, how == "exit" ? member.exit_code : std::nullopt});
}

void ProcessTree::end(Member& member, const std::string& how) {
  const std::optional<int> exit_code = member.exit_code;
  member.ended = true;
  if (member.image && how != "detach") member.image->memory().pause();
  read(member, true);
  if (member.image && how == "detach") member.image->memory().at_end(how, 0);
  if (exit_code) member.exit_code = exit_code;
  if (!member.begun && !member.slots.empty()) count_losses_everywhere();
  end_ledger(member, how);
  if (member.key) members_by_key_.erase(*member.key);
  if (how == "detach") return;  // It may still write.
  for (const uint32_t slot : member.slots) channel_->free_slot(slot);
}

void ProcessTree::apply(const Death& death) {
  if (const auto exec = exec_of(death.reporter, death.pid); exec != execs_.end()) give_up_on_agent(exec);
  for (Member& member : members_) {
    if (!member.begun || member.ended || !member.id.is(death.reporter, death.pid)) continue;
    if (death.exit_code) member.exit_code = death.exit_code;
    end(member, "exit");
  }
  if (command_ && command_->is(death.reporter, death.pid)) command_ended_ = true;
}

// For damage that belongs to no image in particular.
void ProcessTree::count_losses_everywhere() {
  for (Member& member : members_) {
    if (member.image) member.image->add_losses(1);
  }
}

void ProcessTree::take_census(Census& census) {
  for (ledger::ProcessNote& process : census.newcomers(now_ns_)) {
    const ProcessId id = ProcessId::of(process.pid);
    process.parent_image = image_number_of(id, process.pid);
    if (process.parent_image == 0) process.parent_image = image_number_of(id, process.parent_pid);
    give_up_on_agent(execs_.insert(execs_.end(), {.id = id, .process = std::move(process), .time_ns = now_ns_}));
  }
}

void ProcessTree::tend() {
  if (census_) take_census(*census_);
  if (channel_ != nullptr && channel_->overwritten()) {
    count_losses_everywhere();
    channel_->close();
  }
  const ProcessId runner = ProcessId::of(0);
  // Whoever reaped a process reports its exit code a moment later, so one look is not enough.
  const auto look_for = [&](const ProcessId& id, bool& missed) {
    if (id.is_gone() && std::exchange(missed, true)) process_ended(runner, id.pid, std::nullopt);
  };
  for (auto next = execs_.begin(); next != execs_.end();) {
    const auto exec = next++;
    look_for(exec->id, exec->missed);
    if (exec->obstacle != Obstacle::none && now_ns_ - exec->time_ns > exec_patience_ns) {
      give_up_on_agent(exec);
      break;  // That may have read further execs.
    }
  }
  for (Member& member : members_) {
    if (member.ended) continue;
    look_for(member.id, member.missed);
    if (member.exiting_since_ns && now_ns_ - *member.exiting_since_ns > exit_patience_ns) {
      process_ended(member.id, member.id.own_pid, std::nullopt);
    }
    if (!member.begun && member.merge.lost() != 0 && !std::exchange(member.missed, true)) count_losses_everywhere();
    if (member.image) member.image->tend();
  }
}

void ProcessTree::finish(uint64_t now_ns) {
  collect(now_ns);
  collect(now_ns);  // For the deaths that the first round heard of.
  while (!execs_.empty()) give_up_on_agent(execs_.begin());
  for (Member& member : members_) {
    if (!member.ended) end(member, member.exiting_since_ns || member.id.is_gone() ? "exit" : "detach");
  }
  members_.clear();
  ledgers_.close_all();
}

bool ProcessTree::is_command(const ProcessId& id) const { return command_ && !command_ended_ && id.is(*command_); }

std::list<Exec>::iterator ProcessTree::exec_of(const ProcessId& reporter, pid_t pid) {
  return std::ranges::find_if(execs_, [&](const Exec& exec) { return exec.id.is(reporter, pid); });
}

uint32_t ProcessTree::image_number_of(const ProcessId& reporter, pid_t pid) const {
  for (const Member& member : members_) {
    if (member.image && member.id.is(reporter, pid)) return member.image->summary().process.image;
  }
  return 0;
}

}  // namespace tinyprof::runner
