#include "analyzer/watch/view.h"

#include <algorithm>

#include "analyzer/watch/view_text.h"

namespace tinyprof::analyzer {

bool WatchView::Subject::is(const Subject& other) const {
  return place && other.place ? ByName::key(*place) == ByName::key(*other.place)
                              : !place && !other.place && pid == other.pid;
}

WatchView::Subject WatchView::Entry::subject() const {
  if (place != nullptr) return {*place, {}};
  return {{}, image != nullptr ? std::optional(image->process().pid) : std::nullopt};
}

std::vector<WatchView::Entry> WatchView::entries() {
  std::vector<Entry> entries;
  LiveFigures of_running;
  if (lists_processes_) {
    for (const FollowedImage& image : recording_.images()) {
      entries.push_back({.image = &image, .figures = total_of(image)});
      if (!image.has_ended() || recording_.has_ended()) of_running += entries.back().figures;
    }
  } else {
    for (const auto& [place, figures] : recording_.sites(path_))
      entries.push_back({.place = place, .figures = figures});
  }
  std::ranges::stable_sort(entries, std::greater<>(), [this](const Entry& entry) {
    const LiveFigures& figures = entry.figures;
    const double first = order_ == WatchOrder::growth  ? figures.growth
                         : order_ == WatchOrder::calls ? figures.calls_per_second
                                                       : 0;
    return std::pair(first, figures.bytes);
  });
  if (lists_processes_) entries.insert(entries.begin(), {.figures = of_running});
  return entries;
}

void WatchView::place_cursor(const std::vector<Entry>& entries) {
  if (follows_subject_ && at_cursor_) {
    const auto found =
        std::ranges::find_if(entries, [&](const Entry& entry) { return entry.subject().is(*at_cursor_); });
    if (found != entries.end()) cursor_ = found - entries.begin();
  }
  const ptrdiff_t moved = static_cast<ptrdiff_t>(cursor_) + std::exchange(pending_move_, 0);
  cursor_ = std::clamp<ptrdiff_t>(moved, 0, std::max<ptrdiff_t>(std::ssize(entries), 1) - 1);
  at_cursor_ = entries.empty() ? std::nullopt : std::optional(entries[cursor_].subject());
  first_shown_ = std::clamp(std::min(first_shown_, excess(entries.size(), page_)), excess(cursor_ + 1, page_), cursor_);
}

std::string WatchView::title(size_t count) const {
  if (lists_processes_) return "process";
  return fmt::format("{} ({})", path_.empty() ? "site" : "caller", format_count(count));
}

std::vector<ScreenLine> WatchView::draw(ScreenSize size) {
  using Look = ScreenLine::Look;
  const bool lists_callers = !lists_processes_ && !path_.empty();
  const std::vector<Entry> rows = entries();
  std::vector<ScreenLine> lines = summary_lines(recording_, size.columns);
  if (lists_callers) lines.push_back({path_text(path_, size.columns), Look::bold});
  // The heading, a row and the keys come first.
  lines.resize(std::min(lines.size(), excess(size.lines, 3)));
  const FigureColumns columns(size.columns, order_);
  lines.push_back({columns.heading() + title(rows.size()), Look::bold});

  page_ = std::max<size_t>(1, excess(size.lines, lines.size() + 1));
  place_cursor(rows);
  for (size_t index = first_shown_; index < std::min(rows.size(), first_shown_ + page_); ++index) {
    const auto& [place, image, figures] = rows[index];
    const std::string name = place != nullptr   ? place_text(*place, columns.room())
                             : image != nullptr ? process_text(*image, columns.room())
                                                : "all processes";
    lines.push_back({columns.cells(figures) + name, index == cursor_ ? Look::reverse : Look::plain});
  }
  if (rows.empty())
    lines.push_back(
        {lists_callers ? "  It has no caller with live blocks or recent calls" : "  Nothing is live", Look::faint});
  lines.resize(excess(size.lines, 1));
  lines.push_back({keys_text(lists_processes_, lists_callers, size.columns), Look::faint});
  return lines;
}

void WatchView::press(Key key) {
  const auto move = [this](ptrdiff_t rows) {
    pending_move_ += rows;
    follows_subject_ = true;
  };
  const auto sort = [this](WatchOrder order) {
    order_ = order;
    cursor_ = 0;
    follows_subject_ = false;
  };
  switch (key) {
    case Key::up: return move(-1);
    case Key::down: return move(1);
    case Key::page_up: return move(-static_cast<ptrdiff_t>(page_));
    case Key::page_down: return move(static_cast<ptrdiff_t>(page_));
    case Key::enter: return open();
    case Key::back: return go_back();
    case Key::by_live: return sort(WatchOrder::live);
    case Key::by_growth: return sort(WatchOrder::growth);
    case Key::by_calls: return sort(WatchOrder::calls);
    case Key::restart_growth: return recording_.restart_growth();
    case Key::processes:
      lists_processes_ = !lists_processes_;
      cursor_ = 0;
      at_cursor_ = Subject{{}, recording_.chosen_pid()};
      follows_subject_ = lists_processes_;
      return;
    case Key::other:
    case Key::quit: return;
  }
}

void WatchView::open() {
  if (!at_cursor_) return;
  if (at_cursor_->place) {
    path_.push_back(*at_cursor_->place);
  } else {
    recording_.choose(at_cursor_->pid);
    lists_processes_ = false;
    path_.clear();
  }
  cursor_ = 0;
  follows_subject_ = false;
}

void WatchView::go_back() {
  if (lists_processes_) return press(Key::processes);
  if (path_.empty()) return;
  at_cursor_ = Subject{std::move(path_.back()), {}};
  follows_subject_ = true;
  path_.pop_back();
}

}  // namespace tinyprof::analyzer
