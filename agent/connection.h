// Reaches the collector's memory, and takes rings from it.
#pragma once

#include <cstdint>

#include "agent/process.h"

namespace tinyprof::agent {

struct Connection {
  channel::Control* control = nullptr;
  channel::Settings settings{.version = 0};
  char session_entry[128] = {};  // The whole variable, for the environment of an exec.
};
extern constinit Connection connection;

// `entry` is the session variable with its value. Uses a descriptor for a moment.
bool connect_to(const char* entry);
// For an attach, which hands over the memory itself. Closes the descriptor.
bool connect_through(long fd, uint64_t proof);

// Maps a free ring and offers it to the collector. Opens nothing, so it works whatever the process has given up.
// `bytes` may come back smaller.
channel::RingHeader* open_ring(uint32_t image_key, uint32_t& bytes, Range lane);

}  // namespace tinyprof::agent
