// `operation ID`: one operation, with the calls that it was made in and those that it made.
#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "analyzer/ranking/table.h"
#include "analyzer/reports/reports.h"
#include "analyzer/reports/roots_tree.h"
#include "analyzer/reports/v3_rows.h"
#include "shared/ledger/names.h"

namespace tinyprof::analyzer {
namespace {

struct Member {
  ledger::Event event;  // With no `detail`.
  StackIndex stack = 0;
  uint64_t producer_id = 0;
};

// Keeps only the events that may yet prove to be the target's relatives.
class FamilyFinder final : public Consumer {
 public:
  explicit FamilyFinder(uint64_t target) : target_(target), wanted_(target) {}

  [[nodiscard]] Interests interests() const override { return {.operations = true}; }

  void operation(const ledger::Event& event, StackIndex stack, bool in_window) override {
    const uint64_t id = event.operation_id;
    if (id > target_ && !found_) return keep_if_descendant(event, stack);
    // An id repeats for each event of a group, such as the releases of a reset.
    if (id != wanted_ && id != last_kept_) return;
    if (id == target_) {
      found_ = true;
      in_window_ |= in_window;
      members_.splice(members_.end(), below_[id]);
    }
    members_.push_back(member(event, stack));
    last_kept_ = id;
    wanted_ = event.parent_operation_id;
  }

  [[nodiscard]] bool found() const { return found_; }
  [[nodiscard]] bool in_window() const { return in_window_; }
  // The outermost of them that is in the ledger.
  [[nodiscard]] const ledger::Event& top() const { return members_.back().event; }
  [[nodiscard]] const std::list<Member>& members() const { return members_; }

 private:
  static Member member(ledger::Event event, StackIndex stack) {
    const ledger::Detail* detail = std::exchange(event.detail, nullptr);
    return {event, stack, detail != nullptr ? detail->producer_id : 0};
  }

  void keep_if_descendant(const ledger::Event& event, StackIndex stack) {
    auto below = below_.extract(event.operation_id);
    if (event.parent_operation_id < target_) return;
    std::list<Member>& siblings = below_[event.parent_operation_id];
    if (below) siblings.splice(siblings.end(), below.mapped());
    siblings.push_back(member(event, stack));
  }

  uint64_t target_;
  uint64_t wanted_;
  uint64_t last_kept_ = 0;
  bool found_ = false;
  bool in_window_ = false;
  std::map<uint64_t, std::list<Member>> below_;  // By the id of a parent that has not come yet.
  std::list<Member> members_;
};

void write_member(const Invocation& invocation, const Ledger& ledger, const Member& member, std::string_view relation,
                  uint64_t depth) {
  const ledger::Event& event = member.event;
  {
    Row row(invocation.out(), invocation.format(), "causal_operation", "operation");
    row.word("relation", relation)
        .number("depth", depth)
        .number("seq", event.seq)
        .number("operation_id", event.operation_id)
        .number("parent_operation_id", event.parent_operation_id)
        .word("layer", ledger::name_of(event.layer))
        .word("producer", ledger::name_of(event.producer))
        .word("operation", ledger::name_of(event.kind))
        .number("producer_id", member.producer_id)
        .number("allocator_id", event.allocator_id)
        .number("allocation_id", event.allocation_id)
        .number("scope_id", event.scope_id)
        .number("alignment", event.alignment);
    add_outcome(row, event.succeeded);
    row.number("requested_bytes", ledger::is_memory_operation(event.kind) ? requested_bytes(event) : 0)
        .address("address", event.address)
        .address("old_address", event.old_address);
  }
  FrameRows(ledger, member.stack, invocation.number("--frames").value_or(ledger::max_frames))
      .write(invocation, "causal_operation_frame", "operation_site", "operation_id", event.operation_id);
}

void draw_member(const Invocation& invocation, const Ledger& ledger, const Member& member, bool is_target,
                 uint64_t depth) {
  constexpr uint64_t max_indent = 16;
  constexpr uint64_t usual_frames = 4;
  const ledger::Event& event = member.event;
  Output& out = invocation.out();
  const std::string indent(3 * std::min(depth, max_indent), ' ');
  const std::string call =
      calls_text(call_name(event), 1, ledger::is_memory_operation(event.kind) ? requested_bytes(event) : 0);
  out.print("{}{}{}{}  operation {}\n", depth == 0 ? "" : indent.substr(3), depth == 0 ? "" : "-> ",
            is_target ? out.styled(Style::heading, call) : call, event.succeeded ? "" : " (failed)",
            event.operation_id);
  if (!is_target && depth != 0) return;
  const std::vector<uint64_t> frames = ledger.stacks.frames(member.stack);
  const uint64_t limit = invocation.was_given("--frames") ? invocation.number("--frames").value_or(0) : usual_frames;
  for (const uint64_t address : std::span(frames).first(std::min<uint64_t>(limit, frames.size()))) {
    for (uint32_t inlined = 0; inlined < ledger.names.frames(address).size(); ++inlined) {
      const Place place = place_at(ledger, {address, inlined});
      out.print("{}\n", out.styled(Style::faint, fmt::format("{}     at {}  {}", indent, function_cell(place),
                                                             location_text(place))));
    }
  }
}

// Each operation before its children, without recursion.
void write_tree(const Invocation& invocation, const Ledger& ledger, const FamilyFinder& family, uint64_t target) {
  std::map<uint64_t, std::vector<const Member*>> events;
  std::map<uint64_t, std::set<uint64_t, std::greater<>>> children;
  for (const Member& member : family.members()) {
    events[member.event.operation_id].push_back(&member);
    children[member.event.parent_operation_id].insert(member.event.operation_id);
  }
  if (!invocation.draws_tree()) {
    Row row(invocation.out(), invocation.format(), "causal_operation_summary", "causal_operation");
    add_status(row, ledger);
    row.number("query_operation_id", target)
        .number("root_operation_id", family.top().operation_id)
        .number("operations", events.size())
        .flag("process_complete", ledger::is_process_complete(ledger.coverage));
    add_digest(row, ledger);
  }
  std::vector<std::pair<uint64_t, uint64_t>> due{{family.top().operation_id, 0}};
  while (!due.empty()) {
    const auto [id, depth] = due.back();
    due.pop_back();
    const std::string_view relation = id < target ? "ancestor" : id == target ? "target" : "descendant";
    for (const Member* member : events[id]) {
      invocation.draws_tree() ? draw_member(invocation, ledger, *member, id == target, depth)
                              : write_member(invocation, ledger, *member, relation, depth);
    }
    for (const uint64_t child : children[id]) due.emplace_back(child, depth + 1);
  }
}

int run_operation(const Invocation& invocation) {
  Limits::of(invocation, "InvalidStackReportLimit");
  const uint64_t target = invocation.number("ID").value_or(0);
  Analysis analysis = invocation.analysis();
  FamilyFinder family(target);
  const Ledger ledger = analysis.replay_command({&family});
  if (!family.in_window()) {
    throw Error("OperationNotFound",
                fmt::format("there is no operation {} in the {}", target, family.found() ? "window" : "ledger"),
                ledger.path);
  }
  analysis.write_gaps(invocation.out(), invocation.format());
  write_tree(invocation, ledger, family, target);
  return 0;
}

}  // namespace

Command operation_command() {
  return {"operation",
          "One operation with its ancestors and descendants",
          {recording_argument(), {"ID", "N", "Its operation_id in the ledger"}, frames_flag(), tree_format_flag()},
          {"tinyprof-analyze operation RECORDING 42 --frames 4"},
          run_operation};
}

}  // namespace tinyprof::analyzer
