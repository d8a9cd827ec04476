// Reaches the collector's memory, and takes rings from it.
#pragma once

#include <cstdint>

#include "agent/base/process.h"
#include "shared/protocol/environment.h"

namespace tinyprof::agent {

struct Connection {
  protocol::Control* control = nullptr;
  protocol::Settings settings{.version = 0};
  protocol::Session session;  // For the environment of an exec. An attach has none, and leaves `cookie` at 0.
};
extern constinit Connection connection;

// Uses a descriptor for a moment.
bool connect_to(const protocol::Session& session);
// For an attach, which hands over the memory itself. Closes the descriptor.
bool connect_through(long fd, uint64_t cookie);

// Tells the collector that a seccomp filter keeps this process from connecting, with no call but the loader's own.
void report_refusal(const protocol::Session& session);

// Claims a slot, and maps its start. 0 on failure.
uint64_t map_free_slot(uint32_t bytes, uint32_t& slot);

}  // namespace tinyprof::agent
