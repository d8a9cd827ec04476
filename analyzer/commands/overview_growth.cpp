#include "analyzer/commands/overview_growth.h"

#include <algorithm>

#include "analyzer/costs/steady_growth.h"
#include "analyzer/render/cells.h"

namespace tinyprof::analyzer {

Consumer* OverviewGrowth::counter_for(const RecordedImage& image, const Window& window) {
  const Receipt::Process& process = image.process;
  if (process.ended != ledger::EndKind::none && excess(process.end_ns, process.start_ns) < least_judged_ns)
    return nullptr;
  return &counter_.emplace(window);
}

void OverviewGrowth::add(const ImageProfile& image, SiteFinder& finder) {
  if (!counter_) return;
  if (const auto history = counter_->take()) histories_.add(image.ledger, image.profile, finder, *history);
  counter_.reset();
}

void OverviewGrowth::finish(uint64_t peak_bytes) {
  constexpr uint64_t always_notable = 1 << 20;
  sites_ = histories_.steady();
  std::erase_if(sites_,
                [&](const SiteHistory& site) { return site.grown_bytes < std::min(always_notable, peak_bytes / 100); });
}

std::string OverviewGrowth::text() const {
  const SiteHistory& first = sites_.front();
  return fmt::format("{}, steadily, in {}{}", rate_text(first.bytes_per_second), site_text(first.place),
                     sites_.size() == 1 ? "" : " and " + count_of(sites_.size() - 1, "more site"));
}

void OverviewGrowth::write_jsonl(Output& out) const {
  constexpr size_t max_rows = 3;
  for (const SiteHistory& site : std::span(sites_).first(std::min(max_rows, sites_.size()))) {
    Row row(out, "overview_growth");
    site.add_fields(row);
  }
}

}  // namespace tinyprof::analyzer
