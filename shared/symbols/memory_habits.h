// Where a module may keep pointers that a scan would not look for, judged by the functions that it imports.
#pragma once

namespace tinyprof::symbols {

class ElfFile;

struct MemoryHabits {
  bool asks_usable_size = false;  // So it may use more of a block than it asked for.
  bool uses_fibers = false;       // So a stack may have live frames below the stack pointer.

  // Throws Error.
  static MemoryHabits of(const ElfFile& elf);
  static MemoryHabits unknown() { return {true, true}; }

  void operator|=(MemoryHabits other) {
    asks_usable_size |= other.asks_usable_size;
    uses_fibers |= other.uses_fibers;
  }
};

}  // namespace tinyprof::symbols
