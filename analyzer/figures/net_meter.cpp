#include "analyzer/figures/net_meter.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analyzer/costs/sampling.h"

namespace tinyprof::analyzer {
namespace {

std::optional<uint64_t> time_of(const std::optional<Moment>& moment) {
  const auto* time_ns = part_of<uint64_t>(moment);
  return time_ns != nullptr ? std::optional(*time_ns) : std::nullopt;
}

bool follows(const Mark& mark, const std::optional<Bounds>& before) {
  if (!before) return true;
  return before->last_seq ? mark.seq > *before->last_seq : mark.time_ns >= time_of(before->until).value_or(0);
}

// `held` is a Charge where it has bytes or blocks.
std::vector<Charge> held_of(const Profile& profile) {
  std::vector<Charge> held;
  for (const auto& [stack, thread, costs] : profile.stacks) {
    if (costs.blocks(Cost::held) != 0 || costs[Cost::held] != 0)
      held.push_back({stack, thread, costs[Cost::held], costs.blocks(Cost::held)});
  }
  return held;
}

}  // namespace

void drop_held_if_ended(Analysis& analysis, const Bounds& bounds, const ReplayResult& ledger, Profile& profile) {
  if (!analysis.can_replay_again() || !analysis.moments().had_ended(ledger, bounds.until)) return;
  for (StackCosts& row : profile.stacks) row.costs.set(Cost::held, {});
  profile.totals.set(Cost::held, {});
}

void NetMeter::Totals::operator+=(const Totals& other) {
  checked_add(held_before, other.held_before);
  checked_add(held_after, other.held_after);
  if (std::max(held_before, held_after) > INT64_MAX) throw_overflow();
  since_ns = std::max(since_ns, other.since_ns);
  begun += other.begun;
  ended += other.ended;
  left_by_ended += other.left_by_ended;
  was_attached |= other.was_attached;
}

uint64_t NetMeter::Totals::margin(uint64_t sample_bytes) const {
  return margin_of_error(Cost::net, held_before + held_after, sample_bytes, 0);
}

std::optional<Error> NetMeter::obstacle(const Analysis& analysis) {
  const Window& window = analysis.window();
  if (window.since && window.first_seq)
    return Error("InvalidArgument", "--since and --from-seq both say where net begins; give one of them");
  if (window.has_start() && !analysis.can_replay_again()) {
    return Error("InvalidArgument",
                 "net between two moments reads the ledger twice, which a pipe does not allow; save it as a file");
  }
  return std::nullopt;
}

NetMeter::NetMeter(Analysis& analysis, LeakFilter leaks, bool is_only_cost)
    : analysis_(analysis), leaks_(std::move(leaks)) {
  if (const auto error = obstacle(analysis)) throw Error(*error);
  const Window& window = analysis.window();
  for (const RecordedImage& image : analysis.images()) {
    const Bounds own = analysis.bounds_of(image);
    Ends& ends = ends_.emplace_back(Ends{{}, {.until = own.until, .last_seq = own.last_seq}});
    if (own.since) ends.before = {.until = own.since};
    if (const uint64_t first_seq = own.first_seq.value_or(0); first_seq > 1)
      ends.before = {.until = own.since, .last_seq = first_seq - 1};
  }
  if (!window.has_start() && (analysis.images().size() == 1 || part_of<std::string>(window.until) == nullptr)) return;

  if (const auto since = time_of(window.since)) analysis.moments().require_not_past_end(*since, "--since");
  if (const auto* name = part_of<std::string>(window.since)) place_marks(*name, true);
  if (const auto* name = part_of<std::string>(window.until)) place_marks(*name, false);
  const ledger::EndKind ending = analysis.images()[analysis.recording().main].process.ended;
  command_runs_on_ =
      analysis.images().size() > 1 && (ending == ledger::EndKind::none || ending == ledger::EndKind::detach);
  own_replay_serves_ = is_only_cost;
  for (size_t index = 0; is_only_cost && index < ends_.size(); ++index)
    analysis.set_bounds(analysis.images()[index], ends_[index].after);
}

// An image that lacks the mark, as one that began later does, is measured at the time of the mark's first use.
void NetMeter::place_marks(const std::string& name, bool is_since) {
  const auto [marks, first_ns] = analysis_.moments().uses_of(
      name, [&](size_t image, const Mark& mark) { return is_since || follows(mark, ends_[image].before); });
  const Window& window = analysis_.window();
  if (!first_ns) {
    throw Error("UnknownMarkWindow",
                fmt::format("{} \"{}\" is neither a time, such as 1.5s, -10m or 14:05, nor a mark {}",
                            is_since ? "--since" : "--until", name,
                            is_since || !window.since ? "in the recording" : "after --since"),
                analysis_.recording().path);
  }
  if (is_since && *first_ns > time_of(window.until).value_or(UINT64_MAX)) {
    throw Error("InvalidTimeWindow",
                fmt::format("the mark \"{}\" of --since, at {}, is after --until", name, format_duration(*first_ns)),
                analysis_.recording().path);
  }
  for (size_t index = 0; index < ends_.size(); ++index) {
    const Mark* mark = marks[index];
    Bounds bounds{.last_seq = is_since ? std::nullopt : ends_[index].after.last_seq};
    if (mark != nullptr) bounds.last_seq = std::min(bounds.last_seq.value_or(UINT64_MAX), mark->seq);
    // Another writer's ledger has no times.
    if (mark == nullptr || mark->time_ns != 0) bounds.until = mark != nullptr ? mark->time_ns : *first_ns;
    if (is_since) {
      ends_[index].before = bounds;
    } else {
      ends_[index].after = bounds;
    }
  }
}

std::vector<Charge> NetMeter::held_at(const RecordedImage& image, const Bounds& bounds, const ReplayResult& ledger,
                                      Split split) {
  CostAccumulator accumulator(split);
  accumulator.need_only(std::array{Cost::held});
  CalledFunctions called;
  std::vector<Consumer*> consumers{&accumulator};
  if (leaks_.has_suppressions()) consumers.push_back(&called);
  const ReplayResult again = analysis_.replay_again(image, consumers, bounds);
  Profile profile = accumulator.take();
  drop_held_if_ended(analysis_, bounds, again, profile);
  leaks_.apply(again, called, profile);
  std::vector<Charge> held = held_of(profile);
  // A ledger that is being written may have gained stacks and threads since the first replay.
  std::erase_if(held,
                [&](const Charge& charge) { return charge.thread != 0 && charge.thread >= ledger.threads.size(); });
  for (Charge& charge : held) charge.stack = ledger.stacks.find(again.stacks[charge.stack].id);
  return held;
}

void NetMeter::charge(const RecordedImage& image, const ReplayResult& ledger, Profile& profile) {
  const Ends& ends = ends_[&image - analysis_.images().data()];
  const bool has_since_time = ends.before && ends.before->until;
  const uint64_t since_ns = has_since_time ? time_of(ends.before->until).value_or(0) : 0;
  const uint64_t until_ns = time_of(ends.after.until).value_or(UINT64_MAX);
  const bool is_reversed =
      since_ns > until_ns || (ends.before && ends.after.last_seq && ends.before->last_seq > ends.after.last_seq);
  if (is_reversed || ledger.start_ns > until_ns || since_ns > ledger.ended_ns().value_or(UINT64_MAX)) return;

  absl::flat_hash_map<std::pair<StackIndex, uint32_t>, size_t> rows;
  for (size_t row = 0; row < profile.stacks.size(); ++row)
    rows[{profile.stacks[row].stack, profile.stacks[row].thread}] = row;
  Totals own{.since_ns = since_ns};
  const auto add = [&](const std::vector<Charge>& held, uint64_t& sum, void (Amount::*change)(Amount)) {
    for (const Charge& charge : held) {
      checked_add(sum, charge.value);
      const auto [row, added] = rows.try_emplace({charge.stack, charge.thread}, profile.stacks.size());
      if (added) profile.stacks.push_back({charge.stack, charge.thread, {}});
      for (Costs* costs : {&profile.stacks[row->second].costs, &profile.totals}) {
        Amount net = costs->amount(Cost::net);
        (net.*change)({charge.value, charge.blocks});
        costs->set(Cost::net, net);
      }
    }
  };
  // With no later moment, each image counts at its own end, since a server's processes all end with the run. But while
  // the command runs on, the moment is now, and what a finished worker left is no growth.
  const bool is_at_own_end = ends.before && !ends.after.until && !ends.after.last_seq && ledger.ended_ns();
  const bool is_gone = (is_at_own_end && command_runs_on_) || analysis_.moments().had_ended(ledger, ends.after.until);
  if (!is_gone)
    add(own_replay_serves_ ? held_of(profile) : held_at(image, ends.after, ledger, profile.split), own.held_after,
        &Amount::operator+=);
  const bool began_later = has_since_time && ledger.start_ns > since_ns;
  if (ends.before && !began_later)
    add(held_at(image, *ends.before, ledger, profile.split), own.held_before, &Amount::operator-=);

  own.begun = began_later && own.held_after != 0 ? 1 : 0;
  own.ended = own.held_before != 0 && is_gone ? 1 : 0;
  constexpr uint64_t shutdown_ns = 1'000'000'000;
  if (is_at_own_end && analysis_.moments().had_ended(ledger, ledger.ended_ns().value_or(0) + shutdown_ns))
    own.left_by_ended = own.held_after;
  own.was_attached = ledger.process && ledger.process->origin == Origin::attach;
  totals_ += own;
}

}  // namespace tinyprof::analyzer
