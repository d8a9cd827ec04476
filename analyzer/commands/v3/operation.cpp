// `operation ID`: one operation, with the calls that it was made in and those that it made.
#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "analyzer/attribution/place.h"
#include "analyzer/commands/v3/commands.h"
#include "analyzer/commands/v3/fields.h"
#include "analyzer/roots/causal_shapes.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::analyzer {
namespace {

struct Relative {
  ledger::Event event;  // With no `detail`.
  StackIndex stack = 0;
  uint64_t producer_id = 0;
};

// Keeps only the events that may yet prove to be the target's relatives.
class RelativesFinder final : public Consumer {
 public:
  explicit RelativesFinder(uint64_t target) : target_(target), wanted_(target) {}

  [[nodiscard]] Interests interests() const override { return {.operations = true}; }

  void operation(const ledger::Event& event, StackIndex stack, bool in_window) override {
    const uint64_t id = event.operation_id;
    if (id > target_ && !found_) return keep_if_descendant(event, stack);
    // An id repeats for each event of a group, such as the releases of a reset.
    if (id != wanted_ && id != last_kept_) return;
    if (id == target_) {
      found_ = true;
      in_window_ |= in_window;
      relatives_.splice(relatives_.end(), below_[id]);
    }
    relatives_.push_back(relative_of(event, stack));
    last_kept_ = id;
    wanted_ = event.parent_operation_id;
  }

  [[nodiscard]] bool found() const { return found_; }
  [[nodiscard]] bool in_window() const { return in_window_; }
  // The outermost of them that is in the ledger.
  [[nodiscard]] const ledger::Event& top() const { return relatives_.back().event; }
  [[nodiscard]] const std::list<Relative>& all() const { return relatives_; }

 private:
  static Relative relative_of(ledger::Event event, StackIndex stack) {
    const ledger::Detail* detail = std::exchange(event.detail, nullptr);
    return {event, stack, detail != nullptr ? detail->producer_id : 0};
  }

  void keep_if_descendant(const ledger::Event& event, StackIndex stack) {
    auto below = below_.extract(event.operation_id);
    if (event.parent_operation_id < target_) return;
    std::list<Relative>& siblings = below_[event.parent_operation_id];
    if (below) siblings.splice(siblings.end(), below.mapped());
    siblings.push_back(relative_of(event, stack));
  }

  uint64_t target_;
  uint64_t wanted_;
  uint64_t last_kept_ = 0;
  bool found_ = false;
  bool in_window_ = false;
  std::map<uint64_t, std::list<Relative>> below_;  // By the id of a parent that has not come yet.
  std::list<Relative> relatives_;
};

void write_relative(const V3Options& options, Output& out, const ReplayResult& ledger, const Relative& relative,
                    std::string_view relation, uint64_t depth) {
  const ledger::Event& event = relative.event;
  {
    Row row(out, "causal_operation", "operation");
    row.word("relation", relation)
        .number("depth", depth)
        .number("seq", event.seq)
        .number("operation_id", event.operation_id)
        .number("parent_operation_id", event.parent_operation_id)
        .word("layer", name_of(event.layer))
        .word("producer", name_of(event.producer))
        .word("operation", name_of(event.kind))
        .number("producer_id", relative.producer_id)
        .number("allocator_id", event.allocator_id)
        .number("allocation_id", event.allocation_id)
        .number("scope_id", event.scope_id)
        .number("alignment", event.alignment);
    add_outcome(row, event.succeeded);
    row.number("requested_bytes", ledger::is_memory_operation(event.kind) ? requested_bytes(event) : 0)
        .address("address", event.address)
        .address("old_address", event.old_address);
  }
  FrameRows(ledger, relative.stack, options.max_frames)
      .write(out, "causal_operation_frame", "operation_site", "operation_id", event.operation_id);
}

void draw_relative(const V3Options& options, Output& out, const ReplayResult& ledger, const Relative& relative,
                   bool is_target, uint64_t depth) {
  constexpr uint64_t max_indent = 16;
  const ledger::Event& event = relative.event;
  const std::string indent(3 * std::min(depth, max_indent), ' ');
  const std::string call =
      calls_text(call_name(event), 1, ledger::is_memory_operation(event.kind) ? requested_bytes(event) : 0);
  out.print("{}{}{}{}  operation {}\n", depth == 0 ? "" : indent.substr(3), depth == 0 ? "" : "-> ",
            is_target ? out.styled(Style::heading, call) : call, event.succeeded ? "" : " (failed)",
            event.operation_id);
  if (!is_target && depth != 0) return;
  const std::vector<uint64_t> frames = ledger.stacks.frames(relative.stack);
  for (const uint64_t address : std::span(frames).first(std::min<uint64_t>(options.max_frames, frames.size()))) {
    for (uint32_t inlined = 0; inlined < ledger.names.frames(address).size(); ++inlined) {
      const Place place = place_at(ledger, {address, inlined});
      out.line(Style::faint, "{}     at {}  {}", indent, function_cell(place), location_text(place));
    }
  }
}

// Each operation before its children, without recursion.
void write_tree(const V3Options& options, Output& out, const ReplayResult& ledger, const RelativesFinder& relatives,
                uint64_t target) {
  std::map<uint64_t, std::vector<const Relative*>> events;
  std::map<uint64_t, std::set<uint64_t, std::greater<>>> children;
  for (const Relative& relative : relatives.all()) {
    events[relative.event.operation_id].push_back(&relative);
    children[relative.event.parent_operation_id].insert(relative.event.operation_id);
  }
  if (!options.draws_tree) {
    Row row(out, "causal_operation_summary", "causal_operation");
    add_status(row, ledger);
    row.number("query_operation_id", target)
        .number("root_operation_id", relatives.top().operation_id)
        .number("operations", events.size())
        .flag("process_complete", ledger::is_process_complete(ledger.coverage));
    add_digest(row, ledger);
  }
  std::vector<std::pair<uint64_t, uint64_t>> due{{relatives.top().operation_id, 0}};
  while (!due.empty()) {
    const auto [id, depth] = due.back();
    due.pop_back();
    const std::string_view relation = id < target ? "ancestor" : id == target ? "target" : "descendant";
    for (const Relative* relative : events[id]) {
      options.draws_tree ? draw_relative(options, out, ledger, *relative, id == target, depth)
                         : write_relative(options, out, ledger, *relative, relation, depth);
    }
    for (const uint64_t child : children[id]) due.emplace_back(child, depth + 1);
  }
}

}  // namespace

void write_operation(const V3Options& options, uint64_t id, Output& out) {
  Analysis analysis(options.recording);
  RelativesFinder relatives(id);
  const ReplayResult ledger = analysis.replay_command({&relatives});
  if (!relatives.in_window()) {
    throw Error("OperationNotFound",
                fmt::format("there is no operation {} in the {}", id, relatives.found() ? "window" : "ledger"),
                ledger.path);
  }
  analysis.write_gaps(out);
  write_tree(options, out, ledger, relatives, id);
}

}  // namespace tinyprof::analyzer
