// Patches of code and GOT entries: planned first, made together, and taken back at the detach.
#pragma once

#include <cstdint>
#include <span>

#include "agent/elf/elf_image.h"

namespace tinyprof::agent {

class Patches {
 public:
  static constexpr unsigned max_size = 14;

  void plan(const ElfImage& module, uint64_t address, const void* bytes, unsigned size);
  void drop_plan() { count_ = 0; }
  // One of the sorted `resume_addresses` that lies inside a planned patch, past its first byte; 0 if none does.
  [[nodiscard]] uint64_t conflicting_pc(std::span<const uint64_t> resume_addresses) const;
  // All or none.
  bool apply();
  // False if the system refuses by now. The rest can be tried again. No thread may be unloading a patched module.
  bool undo();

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

  Patch patches_[512]{};
  unsigned count_ = 0;
  bool overflowed_ = false;
};

}  // namespace tinyprof::agent
