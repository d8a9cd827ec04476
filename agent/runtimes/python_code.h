// Sends each of Python's code objects to the collector once. Its address may go to another when it is freed.
#pragma once

#include <atomic>
#include <cstdint>

namespace tinyprof::agent {

class ThreadWriter;

// Changes whenever a code object is freed. Never 0.
extern constinit std::atomic<uint64_t> code_epoch;

// The calling thread has a frame that keeps it alive.
void ensure_code_sent(uint64_t code, ThreadWriter& writer);

// These two change the destructor of the type.
void watch_code_objects();
void unwatch_code_objects();

}  // namespace tinyprof::agent
