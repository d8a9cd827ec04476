// Code that the linker has dropped (--gc-sections) keeps its DWARF, at an address that stands for "nowhere". That is
// mostly 0, so in a position-independent file a large dropped function seems to lie over live code.
#pragma once

#include <cstdint>
#include <span>

namespace tinyprof::symbols {

// Linkers write 0, or 1 in .debug_ranges, where 0 would end the list. LLD can be told to write -1 or -2.
inline bool is_tombstone(uint64_t address) { return address <= 1 || address >= UINT64_MAX - 1; }

// libdw sorts all the rows of a line table by address, which mixes those of dropped and live code. This moves the
// dropped sequences of the table at `offset` in .debug_line far above all code. Call it before libdw reads that table.
void move_dropped_sequences(std::span<char> debug_line, uint64_t offset);

}  // namespace tinyprof::symbols
