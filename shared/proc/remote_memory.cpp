#include "shared/proc/remote_memory.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace tinyprof::proc {

bool RemoteMemory::read(uint64_t address, void* into, size_t size) const {
  return pread(file_.get(), into, size, static_cast<off_t>(address)) == static_cast<ssize_t>(size);
}

bool RemoteMemory::write(uint64_t address, const void* bytes, size_t size) const {
  return pwrite(file_.get(), bytes, size, static_cast<off_t>(address)) == static_cast<ssize_t>(size);
}

std::string RemoteMemory::text(uint64_t address) const {
  std::array<char, 4096> buffer;
  const ssize_t count = pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(address));
  return {buffer.data(), strnlen(buffer.data(), std::max<ssize_t>(count, 0))};
}

}  // namespace tinyprof::proc
