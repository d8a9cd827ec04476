// The base of tests that scan the programs of fixtures/scan.
#pragma once

#include <map>
#include <string>

#include "tests/support/analyzing.h"

namespace tinyprof::test {

class Scanning : public Analyzing {
 protected:
  using Blocks = std::map<std::string, uint64_t>;

  // The script has the functions of fixtures/attach/steps.sh.
  std::string session(const std::string& script) const {  // NOLINT(modernize-use-nodiscard)
    return box.must("source \"$FIXTURES/attach/steps.sh\"\nPATH=$BUILD/tests/scan:$PATH\n" + script);
  }

  void record(const std::string& command, const std::string& flags = "") const {
    session("tinyprof-run --preload --quiet --force --timeout 60s -o r " + flags + " -- " + command + " >out");
  }

  [[nodiscard]] Blocks lost_by_function(const std::string& flags = "") const {
    Blocks blocks;
    for (const nlohmann::json& row : rows("top r --by lost --top 1000 " + flags, "top_site")) {
      blocks[row["function"]] += row["blocks"].get<uint64_t>();
    }
    return blocks;
  }

  [[nodiscard]] nlohmann::json last_process() const {
    return nlohmann::json::parse(box.read("r/run.json"))["processes"].back();
  }
};

}  // namespace tinyprof::test
