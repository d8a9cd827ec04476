#include "agent/attach/patches.h"

#include <algorithm>
#include <cstring>

#include "agent/link/redirect.h"

namespace tinyprof::agent {

void Patches::plan(const link_map* module, uint64_t address, const void* bytes, unsigned size) {
  overflowed_ = count_ == std::size(patches_);
  if (overflowed_) return;
  Patch& patch = patches_[count_++];
  patch = {module, address, static_cast<uint8_t>(size), false, {}, {}};
  memcpy(patch.bytes, bytes, size);
  memcpy(patch.original, reinterpret_cast<const void*>(address), size);
}

uint64_t Patches::obstructed(std::span<const uint64_t> places) const {
  for (const Patch& patch : std::span(patches_, count_)) {
    const auto place = std::upper_bound(places.begin(), places.end(), patch.address);
    if (place != places.end() && *place < patch.address + patch.size) return *place;
  }
  return 0;
}

bool Patches::apply() {
  for (Patch& patch : std::span(patches_, count_)) {
    patch.applied = !overflowed_ &&
                    overwrite(ElfImage(patch.module), reinterpret_cast<void*>(patch.address), patch.bytes, patch.size);
    if (patch.applied) continue;
    undo();
    return false;
  }
  return count_ != 0;
}

void Patches::undo() {
  for (const Patch& patch : std::span(patches_, count_)) {
    if (patch.applied)
      overwrite(ElfImage(patch.module), reinterpret_cast<void*>(patch.address), patch.original, patch.size);
  }
  count_ = 0;
}

}  // namespace tinyprof::agent
