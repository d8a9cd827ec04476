// `top`, `diff` and `check` on recordings of fixtures/names/shop.cpp, whose costs are known by arithmetic.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/analyzing.h"

namespace tinyprof {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

class Reports : public test::Analyzing {
 protected:
  void record(const std::string& name, const std::string& flags = "") const {
    box.must("g++ -O1 -g -pthread " + flags + " $FIXTURES/names/shop.cpp -o " + name + ".bin && " +
             "tinyprof-run --preload -o " + name + " -- ./" + name + ".bin");
  }
};

TEST_F(Reports, TopChargesEachCostToTheProgramsOwnLine) {
  for (const char* level : {"-O0", "-O2"}) {
    const std::string name = level + 1;
    record(name, level);
    const std::string top = "top " + name + " --by ";
    EXPECT_THAT(values(top + "peak --top 1"), ElementsAre(Pair("load_rows()", 4'000'000)));
    EXPECT_THAT(values(top + "bytes --top 2"),
                ElementsAre(Pair("load_rows()", 4'000'000), Pair("build_index()", 400'000)));
    EXPECT_THAT(values(top + "calls --top 2"), ElementsAre(Pair("churn(void*)", 2000), Pair("load_rows()", 1000)));
    EXPECT_THAT(values(top + "temporary --top 1"), ElementsAre(Pair("churn(void*)", 2000)));
    EXPECT_THAT(values(top + "mapped --match map_cache"), ElementsAre(Pair("map_cache()", 1 << 20)));
    EXPECT_THAT(values(top + "leaked"),
                ElementsAre(Pair("pool_refill(unsigned long)", 7000), Pair("lose_names(int)", 400)));
    const std::string line = box.must("grep -n '// index$' $FIXTURES/names/shop.cpp | cut -d: -f1 | tr -d '\\n'");
    EXPECT_THAT(analyze(top + "bytes").out,
                ContainsRegex("build_index\\(\\) +shop.cpp:" + line + " +via std::vector::reserve"));
  }
}

TEST_F(Reports, TopSplitsByCallerModuleAndThreadAndDrawsHistograms) {
  record("r");
  EXPECT_THAT(values("top r --by leaked --match lose_names --depth 2", "top_caller"),
              ElementsAre(Pair("open_shop()", 300), Pair("main", 300), Pair("main", 100)));
  EXPECT_THAT(values("top r --by leaked --top 1 --alloc-fn pool_get"), ElementsAre(Pair("lose_pooled()", 7000)));
  EXPECT_EQ(rows("top r --by leaked --group module", "top_site").at(0)["module"], (box.path() / "r.bin").string());

  const std::vector<json> threads = rows("top r --by calls --group thread", "top_site");
  ASSERT_EQ(threads.size(), 2U);
  EXPECT_EQ(threads[0]["value"], 2000);
  EXPECT_NE(threads[0]["thread"], threads[0]["pid"]);
  EXPECT_EQ(threads[1]["thread"], threads[1]["pid"]);

  const std::string histogram = "top r --histogram --match churn --match lose_names";
  EXPECT_EQ(json(rows(histogram, "size_bin")), R"([{"kind":"size_bin","max_bytes":16,"blocks":40,"bytes":400},
      {"kind":"size_bin","max_bytes":32,"blocks":2000,"bytes":48000}])"_json);
  EXPECT_EQ(json(rows(histogram, "lifetime_bin")),
            R"([{"kind":"lifetime_bin","end":"temporary","blocks":2000,"bytes":48000},
      {"kind":"lifetime_bin","end":"never_freed","blocks":40,"bytes":400}])"_json);
}

TEST_F(Reports, WhatIsSuppressedOrSetApartIsCounted) {
  record("r");
  box.write("known", "\xEF\xBB\xBF\r\n# Known\r  leak: ^open_* \r\nleak:nothing");
  EXPECT_THAT(values("top r --by leaked --suppressions known"),
              ElementsAre(Pair("pool_refill(unsigned long)", 7000), Pair("lose_names(int)", 100)));
  EXPECT_EQ(json(rows("top r --by leaked --suppressions known", "suppression")),
            R"([{"kind":"suppression","pattern":"^open_*","bytes":300,"blocks":30},
                {"kind":"suppression","pattern":"nothing","bytes":0,"blocks":0}])"_json);

  const uint64_t all = overview("r --runtime-leaks")["leaked_bytes"];
  EXPECT_EQ(overview("r")["leaked_bytes"], 7400);
  EXPECT_EQ(overview("r")["runtime_bytes"], all - 7400);
  EXPECT_EQ(rows("top r --by leaked", "runtime_blocks").at(0)["bytes"], all - 7400);
  EXPECT_EQ(rows("top r --by leaked --runtime-leaks", "top").at(0)["total"], all);

  box.write("everything", "leak:shop.cpp$\n");
  EXPECT_EQ(analyze("check r --max-leaked 0 --suppressions everything").status, 0);
  box.write("wrong", "leak:a\nrace:b\n");
  expect_refusal("top r --by leaked --suppressions wrong", "wrong:2: InvalidSuppression");
}

TEST_F(Reports, TheBufferOfAStreamThatIsNeverClosedIsALeak) {
  box.write("open.c", "#include <stdio.h>\nint main(void) { fgetc(fopen(\"open.c\", \"r\")); }");
  box.must("gcc open.c -o open && tinyprof-run --preload -o r -- ./open");
  EXPECT_EQ(rows("top r --by leaked --group function", "top_site").at(0)["blocks"], 2);
}

TEST_F(Reports, ARerunPassesAndARegressionIsNamed) {
  record("before");
  record("moved", "-DMOVED -O2");
  record("after", "-DMOVED -DROWS=1100");
  EXPECT_EQ(analyze("check moved --baseline before --tolerance 0%").status, 0);
  EXPECT_THAT(rows("diff before moved", "diff_site"), testing::IsEmpty());

  const std::vector<json> changed = rows("diff before after", "diff_site");
  ASSERT_EQ(changed.size(), 1U);
  EXPECT_EQ(changed[0]["function"], "load_rows()");
  EXPECT_EQ(changed[0]["peak_delta"], 400'000);
  EXPECT_EQ(rows("diff after before", "diff_site").at(0)["calls_delta"], -100);

  const test::Outcome failed = analyze("check after --baseline before --tolerance 5%");
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.out, ContainsRegex("FAIL  peak[^\n]*\n +\\+390.6 KiB +load_rows"));
  EXPECT_EQ(analyze("check after --baseline before --tolerance 11%").status, 0);
  EXPECT_EQ(analyze("check before --baseline after").status, 0);
}

TEST_F(Reports, LimitsAreInclusiveAndLostEventsNeverPass) {
  record("r");
  EXPECT_EQ(analyze("check r --max-leaked 7400 --max-peak 4MiB --max-calls 3100").status, 0);
  EXPECT_THAT(analyze("check r --max-leaked 7399").out,
              AllOf(HasSubstr("7,400 B; the limit is 7,399 B"), HasSubstr("pool_refill")));
  for (const char* limit : {"--max-leaked 7399", "--max-peak 3MiB", "--max-calls 3000", "--max-bytes 4M"}) {
    EXPECT_EQ(analyze(std::string("check r ") + limit).status, 1) << limit;
  }
  box.must(R"(tinyprof-analyze export r --to jsonl -o whole.jsonl; head -n -1 whole.jsonl > cut.jsonl
              sed 's/"kind":"trace.stop"/&,"recording_failures":3/' whole.jsonl > lost.jsonl
              tinyprof-run -o bare -- true)");
  EXPECT_EQ(analyze("check whole.jsonl --max-peak 1G").status, 0);
  for (const std::string partial : {"cut.jsonl", "lost.jsonl", "bare"}) {
    EXPECT_EQ(analyze("check --max-peak 1G " + partial).status, 1) << partial;
    EXPECT_EQ(analyze("check r --baseline " + partial).status, 1) << partial;
  }
  expect_refusal("check r", "check needs");
  expect_refusal("check r --baseline r --tolerance 0.05", "percentage");
}

TEST_F(Reports, ABudgetLimitsRootsAndTheirSources) {
  record("r");
  const auto budget = [&](const std::string& rest) {
    box.write("budget.json",
              "\xEF\xBB\xBF{\r\n\"name\": \"shop\", \"schema\": \"tiny.memtrace.causal-budget/v1\"," + rest + "}\r\n");
    return std::string("check r --budget budget.json");
  };
  const std::string rule =
      R"("sources": [{"name": "rows", "site_function_contains": "xmalloc", "caller_function_contains": "load_rows", )";
  EXPECT_EQ(analyze(budget(rule + R"("max_roots": 1000, "max_high_water_live_bytes": 4000000}])")).status, 0);
  EXPECT_EQ(analyze(budget(rule + R"("max_roots": 999}])")).status, 1);
  EXPECT_EQ(json(rows("check r --budget budget.json", "causal_budget_check")), R"([
      {"kind":"causal_budget_check","scope":"rows","metric":"source_groups","actual":1,"min":1,"max":1,"status":"pass"},
      {"kind":"causal_budget_check","scope":"rows","metric":"roots","actual":1000,"max":999,"status":"fail"}])"_json);
  EXPECT_EQ(analyze(budget(R"("sources": [{"name": "gone", "site_function_contains": "renamed"}])")).status, 1);
  EXPECT_THAT(analyze(budget(R"("totals": {"max_roots": 340282366920938463463374607431768211455})")).out,
              HasSubstr("the budget is 340282366920938463463374607431768211455\npassed"));

