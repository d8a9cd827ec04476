#include "analyzer/stack_model/frame_table.h"

#include "shared/ledger/model/python_frames.h"

namespace tinyprof::analyzer {

FrameTable::FrameTable() {
  for (const char* name : {"(smaller frames)", "(smaller sites)"}) {
    Place place;
    place.function = name;
    number_of(place);
  }
}

uint32_t FrameTable::number_of(const ReplayResult& ledger, SiteFinder& finder, FramePosition position) {
  const Place place = place_at(ledger, position);
  if (!position) return number_of(place);
  Code code{.is_library = finder.role(position) != Role::program};
  if (ledger::python_addresses.contains(position.address)) {
    code.language = Language::python;
  } else if (ledger.process && finder.is_managed(position.address)) {
    code.language = Language::generated;
  }
  return add(place, code);
}

uint32_t FrameTable::add(const Place& place, Code code) {
  const uint32_t frame = places_.number_of(place);
  if (frame == code_.size()) code_.push_back(code);
  return frame;
}

}  // namespace tinyprof::analyzer
