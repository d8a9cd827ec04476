// Reads a Perfetto trace through protoc, and imports it by Perfetto's rules. A broken rule fails the test.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/sandbox.h"

namespace tinyprof::test {

struct Trace {
  // A slice, or an instant.
  struct Slice {
    std::string track;
    std::string category;
    std::string name;
    uint64_t start = 0;
    uint64_t end = 0;
    size_t depth = 0;
    nlohmann::json arguments;  // The extension's fields, and the annotations.
  };
  struct Totals {
    uint64_t allocated = 0;
    uint64_t freed = 0;
    uint64_t allocations = 0;
  };
  struct Dump {
    int64_t pid = 0;
    uint64_t time = 0;
    std::map<std::string, Totals> stacks;  // By `outer;...;inner`.

    [[nodiscard]] uint64_t live(const std::string& function = "") const;
  };

  nlohmann::json attributes;
  std::vector<Slice> slices;
  std::map<std::string, std::vector<int64_t>> counters;  // By track name.
  std::map<int64_t, std::string> threads;                // Their last names, by track.
  std::vector<Dump> dumps;
  std::vector<std::string> mappings;

  [[nodiscard]] std::vector<Slice> of(const std::string& category) const;
};

// Exports the recording that is in the sandbox, and reads the result.
Trace export_trace(const Sandbox& box, const std::string& recording);

}  // namespace tinyprof::test
