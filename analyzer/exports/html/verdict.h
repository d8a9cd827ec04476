// What the top of the page says: how the run ended, and what its figures miss.
#pragma once

#include "analyzer/exports/html/page.h"
#include "analyzer/figures/recording_sum.h"

namespace tinyprof::analyzer::html {

// Adds to what the page says already. Each line starts with `side`, such as "Before: ".
void add_verdict(const RecordingSum& sum, const std::string& side, PageData& page);

}  // namespace tinyprof::analyzer::html
