// Reaches the collector's memory, and takes rings from it.
#pragma once

#include <cstdint>

#include "agent/base/process.h"
#include "shared/protocol/environment.h"

namespace tinyprof::agent {

struct Connection {
  protocol::Control* control = nullptr;
  protocol::Settings settings{.version = 0};
  protocol::Session session;  // For the environment of an exec.
};
extern constinit Connection connection;

// Uses a descriptor for a moment.
bool connect_to(const protocol::Session& session);
// The same in a call of the runner's, which can then hand the memory to any user in any namespace.
bool connect_while_traced(const protocol::Session& session);

// Tells the collector that a seccomp filter keeps this process from connecting, with no call but the loader's own.
void report_refusal(const protocol::Session& session);

// Claims a slot, and maps its start. 0 on failure.
uint64_t map_free_slot(uint32_t bytes, uint32_t& slot);

}  // namespace tinyprof::agent
