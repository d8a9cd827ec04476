// Patches of code and GOT entries: planned first, made together, and taken back at the detach.
#pragma once

#include <cstdint>
#include <span>

#include "agent/elf/elf_image.h"

namespace tinyprof::agent {

// One of the sorted `resume_addresses` that lies inside the code, past its first byte; 0 if none does.
uint64_t resume_address_inside(Range code, std::span<const uint64_t> resume_addresses);

class Patches {
 public:
  static constexpr unsigned max_size = 14;

  void plan(const ElfImage& module, uint64_t address, const void* bytes, unsigned size);
  [[nodiscard]] bool has(uint64_t address) const;
  // Drops those that have not been applied.
  void drop_plan();
  // As resume_address_inside, for all of them.
  [[nodiscard]] uint64_t conflicting_pc(std::span<const uint64_t> resume_addresses) const;
  // All that were planned since the last call, or none.
  bool apply();
  // False if the system refuses by now. The rest can be tried again. No thread may be unloading a patched module.
  bool undo() { return undo_from(0); }
  // For a module that has been unloaded.
  void forget(Range module);

 private:
  struct Patch {
    uint64_t address;
    int protection;
    uint8_t size;
    bool applied;
    uint8_t bytes[max_size];
    uint8_t original[max_size];

    [[nodiscard]] bool is_in_place() const;
  };

  bool undo_from(unsigned first);
  [[nodiscard]] std::span<Patch> from(unsigned first) { return {patches_ + first, count_ - first}; }

  Patch patches_[512]{};
  unsigned count_ = 0;
  unsigned first_planned_ = 0;  // Those before it have been applied.
  bool overflowed_ = false;
};

}  // namespace tinyprof::agent
