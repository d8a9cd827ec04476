// As cmake/common_templates.h, for the libraries that only the tests' precompiled header holds.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace tinyprof::common_templates {

inline void use_test_libraries(const std::string& text) {
  std::vector<nlohmann::json> rows{nlohmann::json::parse(text)};
  rows.push_back(nlohmann::json::parse(""));
  nlohmann::json& row = rows[0];
  EXPECT_EQ(row["key"], 1);
  EXPECT_EQ(row[text], "text");
  EXPECT_EQ(row.at("key"), rows[1]);
  EXPECT_EQ(row.dump(), row.get<std::string>());
  EXPECT_LT(row.get<uint64_t>(), row.get<double>());
  EXPECT_THAT(text, testing::AllOf(testing::HasSubstr(""), testing::Not(testing::HasSubstr(""))));
  EXPECT_THAT(text, testing::StartsWith(""));
  EXPECT_THAT(text, testing::ContainsRegex(""));
  EXPECT_THAT(rows, testing::ElementsAre(row));
}

}  // namespace tinyprof::common_templates
