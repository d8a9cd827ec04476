// Finds the flags that node or Java must be given for their functions to show in stacks.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "analyzer/figures/tree_profiler.h"
#include "analyzer/render/output.h"

namespace tinyprof::analyzer {

// For one cost, over any number of images.
class MissingRuntimeFlags {
 public:
  void add(const ReplayResult& ledger, std::span<const Charge> charges);

  // A few lines or a row for each runtime, if its flags would help with at least 1% of `total`.
  void write(Output& out, Cost cost, uint64_t total) const;

 private:
  struct Advice {
    uint64_t value = 0;       // In the stacks that lack a name or a caller for want of the flags.
    unsigned flags = 0;       // A bit for each.
    int32_t running_pid = 0;  // Of a process that outlived the recording, and wrote no names.
  };

  Advice node_;
  Advice java_;
};

}  // namespace tinyprof::analyzer
