// The lines and cells of `watch`, for a screen of a given width. All are safe for a terminal.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyzer/watch/live_recording.h"
#include "analyzer/watch/screen.h"

namespace tinyprof::analyzer {

// Who is shown, the heap and RSS, and what the figures lack.
std::vector<ScreenLine> summary_lines(LiveRecording& recording, size_t width);

// As many columns as leave room for a name. The one that the rows are sorted by always stays.
class FigureColumns {
 public:
  FigureColumns(size_t width, WatchOrder order);

  [[nodiscard]] std::string heading() const;
  [[nodiscard]] std::string cells(const LiveFigures& figures) const;
  [[nodiscard]] size_t room() const { return room_; }  // For the name.

 private:
  WatchOrder order_;
  std::vector<size_t> shown_;
  size_t room_;
};

std::string place_text(const Place& place, size_t width);
std::string path_text(std::span<const Place> path, size_t width);
std::string process_text(const FollowedImage& image, size_t width);
std::string keys_text(bool lists_processes, bool lists_callers, size_t width);

}  // namespace tinyprof::analyzer
