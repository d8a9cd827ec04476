#include "analyzer/render/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "shared/base/clock.h"

namespace tinyprof::analyzer {

constexpr uint64_t silence_ns = 1'000'000'000;
constexpr uint64_t interval_ns = 100'000'000;

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) == 1), next_ns_(monotonic_ns() + silence_ns) {}

void Progress::update(double share) {
  if (!on_terminal_ || monotonic_ns() < next_ns_) return;
  next_ns_ = monotonic_ns() + interval_ns;
  shown_ = true;
  fmt::print(stderr, "\rtinyprof-analyze: reading{}\x1b[K", share > 0 ? fmt::format(", {:.0f}%", share * 100) : "");
}

void Progress::clear() {
  if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace tinyprof::analyzer
