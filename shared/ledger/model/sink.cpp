#include "shared/ledger/model/sink.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tinyprof::ledger {

void Sink::calls(CallRun run) {
  constexpr size_t batch_calls = 64;
  std::vector<Event> batch;
  batch.reserve(2 * std::min(run.calls.size(), batch_calls));
  while (!run.calls.empty()) {
    for (batch.clear(); !run.calls.empty() && batch.size() + 2 <= batch.capacity();) {
      Event event = run.take_event();
      if (std::exchange(event.wraps, false)) batch.push_back(wrapped_call(event));
      batch.push_back(event);
    }
    events(batch);
  }
}

}  // namespace tinyprof::ledger
