#include "runner/events/event_stream.h"

#include <algorithm>
#include <utility>

namespace tinyprof::runner {

void EventStream::send() {
  ledger::Event* const first = batch_.data();
  ledger::Event* const last = std::exchange(next_, first);
  if (last != first) sink_.events({first, last});
  details_.clear();
}

// Most images have few events. The largest batch still fits the first-level cache.
void EventStream::make_room() {
  send();
  batch_.resize(std::clamp<size_t>(2 * batch_.size(), 16, 128));
  next_ = batch_.data();
  end_ = next_ + batch_.size();
}

}  // namespace tinyprof::runner