  expect_refusal(budget(R"("totals": {"max_root": 1})"), R"(the nearest is "max_roots")");
  expect_refusal(budget(R"("totals": {"max_roots": -1})"), "whole number");
  expect_refusal(budget(R"("totals": {"max_roots": -5e20})"), "whole number");
  expect_refusal(budget(R"("totals": {"max_roots": 1, "max_roots": 9999})"), "twice");
  expect_refusal(budget(R"("sources": [{"name": "all"}])"), "selector");
  expect_refusal(budget(R"("sources": [],)"), "line 2");
}

TEST_F(Reports, AHostileNameStaysText) {
  const std::string name = "</script><img src=x onerror=1>;\n\x1b[31m\xff";
  box.write("name", name);
  box.must(
      R"sh(g++ -O1 -c $FIXTURES/names/shop.cpp -DROWS=2000 && objcopy --redefine-sym "_Z9load_rowsv=$(cat name)" shop.o
              g++ -pthread shop.o -o shop && tinyprof-run --preload -o r -- ./shop "$(cat name)"
              tinyprof-run --preload -o small -- true)sh");
  for (const auto& [report, kind] : {std::pair("top r", "top_site"),
                                     {"diff small r", "diff_site"},
                                     {"check r --max-peak 1", "check_site"},
                                     {"check r --baseline small --by peak", "check_site"}}) {
    EXPECT_THAT(analyze(report).out,
                AllOf(HasSubstr(R"(;\n\x1b[31m)"), Not(HasSubstr("\x1b")), Not(HasSubstr("\xff"))));
    EXPECT_EQ(rows(report, kind).at(0)["function"], name.substr(0, name.size() - 1) + "\ufffd") << report;
  }
}

