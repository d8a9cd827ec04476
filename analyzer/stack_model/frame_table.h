// Numbers the frames of any number of ledgers by their names, and tells what kind of code each is.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/attribution/place.h"

namespace tinyprof::analyzer {

enum class Language : uint8_t { native, python, generated };
constexpr auto names_of(Language) { return name_list("native", "python", "generated"); }

class FrameTable {
 public:
  // These two stand for what a Pruning leaves out.
  static constexpr uint32_t smaller_frames = 0;
  static constexpr uint32_t smaller_sites = 1;

  struct Code {
    Language language = Language::native;
    bool is_library = false;  // It is not the program's own, so it is a site only where no other frame is.
  };

  FrameTable();

  uint32_t number_of(const ReplayResult& ledger, SiteFinder& finder, FramePosition position);
  uint32_t number_of(const Place& place) { return add(place, {}); }

  [[nodiscard]] const Place& place(uint32_t frame) const { return places_[frame]; }
  [[nodiscard]] Code code(uint32_t frame) const { return code_[frame]; }

 private:
  uint32_t add(const Place& place, Code code);

  Places places_;
  std::vector<Code> code_;  // As it was first seen.
};

}  // namespace tinyprof::analyzer
