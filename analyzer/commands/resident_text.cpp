// The `resident` report as a person reads it.
#include <fmt/format.h>

#include <algorithm>

#include "analyzer/commands/resident_report.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/table.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

using Column = Table::Column;

constexpr size_t cause_width = 44;

// Empty if there is none, or if the report can predict its effect.
std::string_view purge_call_of(Allocator allocator) {
  switch (allocator) {
    case Allocator::jemalloc: return "mallctl(\"arena.4096.purge\")";
    case Allocator::tcmalloc: return "MallocExtension::ReleaseFreeMemory()";
    case Allocator::mimalloc: return "mi_collect(true)";
    default: return {};
  }
}

class ResidentText {
 public:
  ResidentText(const ResidentReport& report, Output& out) : report_(report), breakdown_(report.breakdown), out_(out) {}

  void write() {
    report_.analysis.write_caveats(out_);
    for (const std::string& gap : breakdown_.missing) out_.line(Style::warning, "{}", "missing: " + terminal_safe(gap));
    title();
    parts();
    heaps();
    arenas();
    untouched();
    remarks();
    next();
  }

 private:
  // Small shares are listed only when --top asks for more.
  [[nodiscard]] bool notable(uint64_t bytes, uint64_t one_part_in) const {
    return bytes != 0 && (report_.options.max_causes > 3 || bytes >= breakdown_.rss / one_part_in);
  }

  void title() {
    const std::string heading = fmt::format("RSS {} {}", format_bytes(breakdown_.rss), when_text(breakdown_.snapshot));
    out_.print("{}: {}\n", out_.styled(Style::heading, heading), nearness_text(breakdown_, report_.options.at));
    if (const auto reason = main_reason(breakdown_)) out_.print("The program's {}.\n", *reason);
  }

  void causes(const Share& share, std::string_view prefix = {}) {
    StyledTable table({{Column::right, 21, 0}, {Column::left, cause_width}, {Column::left}});
    for (const Cause& cause : report_.causes(share).largest) {
      if (!notable(cause.bytes, 200)) break;
      table.add({format_bytes(cause.bytes),
                 std::string(prefix) + clipped_name(cause.what(), cause_width - prefix.size()), cause.where()});
    }
    table.write(out_);
  }

  void parts() {
    auto parts = all_parts;
    std::ranges::stable_sort(parts, std::greater<>(),
                             [&](const PartInfo& each) { return breakdown_[each.part].bytes; });
    for (const PartInfo& each : parts) {
      const Share& share = breakdown_[each.part];
      if (share.bytes == 0 && each.part != Part::unexplained) continue;
      out_.print("{:>11} {:>3.0f}%  {}{}\n", format_bytes(share.bytes), percent_of(share.bytes, breakdown_.rss),
                 out_.styled(Style::heading, each.label), part_detail(breakdown_, each.part));
      if (each.part == Part::profiler || !notable(share.bytes, each.part == Part::heap_overhead ? 10 : 50)) continue;
      causes(share, each.part == Part::heap_free ? "pinned by " : "");
    }
  }

  void heaps() {
    const std::vector<AllocatorHeap>& heaps = breakdown_.heaps;
    if (heaps.size() < 2 || !notable(heaps[1].total(), 50)) return;
    StyledTable table({{Column::left, 20, 0}, {Column::right, 10, 1}, {Column::right, 10, 1}, {Column::right, 11, 1}});
    table.add({fmt::format("{} heaps", heaps.size()), "live", "rounding", "free"}, Style::heading);
    for (const AllocatorHeap& heap : heaps) {
      table.add({fmt::format("  {}", name_of(heap.allocator)), format_bytes(heap.live),
                 heap.allocator == Allocator::other ? "unknown" : format_bytes(heap.overhead),
                 format_bytes(heap.free.total())});
    }
    table.write(out_);
  }

