#include "agent/patch/patches.h"

#include <algorithm>
#include <cstring>

#include "agent/base/imports.h"
#include "agent/patch/redirect.h"

namespace tinyprof::agent {

void Patches::plan(const ElfImage& module, uint64_t address, const void* bytes, unsigned size) {
  overflowed_ = count_ == std::size(patches_);
  if (overflowed_) return;
  Patch& patch = patches_[count_++];
  patch = {address, module.protection_at(address), static_cast<uint8_t>(size), false, {}, {}};
  memcpy(patch.bytes, bytes, size);
  memcpy(patch.original, reinterpret_cast<const void*>(address), size);
}

uint64_t Patches::conflicting_pc(std::span<const uint64_t> resume_addresses) const {
  for (const Patch& patch : std::span(patches_, count_)) {
    const auto place = std::upper_bound(resume_addresses.begin(), resume_addresses.end(), patch.address);
    if (place != resume_addresses.end() && *place < patch.address + patch.size) return *place;
  }
  return 0;
}

bool Patches::apply() {
  bool whole = count_ != 0 && !overflowed_;
  {
    Overwriter memory;
    for (Patch& patch : std::span(patches_, count_)) {
      whole = patch.applied = whole && memory.write(patch.protection, patch.address, patch.bytes, patch.size);
    }
  }
  if (!whole) undo();
  return whole;
}

// Its module may have been unloaded, and another may lie there.
bool Patches::Patch::is_in_place() const {
  dl_find_object object{};
  auto* const code = reinterpret_cast<uint8_t*>(address);
  if (!applied || _dl_find_object(code, &object) != 0) return false;
  if (ElfImage(object.dlfo_link_map).protection_at(address) != protection) return false;
  for (unsigned index = 0; index < size; ++index) {
    if (code[index] != bytes[index]) return false;
  }
  return true;
}

bool Patches::undo() {
  Overwriter memory;
  bool whole = true;
  for (Patch& patch : std::span(patches_, count_)) {
    patch.applied = patch.is_in_place() && !memory.write(patch.protection, patch.address, patch.original, patch.size);
    whole &= !patch.applied;
  }
  if (whole) count_ = 0;
  return whole;
}

}  // namespace tinyprof::agent
