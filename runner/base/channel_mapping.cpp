#include "runner/base/channel_mapping.h"

#include <atomic>
#include <string>

#include "shared/protocol/layout.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t no_segment = UINT64_MAX;
std::atomic<uint64_t> channel_segment = no_segment;

}  // namespace

void set_channel_segment(std::optional<int> id) { channel_segment = id ? static_cast<uint64_t>(*id) : no_segment; }

bool is_channel(const proc::Mapping& mapping) {
  static const std::string memfd_path = std::string("/memfd:") + protocol::memory_name;
  // The kernel lists a segment's id as its inode.
  return mapping.path == memfd_path || (mapping.path.starts_with("/SYSV") && mapping.inode == channel_segment);
}

}  // namespace tinyprof::runner
