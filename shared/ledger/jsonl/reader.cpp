#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "shared/base/error.h"
#include "shared/ledger/jsonl/jsonl.h"
#include "shared/ledger/jsonl/lines.h"
#include "shared/ledger/jsonl/parser.h"

namespace tinyprof::ledger::jsonl {
namespace {

constexpr size_t batch_events = 256;
constexpr size_t batch_bytes = size_t{1} << 20;

// Gives each list of addresses its path in one tree.
class TreeBuilder {
 public:
  void place(Stack& stack, std::span<const uint64_t> addresses) {
    stack.site_repeated = addresses.size() > 1 && addresses[0] == addresses[1];
    if (stack.site_repeated) addresses = addresses.subspan(1);
    // The outer frames are mostly those of the stack before, and need no lookup.
    size_t shared = 0;
    while (shared < std::min(path_.size(), addresses.size()) &&
           tree_[path_[shared]].address == addresses[addresses.size() - 1 - shared]) {
      ++shared;
    }
    path_.resize(shared);
    for (auto address = addresses.rbegin() + std::ssize(path_); address != addresses.rend(); ++address) {
      path_.push_back(callee(path_.empty() ? 0 : path_.back(), *address));
    }
    stack.leaf = path_.back();
  }

  [[nodiscard]] const FrameTree& tree() const { return tree_; }
  FrameTree take_tree() { return std::move(tree_); }

 private:
  // Most nodes come right after their callers, and so need no entry in the map.
  uint32_t callee(uint32_t caller, uint64_t address) {
    const uint32_t next = caller + 1;
    if (next == tree_.size()) tree_.push_back({address, caller});
    if (tree_[next].caller == caller && tree_[next].address == address) return next;
    const auto [entry, added] = nodes_.try_emplace({address, caller}, tree_.size());
    if (added) tree_.push_back({address, caller});
    return entry->second;
  }

  FrameTree tree_{FrameNode{}};
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> nodes_;
  std::vector<uint32_t> path_;  // Of the last stack, outermost first.
};

class JsonlReader final : public Reader {
 public:
  explicit JsonlReader(std::unique_ptr<Input> input) : input_(std::move(input)), lines_(*input_) {}

  bool read(Sink& sink) override {
    while (Line* line = next_line(sink)) {
      if (line->type == Line::Type::event) {
        add_event(*line);
        if (events_.size() == batch_events || bytes_ >= batch_bytes) pass_events(sink);
        continue;
      }
      pass_events(sink);
      if (line->type == Line::Type::executable) sink.executable(line->sha256);
      if (line->type == Line::Type::coverage) sink.coverage(line->coverage);
      if (line->type == Line::Type::stack) {
        frames_.place(line->stack, line->call_addresses);
        sink.stack(line->stack, frames_.tree());
      }
    }
    pass_events(sink);
    return !lines_.cut_short() && !input_->cut_short();
  }

  [[nodiscard]] std::string place() const override { return place_of(lines_.number()); }

  [[nodiscard]] std::string place(const Event& event) const override {
    const bool in_batch =
        !std::less<>()(&event, events_.data()) && std::less<>()(&event, events_.data() + events_.size());
    return in_batch ? place_of(line_numbers_[&event - events_.data()]) : place();
  }

  FrameTree take_tree() override { return frames_.take_tree(); }
  [[nodiscard]] double progress() const override { return input_->progress(); }

 private:
  Line* next_line(Sink& sink) {
    try {
      const std::string_view text = lines_.next();
      bytes_ += text.size();
      return text.empty() ? nullptr : &parser_.parse(text);
    } catch (const Error& error) {
      pass_events(sink);  // One of them may hold an earlier fault.
      throw error.at_unless_placed(place());
    }
  }

  void add_event(Line& line) {
    events_.push_back(line.event);
    line_numbers_.push_back(lines_.number());
    if (line.event.detail != nullptr) events_.back().detail = &details_.emplace_back(std::move(line.detail));
  }

  void pass_events(Sink& sink) {
    if (events_.empty()) return;
    sink.events(events_);
    events_.clear();
    line_numbers_.clear();
    details_.clear();
    bytes_ = 0;
  }

  [[nodiscard]] std::string place_of(uint64_t line) const { return fmt::format("{}:{}", input_->name(), line); }

  std::unique_ptr<Input> input_;
  Lines lines_;
  Parser parser_;
  TreeBuilder frames_;
  std::vector<Event> events_;
  std::vector<uint64_t> line_numbers_;
  std::deque<Detail> details_;
  size_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Reader> make_reader(std::unique_ptr<Input> input) {
  return std::make_unique<JsonlReader>(std::move(input));
}

}  // namespace tinyprof::ledger::jsonl
