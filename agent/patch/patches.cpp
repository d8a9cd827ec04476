#include "agent/patch/patches.h"

#include <algorithm>
#include <cstring>

#include "agent/elf/module_lookup.h"
#include "agent/patch/redirect.h"

namespace tinyprof::agent {

uint64_t resume_address_inside(Range code, std::span<const uint64_t> resume_addresses) {
  const auto place = std::ranges::upper_bound(resume_addresses, code.start);
  return place != resume_addresses.end() && code.contains(*place) ? *place : 0;
}

void Patches::plan(const ElfImage& module, uint64_t address, const void* bytes, unsigned size) {
  overflowed_ = count_ == std::size(patches_);
  if (overflowed_) return;
  Patch& patch = patches_[count_++];
  patch = {address, module.protection_at(address), static_cast<uint8_t>(size), false, {}, {}};
  memcpy(patch.bytes, bytes, size);
  memcpy(patch.original, reinterpret_cast<const void*>(address), size);
}

bool Patches::has(uint64_t address) const {
  return std::ranges::count(patches_, patches_ + count_, address, &Patch::address) != 0;
}

void Patches::drop_plan() {
  count_ = first_planned_;
  overflowed_ = false;
}

uint64_t Patches::conflicting_pc(std::span<const uint64_t> resume_addresses) const {
  for (const Patch& patch : std::span(patches_, count_)) {
    if (const uint64_t pc = resume_address_inside({patch.address, patch.size}, resume_addresses)) return pc;
  }
  return 0;
}

bool Patches::apply() {
  bool whole = count_ != first_planned_ && !overflowed_;
  {
    Overwriter memory;
    for (Patch& patch : from(first_planned_)) {
      whole = patch.applied = whole && memory.write(patch.protection, patch.address, patch.bytes, patch.size);
    }
  }
  if (!whole) undo_from(first_planned_);
  first_planned_ = count_;
  return whole;
}

// Its module may have been unloaded, and another may lie there.
bool Patches::Patch::is_in_place() const {
  const FoundModule module = applied ? find_module(address) : FoundModule{};
  if (!module || ElfImage(module.map).protection_at(address) != protection) return false;
  const auto* const code = reinterpret_cast<const uint8_t*>(address);
  for (unsigned index = 0; index < size; ++index) {
    if (code[index] != bytes[index]) return false;
  }
  return true;
}

bool Patches::undo_from(unsigned first) {
  Overwriter memory;
  bool whole = true;
  for (Patch& patch : from(first)) {
    patch.applied = patch.is_in_place() && !memory.write(patch.protection, patch.address, patch.original, patch.size);
    whole &= !patch.applied;
  }
  if (whole) count_ = first_planned_ = first;
  return whole;
}

void Patches::forget(Range module) {
  const auto gone = std::ranges::remove_if(from(0), [=](const Patch& patch) { return module.contains(patch.address); });
  first_planned_ = count_ -= static_cast<unsigned>(gone.size());
}

}  // namespace tinyprof::agent
