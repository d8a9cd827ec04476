// Gathers the RSS of one image over time, within the window.
#pragma once

#include <optional>

#include "analyzer/replay/consumer.h"
#include "shared/ledger/rss_history.h"

namespace tinyprof::analyzer {

class RssCounter final : public Consumer {
 public:
  // After the replay.
  [[nodiscard]] const ledger::RssHistory& history() const { return history_; }
  [[nodiscard]] std::optional<ledger::PeakRss> peak(bool whole_run) const {
    return ledger::peak_rss(std::array{&history_}, whole_run);
  }

  void other(const ledger::Event& event, bool in_window) override {
    if (event.detail == nullptr) return;
    const ledger::Note& note = event.detail->note;
    if (note.topic == ledger::SampleNote::topic && !in_window) return history_.exclude_sample();
    const bool has_sizes = note.topic == ledger::Snapshot::topic || note.topic == ledger::EndNote::topic;
    if (in_window || !has_sizes) history_.add(event.time_ns, note);
  }
  void end(const Ledger& ledger) override {
    if (const auto ended_ns = ledger.ended_ns()) history_.end(*ended_ns);
  }

 private:
  ledger::RssHistory history_;
};

}  // namespace tinyprof::analyzer
