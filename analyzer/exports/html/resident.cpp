#include "analyzer/exports/html/resident.h"

#include <fmt/core.h>

#include "analyzer/render/cells.h"
#include "analyzer/resident/explanation.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer::html {
namespace {

constexpr size_t max_causes = 8;
constexpr size_t max_cause_bytes = 200;

std::string resident_remark(const Breakdown& breakdown, const At& at) {
  std::string remark = fmt::format("Taken {}: {}.", when_text(breakdown.snapshot), nearness_text(breakdown, at));
  if (const auto reason = main_reason(breakdown)) remark += fmt::format(" The program's {}.", *reason);
  if (breakdown.estimated) remark += " The division of the heap is an estimate.";
  for (const std::string& gap : breakdown.missing) remark += fmt::format(" Missing: {}.", terminal_safe(gap));
  return remark;
}

}  // namespace

std::vector<At> resident_moments() { return {At::peak(), At::exit()}; }

std::vector<ResidentView> resident_views(const ResidentTracker& tracker, const ReplayResult& ledger,
                                         SiteFinder& finder) {
  const std::vector<At> moments = resident_moments();
  std::vector<ResidentView> views;
  for (size_t moment = 0; moment < moments.size(); ++moment) {
    const std::optional<Breakdown> breakdown = tracker.breakdown(moment);
    if (!breakdown) continue;
    const char* last = breakdown->snapshot.is_end() ? "At the end" : "At the last snapshot";
    ResidentView& view = views.emplace_back(ResidentView{
        moment == 0 ? "At the peak" : last, resident_remark(*breakdown, moments[moment]), breakdown->rss, {}});
    for (const PartInfo& each : all_parts) {
      const Share& share = (*breakdown)[each.part];
      if (share.bytes == 0) continue;
      ResidentView::Part& part =
          view.parts.emplace_back(ResidentView::Part{std::string(each.label), static_cast<int64_t>(share.bytes), {}});
      for (const Cause& cause : causes_of(share, ledger, finder, max_causes).largest) {
        const std::string name =
            fmt::format("{}{}  {}", each.part == Part::heap_free ? "pinned by " : "", cause.what(), cause.where());
        part.causes.push_back({clipped(name, max_cause_bytes), cause.bytes});
      }
    }
  }
  return views;
}

}  // namespace tinyprof::analyzer::html
