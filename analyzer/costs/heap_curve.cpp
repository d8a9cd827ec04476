#include "analyzer/costs/heap_curve.h"

#include <algorithm>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <utility>

namespace tinyprof::analyzer {
namespace {

using ledger::HeapLevel;
using ledger::HeapRound;
using ledger::TreePeak;

constexpr std::array numbers_of_level{&HeapLevel::selector, &HeapLevel::bytes, &HeapLevel::seq};
constexpr std::array levels_of_round{&HeapRound::highest, &HeapRound::last};

uint64_t seq_in_rounds(const TreePeak::Moment& moment, const HeapCurve& curve, uint32_t image, size_t fold,
                       bool alive) {
  HeapLevel before;
  for (HeapCurve::Reader reader(curve); reader.next() && reader.time_ns() <= moment.time_ns;) {
    if (reader.time_ns() == moment.time_ns)
      return TreePeak::level_at(moment, image, before, &reader.round()[fold], alive).seq;
    before = reader.round()[fold].last;
  }
  return TreePeak::level_at(moment, image, before, nullptr, alive).seq;
}

uint64_t seq_at(const TreePeak::Moment& moment, const HeapCurve& curve, size_t fold) {
  const bool alive = curve.ended_ns.value_or(UINT64_MAX) > moment.time_ns;
  if (!alive && moment.highest_image != curve.image) return 0;
  const std::optional<HeapCurve::Start>& start = curve.start;
  if (start && moment.time_ns <= start->time_ns)
    return start->tree_peak.at(fold).time_ns == moment.time_ns ? start->seq | share_in_checkpoint : 0;
  return std::max(seq_in_rounds(moment, curve, curve.image, fold, alive), start ? start->seq : 0);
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

CurveMerge::CurveMerge(std::span<const HeapCurve> curves, TreePeak& tree) : tree_(tree) {
  for (uint32_t index = 0; index < curves.size(); ++index) {
    const HeapCurve& curve = curves[index];
    if (curve.ended_ns) tree.remove_at(*curve.ended_ns, index);
    HeapCurve::Reader& reader = readers_.emplace_back(curve);
    if (curve.start && curve.start->time_ns >= curve.ended_ns.value_or(UINT64_MAX)) reader.next();
    if (reader.next()) due_.emplace(reader.time_ns(), index);
  }
}

void CurveMerge::add_until(uint64_t last_ns) {
  while (!due_.empty() && due_.top().first <= last_ns) {
    const auto [time_ns, index] = due_.top();
    due_.pop();
    tree_.add(time_ns, index, readers_[index].round());
    if (readers_[index].next()) due_.emplace(readers_[index].time_ns(), index);
  }
}

// A sum that lacks the images which have yet to reach their checkpoints is too low, and so does no harm.
PeakOfTree peak_of_tree(std::span<const HeapCurve> curves, const TreePeak::Moments& earlier) {
  size_t folds = 1;
  for (const HeapCurve& curve : curves) folds = std::max(folds, curve.folds());
  TreePeak tree(folds);
  CurveMerge(curves, tree).add_until(UINT64_MAX);

  PeakOfTree peak{0, 0, 0, std::vector<PeakSeqs>(curves.size(), PeakSeqs(folds))};
  std::vector<uint64_t> times_ns;
  const TreePeak::Moments moments = tree.result().moments;
  for (size_t fold = 0; fold < folds; ++fold) {
    TreePeak::Moment moment = moments[fold];
    if (moment.highest_image) moment.highest_image = curves[*moment.highest_image].image;
    bool is_saved = false;
    const auto offer = [&](const TreePeak::Moments& saved) {
      if (saved.size() != folds || (is_saved ? !saved[fold].is_above(moment) : moment.is_above(saved[fold]))) return;
      moment = saved[fold];
      is_saved = true;
    };
    offer(earlier);
    for (const HeapCurve& curve : curves) {
      if (curve.start) offer(curve.start->tree_peak);
    }
    if (is_saved) peak.latest_saved_ns = std::max(peak.latest_saved_ns, moment.time_ns);
    peak.bytes += moment.bytes;
    times_ns.push_back(moment.time_ns);
    for (size_t index = 0; index < curves.size(); ++index) {
      if (curves[index].folds() == folds) peak.seqs[index][fold] = seq_at(moment, curves[index], fold);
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
