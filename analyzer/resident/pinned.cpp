#include "analyzer/resident/pinned.h"

#include "analyzer/costs/sampling.h"
#include "analyzer/resident/report.h"
#include "shared/support/text.h"

namespace tinyprof::analyzer {

PinnedCost::PinnedCost(const Invocation& invocation, bool by_thread)
    : moments_{At::exit(), At::widest(), At::peak()}, by_thread_(by_thread) {
  if (!invocation.has("--at")) return;
  moments_ = {At::parse(invocation.value("--at"))};
  flag_ = " --at " + shell_quote(invocation.value("--at"));
}

StackIndex PinnedCost::label(const Block& block) {
  if (!block.in_window) return 0;
  if (!by_thread_) return block.stack;
  const auto [entry, added] = labels_.try_emplace({block.stack, block.thread}, owners_.size());
  if (added) owners_.push_back(entry->first);
  return entry->second;
}

Consumer* PinnedCost::consumer_for_next_image() {
  owners_ = {{}};
  labels_.clear();
  tracker_.emplace(moments_).label_blocks([this](const Block& block) { return label(block); });
  return &*tracker_;
}

std::vector<Charge> PinnedCost::charges(const Ledger& ledger) {
  require_every_block(ledger, "the cost pinned");
  std::optional<Breakdown> most;
  for (size_t moment = 0; tracker_ && moment < moments_.size(); ++moment) {
    std::optional<Breakdown> breakdown = tracker_->breakdown(moment);
    if (!breakdown || !breakdown->free) continue;
    if (!most || breakdown->free->pinned > most->free.value_or(FreeHeap{}).pinned) most = std::move(breakdown);
  }
  if (!most) {
    if (!failure_) failure_ = no_snapshot(moments_.front(), ledger);
    return {};
  }
  occasions_.push_back(most->occasion);
  std::vector<Charge> charges = std::move((*most)[Part::heap_free].stacks);
  std::erase_if(charges, [](const Charge& charge) { return charge.stack == 0; });
  if (!by_thread_) return charges;
  for (Charge& charge : charges) {
    charge.thread = ledger.threads[owners_[charge.stack].second];
    charge.stack = owners_[charge.stack].first;
  }
  return charges;
}

void PinnedCost::require_snapshot() const {
  if (occasions_.empty() && failure_) throw Error(*failure_);
}

std::string PinnedCost::when() const {
  return occasions_.size() == 1 ? when_text(occasions_.front()) : "at a snapshot of each process";
}

}  // namespace tinyprof::analyzer
