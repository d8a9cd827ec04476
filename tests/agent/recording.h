// Asks tinyprof-analyze about a recording in a sandbox.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/sandbox.h"

namespace tinyprof::test {

class Recording {
 public:
  Recording(const Sandbox& sandbox, std::string name) : sandbox_(sandbox), name_(std::move(name)) {}

  [[nodiscard]] nlohmann::json overview() const;
  [[nodiscard]] nlohmann::json receipt() const;
  // Every line of the main ledger, as JSONL.
  [[nodiscard]] std::vector<nlohmann::json> lines() const;
  // The cost of the stacks that end in this function, and of those that pass through it.
  uint64_t in(const std::string& function, const std::string& cost);
  uint64_t under(const std::string& function, const std::string& cost);

 private:
  using Stacks = std::vector<std::pair<std::string, uint64_t>>;
  const Stacks& folded(const std::string& cost);

  const Sandbox& sandbox_;
  std::string name_;
  std::map<std::string, Stacks> folded_;
};

// Records a command into `r`. Gives the codes of its blind spots, each followed by a space.
std::string blind_spots_of(const Sandbox& sandbox, const std::string& flags_and_command);

}  // namespace tinyprof::test
