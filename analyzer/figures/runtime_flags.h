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

  struct Remedy {
    std::string_view runtime;
    uint64_t value = 0;
    std::vector<std::string> flags;
    std::string command;
    std::string notice;  // The same in words: a line that ends in a colon, and what to do.
    std::vector<std::string> steps;
  };
  // One for each runtime whose flags would help with at least 1% of `total`.
  [[nodiscard]] std::vector<Remedy> remedies(Cost cost, uint64_t total) const;
  // A few lines or a row for each of those.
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
