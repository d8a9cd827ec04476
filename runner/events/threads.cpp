#include "runner/events/threads.h"

namespace tinyprof::runner {

// A call from a signal handler is no child of the request that the signal interrupted.
uint64_t OperationCounter::request_around(Thread& thread, uint32_t node) {
  const uint32_t handlers = stacks_.signal_frames(node);
  auto first = thread.requests.end();
  while (first != thread.requests.begin() && stacks_.signal_frames(std::prev(first)->node) == handlers) --first;
  uint64_t parent = 0;
  for (; first != thread.requests.end(); ++first) {
    if (first->ids.id == 0) first->ids = begin_under(parent, false);
    parent = first->ids.id;
  }
  return parent;
}

}  // namespace tinyprof::runner
