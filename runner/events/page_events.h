// Turns the record of a page operation into its event.
#pragma once

#include "runner/events/event_stream.h"
#include "runner/events/threads.h"

namespace tinyprof::runner {

// The event is valid until the next is added.
const ledger::Event& add_page_event(const Record& record, Thread& thread, const StackPath& path, uint32_t stack_id,
                                    OperationCounter& operations, EventStream& events);

}  // namespace tinyprof::runner
