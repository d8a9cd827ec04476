// The programs that people read the exports with: Chromium, which web/tools/exercise.js drives, and `go tool pprof`.
#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "tests/support/sandbox.h"

namespace tinyprof::test {

// What the page shows at first, and after each step. `writer` is the analyzer's command that makes it.
inline nlohmann::json browse(const Sandbox& box, const std::string& steps, const std::string& writer = "export rec") {
  box.must("tinyprof-analyze " + writer + " --to html -o page.html");
  const auto seen = nlohmann::json::parse(box.must(R"(node "$BUILD/web/tools/exercise.js" page.html )" + steps));
  EXPECT_EQ(seen.at("errors"), nlohmann::json::array());
  EXPECT_EQ(seen.at("requests"), nlohmann::json::array());
  for (const nlohmann::json& view : seen.at("views")) {
    EXPECT_GE(view.at("contrast").at("ratio"), 4.5) << view.at("contrast");
    EXPECT_EQ(view.at("overflows"), false) << view.at("address");
    for (const std::vector<std::string> labels : view.at("ticks"))
      EXPECT_EQ(std::set(labels.begin(), labels.end()).size(), labels.size()) << view.at("ticks");
  }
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
