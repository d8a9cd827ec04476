// Gathers the RSS of one image over time, within the window.
#pragma once

#include <optional>

#include "analyzer/costs/timeline.h"
#include "analyzer/replay/consumer.h"
#include "shared/checkpoint/checkpoint.h"

namespace tinyprof::analyzer {

inline std::optional<ledger::SampleNote> sample_of(const ledger::Event& event) {
  if (event.detail == nullptr || event.detail->note.topic != ledger::SampleNote::topic) return std::nullopt;
  return ledger::parse_sample(event.detail->note);
}

class RssCounter final : public Consumer {
 public:
  // After the replay.
  [[nodiscard]] const ledger::RssHistory& history() const { return history_; }
  [[nodiscard]] const Timeline& timeline() const { return timeline_; }  // Without the profiler's own.
  [[nodiscard]] std::optional<ledger::PeakRss> peak() const {
    return ledger::peak_rss(std::array{&history_}, is_whole_run_);
  }

  void other(const ledger::Event& event, bool in_window) override {
    if (event.detail == nullptr) return;
    const ledger::Note& note = event.detail->note;
    if (const auto sample = sample_of(event)) {
      if (!in_window) return history_.exclude_sample();
      timeline_.set(event.time_ns, sample->program_rss());
      return history_.add(event.time_ns, *sample);
    }
    const bool has_sizes = note.topic == ledger::Snapshot::topic || note.topic == ledger::EndNote::topic;
    if (in_window || !has_sizes) history_.add(event.time_ns, note);
  }
  [[nodiscard]] Interests interests() const override { return {.past = Past::blocks}; }
  void resumed(const Resumption& resumption) override {
    if (!resumption.in_window) return history_.exclude_sample();
    history_ = resumption.checkpoint.rss;
    timeline_ = resumption.checkpoint.rss_timeline;
  }
  void end(const ReplayResult& ledger) override {
    if (const auto ended_ns = ledger.ended_ns()) history_.end(*ended_ns);
    is_whole_run_ = ledger.is_whole_run;
  }

 private:
  ledger::RssHistory history_;
  Timeline timeline_;
  bool is_whole_run_ = false;
};

}  // namespace tinyprof::analyzer