json startup_result(std::vector<double> ready_ms, double rss_kib) {
  std::ranges::sort(ready_ms);
  json result{{"status", "complete"}, {"runs", json::array()}};
  const json idle{{"rss_kib", rss_kib}, {"idle_cpu_percent", 0}, {"idle_sample_seconds", ready_ms[0]}};
  for (const double ms : ready_ms) result["runs"].push_back({{"milestones_ms", {{"ready", ms}}}, {"idle", idle}});
  result["summary"] = {{"median_milestones_ms", {{"ready", ready_ms[ready_ms.size() / 2]}}}, {"median_idle", idle}};
  return result;
}

TEST_F(Reports, StartupResultsAreComparedBeyondTheirNoise) {
  const auto check = [&](const json& result) {
    box.write("after.json", result.dump(2));
    return analyze("check after.json --baseline before --tolerance 5%").status;
  };
  box.must("mkdir before");
  box.write("before/startup.json", startup_result({199, 200, 201, 202, 900}, 10'000).dump());
  EXPECT_EQ(check(startup_result({203, 204, 205}, 10'100)), 0);
  EXPECT_EQ(check(startup_result({190, 220, 250}, 10'000)), 0);
  EXPECT_EQ(check(startup_result({200, 201, 202}, 11'000)), 1);
  EXPECT_EQ(check(startup_result({220, 221, 222}, 10'000)), 1);
  EXPECT_EQ(rows("diff before after.json", "startup_figure").at(0)["delta"], 20);
  EXPECT_THAT(analyze("diff before after.json").out, ContainsRegex("ready +201.0 ms +221.0 ms +\\+10.0%"));

  json result = startup_result({100}, 100);
  result["status"] = "failed";
  EXPECT_EQ(check(result), 1);
  result["status"] = "complete";
  result["summary"]["median_milestones_ms"] = {{"renamed", 1}};
  EXPECT_EQ(check(result), 1);
  EXPECT_EQ(check(json::object()), 2);
  box.must("tinyprof-run --preload -o heap -- true");
  expect_refusal("diff heap after.json", "only with another");
}

}  // namespace
}  // namespace tinyprof
