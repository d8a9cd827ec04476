// Finds the runner's samples of memory among a ledger's events.
#pragma once

#include <optional>

#include "shared/ledger/resident_notes.h"

namespace tinyprof::analyzer {

inline std::optional<ledger::SampleNote> sample_of(const ledger::Event& event) {
  if (event.detail == nullptr || event.detail->note.topic != ledger::SampleNote::topic) return std::nullopt;
  return ledger::parse_sample(event.detail->note);
}

}  // namespace tinyprof::analyzer
