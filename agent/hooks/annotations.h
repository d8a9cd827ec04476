// The records of custom allocators, which tinyprof.h and the hooks of pools both write.
#pragma once

#include <cstdint>

#include "agent/arch/arch.h"
#include "agent/base/process.h"

namespace tinyprof::agent {

void record_annotation(ThreadWriter& writer, const protocol::Annotation& annotation, uint8_t alignment_log2,
                       const HookFrame* hook);

}  // namespace tinyprof::agent
