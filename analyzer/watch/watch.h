// `watch`: a terminal view of a recording that is being written. See docs/timeline.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "shared/attribution/wrappers.h"
#include "shared/base/clock.h"
#include "shared/freestanding/enum_names.h"

namespace tinyprof::analyzer {

enum class WatchOrder : uint8_t { live, growth, calls };
constexpr auto names_of(WatchOrder) { return name_list("live", "growth", "calls"); }

struct WatchOptions {
  std::filesystem::path path;
  std::optional<int32_t> pid;
  Wrappers wrappers;
  WatchOrder order = WatchOrder::live;
  Duration interval = std::chrono::seconds(1);
};

// Returns when the user quits. Throws Error, with the terminal as it was.
void watch(const WatchOptions& options);

}  // namespace tinyprof::analyzer
