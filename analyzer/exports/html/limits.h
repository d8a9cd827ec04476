// How a page's 10 MB are shared out, and what keeps it quick. See docs/page.md.
#pragma once

#include <cstddef>

namespace tinyprof::analyzer::html {

inline constexpr size_t views_bytes = 7'600'000;
inline constexpr size_t whole_view_bytes = views_bytes / 5 * 2;  // Of those, and whatever the images leave.
inline constexpr size_t symbols_bytes = 1'200'000;
inline constexpr size_t processes_bytes = 400'000;
inline constexpr size_t sources_bytes = 500'000;

// A selection goes over every node and cohort of its view a few times.
inline constexpr size_t max_nodes = 700'000;
inline constexpr size_t max_cohorts = 400'000;

inline constexpr size_t max_image_views = 128;
inline constexpr size_t max_marks = 500;

}  // namespace tinyprof::analyzer::html
