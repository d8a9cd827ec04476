// A budget file that would pass everything is refused.
#include "analyzer/commands/compare/budget.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shared/base/error.h"
#include "tests/support/sandbox.h"

namespace tinyprof::analyzer {
namespace {

std::string refusal_of_budget(const std::string& members) {
  const test::Sandbox box;
  box.write("budget.json", R"({"schema": "tiny.memtrace.causal-budget/v1", )" + members + "}");
  try {
    const Budget budget(box.path() / "budget.json");
    return "accepted";
  } catch (const Error& error) {
    return error.cause();
  }
}

TEST(BudgetFile, NullIsRefusedByItsKey) {
  const std::string rule = R"("sources": [{"name": "rows", "site_function_contains": "load", )";
  for (const auto& [members, key] : std::vector<std::pair<std::string, std::string>>{
           {R"("totals": {"max_roots": null, "max_root_requested_bytes": 1})", "max_roots"},
           {R"("totals": null)", "totals"},
           {R"("totals": {"max_roots": 1}, "sources": null)", "sources"},
           {rule + R"("max_source_groups": null}])", "max_source_groups"},
           {rule + R"("caller_function_contains": null}])", "caller_function_contains"}}) {
    EXPECT_THAT(refusal_of_budget(members), testing::HasSubstr("has null for \"" + key + "\""));
  }
}

TEST(BudgetFile, MustCheckSomething) {
  for (const char* members : {R"("name": "empty")", R"("totals": {})", R"("totals": {}, "sources": [])"}) {
    EXPECT_THAT(refusal_of_budget(members), testing::HasSubstr("checks nothing"));
  }
  EXPECT_EQ(refusal_of_budget(R"("totals": {"max_roots": 0})"), "accepted");
  EXPECT_EQ(refusal_of_budget(R"("sources": [{"name": "rows", "site_function_contains": "load"}])"), "accepted");
}

}  // namespace
}  // namespace tinyprof::analyzer
