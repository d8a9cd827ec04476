// With -gsplit-dwarf a module has only a skeleton of each unit, with its lines and addresses. This joins a skeleton to
// its split unit, which has the functions. libdw would do so only for a .dwo file at an absolute path, and would map
// it.
#pragma once

#include <elfutils/libdw.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

#include "shared/freestanding/span.h"
#include "shared/symbols/dwarf_image.h"
#include "shared/symbols/split_files.h"

namespace tinyprof::symbols {

class SplitUnits {
 public:
  SplitUnits(const DwarfImage& skeletons, SplitFiles files) : skeletons_(skeletons), files_(std::move(files)) {}

  // The split unit of a skeleton. For any other unit, and if no file has one with the skeleton's id, `unit` itself.
  Dwarf_Die full_unit(Dwarf_Die unit);
  // Gives the code of an entry of any unit. Use it in place of dwarf_ranges, which lacks a split unit's base address.
  void for_each_range(Dwarf_Die die, const std::function<void(Span)>& visit) const;
  [[nodiscard]] const SplitFiles& files() const { return files_; }

 private:
  struct Unit {
    std::unique_ptr<DwarfImage> image;
    Dwarf_Half version = 0;
    uint8_t offset_size = 0;
    Dwarf_Addr base_address = 0;
    std::span<char> range_lists;  // DWARF 4: from the unit's first list. DWARF 5: the section.
    uint64_t range_offsets = 0;   // DWARF 5: where the unit's table of offsets is in `range_lists`.
  };

  std::optional<Dwarf_Die> join(Dwarf_Die skeleton, uint64_t id, const SplitSections& sections);

  const DwarfImage& skeletons_;
  SplitFiles files_;
  std::unordered_map<Dwarf_CU*, Dwarf_Die> by_skeleton_;
  std::unordered_map<Dwarf_CU*, Unit> units_;  // By split unit.
};

}  // namespace tinyprof::symbols
