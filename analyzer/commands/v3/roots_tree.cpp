// `roots --format tree`.

#include <algorithm>
#include <map>

#include "analyzer/attribution/place.h"
#include "analyzer/commands/v3/commands.h"
#include "analyzer/commands/v3/fields.h"
#include "analyzer/costs/accumulator.h"
#include "analyzer/costs/sampling.h"
#include "analyzer/roots/causal_shapes.h"
#include "analyzer/roots/root_counter.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

// One line of the program.
struct ProgramLine {
  Place place;
  std::map<std::string_view, CausalShape> shapes;  // By the root's call.
  RootCounters counters;                           // Its high water is the sum of its stacks'.
  Wide weight = 0;
  StackIndex heaviest_stack = 0;
  uint64_t heaviest_weight = 0;
};

uint64_t weight_of(const CausalShape& shape) { return std::max(shape.root.bytes, shape.page_bytes); }

// A call's only child follows it on its line. Several children stand one below the other.
void draw_calls(std::string& text, const CausalCall& call) {
  text += calls_text(call.call, call.count, call.bytes);
  const size_t column = text.size() - (text.rfind('\n') + 1);
  std::vector<const CausalCall*> children;
  children.reserve(call.children.size());
  for (const CausalCall& child : call.children) children.push_back(&child);
  std::ranges::stable_sort(children, std::greater<>(), &CausalCall::bytes);
  for (const CausalCall* child : children) {
    if (child != children.front()) text.append("\n").append(column, ' ');
    draw_calls(text += " -> ", *child);
  }
}

class RootsTree {
 public:
  RootsTree(const RootsOptions& options, Output& out)
      : options_(options),
        out_(out),
        analysis_(options.recording),
        causal_(selects_all() ? CausalShapes::Roots::all : CausalShapes::Roots::allocations),
        ledger_(analysis_.replay_command({&causal_, &counter_, &profiler_})),
        profile_(profiler_.take()),
        finder_(ledger_, profile_, options.wrappers) {}

  void write() {
    analysis_.require_heap();
    require_every_block(ledger_, "roots");
    const std::vector<ProgramLine> lines = ranked_lines();
    analysis_.write_caveats(out_);
    if (const Window& window = analysis_.window(); !window.whole()) {
      out_.print("Only the calls in the window: {}\n", window.describe());
    }
    if (options_.detail == RootsDetail::summary) return write_totals(lines);
    out_.line(Style::heading, "What each line asked for -> what that cost");
    const size_t shown = std::min<uint64_t>(options_.max_rows, lines.size());
    for (const ProgramLine& line : std::span(lines).first(shown)) write_line(line);
    if (lines.empty()) out_.write("No call was recorded.\n");
    if (shown == lines.size()) return;
    out_.line(Style::faint, "and {}; --top N shows them", count_of(lines.size() - shown, "more line"));
  }

 private:
  [[nodiscard]] bool selects_all() const { return options_.selection == Selection::all; }

  std::vector<ProgramLine> ranked_lines() {
    std::map<std::tuple<std::string, std::string, uint32_t>, ProgramLine> by_place;
    absl::flat_hash_map<StackIndex, ProgramLine*> by_stack;
    for (const auto& [key, shape] : causal_.shapes()) {
      Place place = place_at(ledger_, finder_.site(key.first));
      ProgramLine& line = *(by_stack[key.first] = &by_place[{place.function, place.file, place.line}]);
      line.place = std::move(place);
      line.shapes[key.second].merge(*shape);
      line.weight += weight_of(*shape);
      if (weight_of(*shape) < line.heaviest_weight) continue;
      line.heaviest_weight = weight_of(*shape);
      line.heaviest_stack = key.first;
    }
    if (!selects_all()) counter_.keep_allocations();
    for (const RootCounter::Group& group : counter_.groups()) {
      const auto line = by_stack.find(group.stack);
      if (line == by_stack.end()) continue;
      line->second->counters.merge(group.counters);
      line->second->counters.lifetime.bytes.peak += group.counters.lifetime.bytes.peak;
    }
    std::vector<ProgramLine> lines;
    lines.reserve(by_place.size());
    for (auto& [place, line] : by_place) {
      if (options_.sort) line.weight = line.counters.value(*options_.sort);
      lines.push_back(std::move(line));
    }
    std::ranges::stable_sort(lines, std::greater<>(), &ProgramLine::weight);
    return lines;
  }

  void write_totals(const std::vector<ProgramLine>& lines) {
    std::map<std::string_view, CausalShape> totals;
    for (const ProgramLine& line : lines) {
      for (const auto& [call, shape] : line.shapes) totals[call].merge(shape);
    }
    out_.line(Style::heading, "What the program asked for -> what that cost");
    write_shapes(totals);
  }

  void write_line(const ProgramLine& line) {
    const std::string location = location_text(line.place);
    out_.print("{}{}{}\n", out_.styled(Style::heading, function_cell(line.place)), location.empty() ? "" : "  ",
               location);
    FramePosition position = finder_.site(line.heaviest_stack);
    for (uint64_t frame = 1; frame < options_.max_frames && (position = finder_.caller(position)); ++frame) {
      const Place caller = place_at(ledger_, position);
      out_.line(Style::faint, "  <- {}  {}", function_cell(caller), location_text(caller));
    }
    write_shapes(line.shapes);
  }

  void write_shapes(const std::map<std::string_view, CausalShape>& shapes) {
    std::vector<const CausalShape*> order;
    order.reserve(shapes.size());
    for (const auto& [call, shape] : shapes) order.push_back(&shape);
    std::ranges::stable_sort(order, std::greater<>(), [](const CausalShape* shape) { return weight_of(*shape); });
    for (const CausalShape* shape : order) {
      std::string text = "    ";
      draw_calls(text, shape->root);
      out_.print("{}\n", text);
    }
  }

  const RootsOptions& options_;
  Output& out_;
  Analysis analysis_;
  CausalShapes causal_;
  RootCounter counter_;
  CostAccumulator profiler_;
  ReplayResult ledger_;
  Profile profile_;
  SiteFinder finder_;
};

}  // namespace

void draw_roots(const RootsOptions& options, Output& out) { RootsTree(options, out).write(); }

}  // namespace tinyprof::analyzer
