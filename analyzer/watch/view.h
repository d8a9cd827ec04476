// The screens of `watch`: the sites, a site's callers and the processes, and the keys that move among them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analyzer/watch/live_recording.h"
#include "analyzer/watch/screen.h"

namespace tinyprof::analyzer {

class WatchView {
 public:
  WatchView(LiveRecording& recording, WatchOrder order) : recording_(recording), order_(order) {}

  std::vector<ScreenLine> draw(ScreenSize size);
  // It acts on what was drawn last.
  void press(Key key);

 private:
  // What a row stands for. The row of all processes has neither.
  struct Subject {
    std::optional<Place> place;
    std::optional<int32_t> pid;
    [[nodiscard]] bool is(const Subject& other) const;
  };
  struct Entry {
    const Place* place = nullptr;
    const FollowedImage* image = nullptr;
    LiveFigures figures;
    [[nodiscard]] Subject subject() const;
  };

  std::vector<Entry> entries();
  void place_cursor(const std::vector<Entry>& entries);
  [[nodiscard]] std::string title(size_t count) const;
  void open();
  void go_back();

  LiveRecording& recording_;
  WatchOrder order_;
  bool lists_processes_ = false;
  std::vector<Place> path_;  // The site whose callers are listed, and those callers that were opened.
  // Once it has been moved, the cursor stays with its subject as the order changes.
  size_t cursor_ = 0;
  std::optional<Subject> at_cursor_;
  bool follows_subject_ = false;
  ptrdiff_t pending_move_ = 0;
  size_t first_shown_ = 0;
  size_t page_ = 1;
};

}  // namespace tinyprof::analyzer
