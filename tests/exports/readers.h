// The programs that people read the exports with: Chromium, which web/tools/exercise.js drives, and `go tool pprof`.
#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <string>

#include "tests/support/sandbox.h"

namespace tinyprof::test {

// What the page of `rec` shows at first, and after each step.
inline nlohmann::json browse(const Sandbox& box, const std::string& steps) {
  box.must("tinyprof-analyze export rec --to html -o page.html");
  const auto seen = nlohmann::json::parse(box.must(R"(node "$BUILD/web/tools/exercise.js" page.html )" + steps));
  EXPECT_EQ(seen.at("errors"), nlohmann::json::array());
  EXPECT_EQ(seen.at("requests"), nlohmann::json::array());
  return seen.at("views");
}

inline std::string pprof(const Sandbox& box, const std::string& arguments) {
  return box.must("go tool pprof -nodefraction=0 " + arguments);
}

inline uint64_t pprof_total(const Sandbox& box, const std::string& type, const std::string& files) {
  const std::string top = pprof(box, "-top -unit=B -sample_index=" + type + " " + files);
  return std::stoull(top.substr(top.find("% of ") + 5));
}

}  // namespace tinyprof::test
