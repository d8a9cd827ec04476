#include "analyzer/costs/heap_curve.h"

#include <algorithm>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <queue>
#include <utility>

#include "analyzer/replay/window.h"
#include "shared/metrics/tree_peak.h"

namespace tinyprof::analyzer {
namespace {

using ledger::HeapLevel;
using ledger::HeapRound;
using ledger::TreePeak;

constexpr std::array numbers_of_level{&HeapLevel::selector, &HeapLevel::bytes, &HeapLevel::seq};
constexpr std::array levels_of_round{&HeapRound::highest, &HeapRound::last};

uint64_t seq_at(const TreePeak::Moment& moment, const HeapCurve& curve, uint32_t image, size_t fold) {
  const bool alive = curve.ended_ns.value_or(UINT64_MAX) > moment.time_ns;
  if (!alive && moment.highest_image != image) return 0;
  HeapLevel before;
  for (HeapCurve::Reader reader(curve); reader.next() && reader.time_ns() <= moment.time_ns;) {
    if (reader.time_ns() == moment.time_ns)
      return TreePeak::seq_at(moment, image, before, &reader.round()[fold], alive);
    before = reader.round()[fold].last;
  }
  return TreePeak::seq_at(moment, image, before, nullptr, alive);
}

}  // namespace

void HeapCurve::add(uint64_t time_ns, std::span<const HeapRound> round) {
  if (round.empty() || (!last_.empty() && round.size() != last_.size())) return;
  last_.resize(round.size());
  const auto put = [this](uint64_t& last, uint64_t value) {
    const auto change = static_cast<int64_t>(value - std::exchange(last, value));
    protozero::add_varint_to_buffer(&bytes_, protozero::encode_zigzag64(change));
  };
  put(time_ns_, std::max(time_ns_, time_ns));
  for (size_t fold = 0; fold < round.size(); ++fold) {
    for (const auto level : levels_of_round) {
      for (const auto number : numbers_of_level) put(last_[fold].*level.*number, round[fold].*level.*number);
    }
  }
}

bool HeapCurve::Reader::next() {
  if (rest_.empty()) return false;
  const char* next = rest_.data();
  const auto change = [&] { return protozero::decode_zigzag64(protozero::decode_varint(&next, rest_.end())); };
  time_ns_ += change();
  for (HeapRound& fold : round_) {
    for (const auto level : levels_of_round) {
      for (const auto number : numbers_of_level) fold.*level.*number += change();
    }
  }
  rest_ = {next, rest_.end()};
  return true;
}

PeakOfTree peak_of_tree(std::span<const HeapCurve> curves) {
  size_t folds = 1;
  for (const HeapCurve& curve : curves) folds = std::max(folds, curve.folds());
  TreePeak tree(folds);
  std::vector<HeapCurve::Reader> readers;
  using Due = std::pair<uint64_t, uint32_t>;  // The time of a reader's round, and its index.
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due;
  for (uint32_t image = 0; image < curves.size(); ++image) {
    if (const std::optional<uint64_t>& ended_ns = curves[image].ended_ns) tree.remove_at(*ended_ns, image);
    if (readers.emplace_back(curves[image]).next()) due.emplace(readers[image].time_ns(), image);
  }
  while (!due.empty()) {
    const auto [time_ns, image] = due.top();
    due.pop();
    tree.add(time_ns, image, readers[image].round());
    if (readers[image].next()) due.emplace(readers[image].time_ns(), image);
  }

  const TreePeak::Result result = tree.result();
  PeakOfTree peak{result.bytes, 0, std::vector<PeakSeqs>(curves.size(), PeakSeqs(folds))};
  std::vector<uint64_t> times_ns;
  for (size_t fold = 0; fold < folds; ++fold) {
    times_ns.push_back(result.moments[fold].time_ns);
    for (uint32_t image = 0; image < curves.size(); ++image) {
      if (curves[image].folds() != folds) continue;
      peak.seqs[image][fold] = seq_at(result.moments[fold], curves[image], image, fold);
    }
  }
  peak.time_ns = median_time(std::move(times_ns));
  return peak;
}

uint64_t median_time(std::vector<uint64_t> times_ns) {
  std::ranges::sort(times_ns);
  return times_ns[times_ns.size() / 2];
}

}  // namespace tinyprof::analyzer
