#include "analyzer/costs/histograms.h"

#include <bit>
#include <cmath>

#include "analyzer/costs/cost.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/rows.h"
#include "analyzer/render/table.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

using Axis = Histograms::Axis;

constexpr uint64_t smallest_size_bin = 16;
constexpr uint64_t shortest_time_bin = 10'000'000;  // Events are given their times in batches.
constexpr uint64_t shortest_event_bin = 10;

uint64_t size_bin(uint64_t len) {
  return len > UINT64_MAX / 2 ? UINT64_MAX : std::bit_ceil(std::max(len, smallest_size_bin));
}

uint64_t decade_bin(uint64_t value, uint64_t bin) {
  while (bin < value) bin = bin > UINT64_MAX / 10 ? UINT64_MAX : bin * 10;
  return bin;
}

std::string bin_label(Axis axis, uint64_t highest) {
  if (axis == Axis::temporary) return "temporary";
  if (axis == Axis::never_freed) return "never freed";
  if (axis == Axis::events) return "up to " + count_of(highest, "event");
  return "up to " + (axis == Axis::size ? format_bytes(highest) : format_duration(highest));
}

void write_bin_row(Output& out, Axis axis, uint64_t highest, const Histograms::Bin& bin) {
  Row row(out, axis == Axis::size ? "size_bin" : "lifetime_bin");
  if (axis == Axis::size) {
    row.number("max_bytes", highest);
  } else {
    row.word("end", axis == Axis::temporary ? "temporary" : axis == Axis::never_freed ? "never_freed" : "freed");
  }
  if (axis == Axis::nanoseconds) row.number("max_ns", highest);
  if (axis == Axis::events) row.number("max_events", highest);
  row.number("blocks", bin.blocks).number("bytes", bin.bytes);
}

void draw_histogram(Output& out, const Histograms& histograms, bool sizes) {
  constexpr double bar_width = 30;
  const auto is_shown = [&](const auto& entry) { return (entry.first.first == Axis::size) == sizes; };
  uint64_t all = 0;
  for (const auto& entry : histograms.bins) all += is_shown(entry) ? entry.second.blocks : 0;
  if (all == 0) return;
  StyledTable table("<>>><");
  table.add({"", "bytes", "blocks"}, Style::faint);
  for (const auto& entry : histograms.bins) {
    if (!is_shown(entry)) continue;
    const auto& [key, bin] = entry;
    table.add({bin_label(key.first, key.second), format_bytes(bin.bytes), format_count(bin.blocks),
               share_cell(bin.blocks, all),
               std::string(std::lround(bar_width * static_cast<double>(bin.blocks) / static_cast<double>(all)), '#')});
  }
  out.print("\n{}\n", out.styled(Style::heading, sizes ? "Sizes" : "Lifetimes"));
  table.write(out);
}

}  // namespace

void Histograms::write(Output& out) const {
  if (!out.is_text()) {
    for (const auto& [key, bin] : bins) write_bin_row(out, key.first, key.second, bin);
    return;
  }
  draw_histogram(out, *this, true);
  draw_histogram(out, *this, false);
}

void HistogramCounter::count(uint64_t key, StackIndex stack, uint64_t len, Axis axis, uint64_t highest) {
  bins_[{uint64_t{stack} << 8 | static_cast<uint8_t>(axis), highest}] +=
      ledger::weigh(key, len, ledger_->sample_bytes());
}

void HistogramCounter::heap_changed(const BlockChange& change) {
  const bool timed = ledger_->process.has_value();
  const uint64_t now = timed ? change.event.time_ns : change.event.seq;
  if (const Birth* birth = change.before != nullptr ? births_.find(change.old_key) : nullptr) {
    if (change.temporary && ledger_->sample_bytes() == 0) {
      count(change.old_key, birth->stack, birth->len, Axis::temporary);
    } else {
      count(change.old_key, birth->stack, birth->len, timed ? Axis::nanoseconds : Axis::events,
            decade_bin(now - std::min(now, birth->moment), timed ? shortest_time_bin : shortest_event_bin));
    }
    births_.erase(change.old_key);
  }
  const Block* block = change.after;
  if (block == nullptr || !block->in_window || (block->len == 0 && change.before != nullptr)) return;
  if (change.key == 0 && ledger_->sample_bytes() != 0) return;
  count(change.key, block->stack, block->len, Axis::size, size_bin(block->len));
  if (change.key != 0) births_.insert(change.key, {now, block->len, block->stack});
}

void HistogramCounter::end(const ReplayResult& /*ledger*/) {
  births_.for_each([&](uint64_t key, const Birth& birth) { count(key, birth.stack, birth.len, Axis::never_freed); });
}

void HistogramCounter::add_to(Histograms& histograms, const std::function<bool(StackIndex)>& wanted) const {
  for (const auto& [key, bin] : bins_) {
    if (!wanted(static_cast<StackIndex>(key.first >> 8))) continue;
    Histograms::Bin& sum = histograms.bins[{static_cast<Axis>(key.first & 0xff), key.second}];
    sum.blocks += bin.blocks;
    checked_add(sum.bytes, bin.bytes);
  }
}

}  // namespace tinyprof::analyzer
