#include "analyzer/resident/breakdown.h"

namespace tinyprof::analyzer {

ResidentCharges Breakdown::resident_by_stack() const {
  ResidentCharges charges{.blocks = (*this)[Part::heap_live].stacks, .mappings = {}};
  std::erase_if(charges.blocks, [](const Charge& charge) { return charge.stack == 0; });
  for (const Part part : {Part::mappings, Part::files, Part::written_files, Part::stacks}) {
    const Share& share = (*this)[part];
    charges.mappings.insert(charges.mappings.end(), share.stacks.begin(), share.stacks.end());
    for (const Share::Mapped& file : share.mappings) {
      if (file.stack != 0) charges.mappings.push_back({.stack = file.stack, .value = file.bytes});
    }
  }
  return charges;
}

}  // namespace tinyprof::analyzer