  void arenas() {
    const std::vector<Arena>& arenas = breakdown_.arenas;
    const auto glibc = std::ranges::find(breakdown_.heaps, Allocator::glibc, &AllocatorHeap::allocator);
    if (arenas.size() < 2 || glibc == breakdown_.heaps.end()) return;
    if (!is_mostly_glibcs(breakdown_) && !notable(glibc->total(), 50)) return;
    StyledTable table({{Column::left, 20, 0},
                       {Column::right, 10, 1},
                       {Column::right, 10, 1},
                       {Column::right, 11, 1},
                       {Column::right, 10, 1}});
    table.add({fmt::format("{} glibc arenas", arenas.size()), "live", "pinned", "returnable", "retained"},
              Style::heading);
    const auto line = [&](const std::string& name, const Arena& arena) {
      table.add({"  " + name, format_bytes(arena.live), format_bytes(arena.free.pinned),
                 format_bytes(arena.free.returnable), format_bytes(arena.free.retained)});
    };
    const size_t listed = arenas.size() - 1 <= report_.options.max_causes ? arenas.size() : report_.options.max_causes;
    for (const Arena& arena : std::span(arenas).first(listed)) {
      line(arena.address == 0 ? "main" : fmt::format("{:#x}", arena.address), arena);
    }

    Arena rest;
    for (const Arena& arena : std::span(arenas).subspan(listed)) {
      rest.live += arena.live;
      rest.free += arena.free;
    }
    if (listed < arenas.size()) line(fmt::format("{} more", arenas.size() - listed), rest);
    table.write(out_);
  }

  void untouched() {
    const auto list = [&](const Share& share, std::string_view what) {
      if (!notable(share.bytes, 50)) return;
      out_.print("{} {} of {}\n", out_.styled(Style::heading, "Untouched, so not in RSS:"), format_bytes(share.bytes),
                 what);
      causes(share);
    };
    list(breakdown_.untouched_heap, "the live heap");
    list(breakdown_.untouched_mappings, "the program's own mappings");
  }

  void remarks() {
    const auto remark = [&](uint64_t bytes, std::string_view text) {
      if (notable(bytes, 50)) out_.line(Style::faint, "Note: {} {}", format_bytes(bytes), text);
    };
    remark(breakdown_.snapshot.sample.swap, "more is swapped out, and counts as untouched");
    if (const auto& sharing = breakdown_.sharing) {
      remark(sharing->shared_anonymous, "of RSS is anonymous memory that another process shares, as after a fork");
      remark(sharing->lazy_free, "of RSS was given up with MADV_FREE; the kernel takes it when memory is short");
      remark(sharing->huge, "of RSS is in huge pages, where one touched byte makes 2 MiB resident");
    }
    for (const AllocatorHeap& heap : breakdown_.heaps) {
      if (notable(heap.free.returnable, 10))
        remark(heap.free.returnable, "would go back to the kernel with malloc_trim(0)");
      const std::string_view purge = purge_call_of(heap.allocator);
      if (purge.empty() || !notable(heap.free.retained, 10)) continue;
      remark(heap.free.retained, fmt::format("is {}'s tables and whole free pages, some of which {} may give back",
                                             name_of(heap.allocator), purge));
    }
  }

  void next() {
    const Analysis& analysis = report_.analysis;
    if (!analysis.can_replay_again()) return;
    const bool one_of_many = !report_.options.recording.pid && analysis.images().size() > 1;
    const int32_t pid = report_.ledger.pid();
    if (one_of_many) {
      out_.line(Style::faint, "Note: this is pid {}, the largest of {} process images; --pid picks another", pid,
                format_count(analysis.images().size()));
    }
    // `top` has only the blocks and mappings that were made in the window, and those may be none.
    if (!breakdown_.heap_known || !analysis.window().whole()) return;
    const auto [blocks, mappings] = breakdown_.resident_by_stack();
    uint64_t resident = 0;
    for (const auto* charges : {&blocks, &mappings}) {
      for (const Charge& charge : *charges) resident += charge.value;
    }
    const uint64_t pinned = breakdown_.free.value_or(FreeHeap{}).pinned;
    // Where the ledger explains only a small part of RSS, a ranking would point the wrong way.
    if (std::max(resident, pinned) <= breakdown_.program_rss() / 10) return;
    out_.print("Next: {}{} --at {} --depth 4\n",
               report_.options.next.top(pinned >= resident / 2 ? Cost::pinned : Cost::resident),
               one_of_many ? fmt::format(" --pid {}", pid) : "", at_argument(breakdown_.snapshot));
  }

  const ResidentReport& report_;
  const Breakdown& breakdown_;
  Output& out_;
};

}  // namespace

void write_resident_text(const ResidentReport& report, Output& out) { ResidentText(report, out).write(); }

}  // namespace tinyprof::analyzer
