// A word has one value: in the runner's closing lines, run.json, every report, the page and every export.
#include <fmt/core.h>

#include "shared/base/units.h"
#include "tests/exports/readers.h"
#include "tests/exports/trace.h"
#include "tests/support/analyzing.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

struct Recorded {
  const char* name;
  const char* command;
  const char* flags = "--preload";
};

class Agreement : public Analyzing, public testing::WithParamInterface<Recorded> {
 protected:
  [[nodiscard]] uint64_t sum_of(const json& rows, const std::string& key) const {
    uint64_t sum = 0;
    for (const json& row : rows) sum += row.at(key).get<uint64_t>();
    return sum;
  }

  void expect_cost(const std::string& cost, uint64_t value) const {
    SCOPED_TRACE(cost);
    EXPECT_EQ(rows("top rec --by " + cost, "top").at(0)["total"], value);
    EXPECT_EQ(sum_of(rows("top rec --top 1000000 --by " + cost, "top_site"), "value"), value);
    EXPECT_EQ(rows("diff rec rec", "diff").at(0)[cost + "_after"], value);
    EXPECT_EQ(rows(fmt::format("check rec --max-{} 0", cost), "check_limit").at(0)["actual"], value);
    EXPECT_EQ(box.must("tinyprof-analyze export rec --to folded -o - --cost " + cost +
                       R"( | awk '{ sum += $NF } END { printf "%.0f", sum }')"),
              std::to_string(value));
    box.must("tinyprof-analyze export rec --to pprof -o cost.pb.gz --cost " + cost);
    EXPECT_EQ(pprof_total(box, cost, "cost.pb.gz"), value);
  }
};

TEST_P(Agreement, EverySharedFigureIsEqualInAllOutputs) {
  for (const char* name : {"ends", "threads", "turnover", "workers"}) build(name);
  record_as("rec", GetParam().command, GetParam().flags);
  const json figures = overview("rec");
  const uint64_t peak = figures["peak_bytes"];
  const uint64_t leaked = figures["leaked_bytes"];
  const uint64_t calls = figures["calls"];
  const uint64_t rss = figures["peak_rss_bytes"];
  ASSERT_GT(leaked, 0U);

  const std::string closing_lines = box.read("rec.err");
  EXPECT_THAT(closing_lines, HasSubstr(fmt::format(", peak {}, live at the end {}, {} calls", format_bytes(peak),
                                                   format_bytes(leaked), format_count(calls))));
  EXPECT_THAT(closing_lines, HasSubstr("peak RSS " + format_bytes(rss)));
  const json receipt = json::parse(box.read("rec/run.json"));
  EXPECT_EQ(receipt["peak_bytes"], peak);
  EXPECT_EQ(receipt["peak_rss_bytes"], rss);
  EXPECT_EQ(sum_of(receipt["processes"], "runtime_bytes"), figures["runtime_bytes"]);
  uint64_t end_ns = 0;
  for (const json& image : rows("processes rec", "process")) {
    const json& entry = receipt["processes"].at(image["image"].get<size_t>() - 1);
    for (const char* key :
         {"calls", "peak_bytes", "lost_bytes", "leaked_bytes", "peak_rss_bytes", "exit_code", "signal"}) {
      EXPECT_EQ(image.at(key), entry.at(key)) << key;
    }
    end_ns = std::max<uint64_t>(end_ns, image["end_ns"]);
  }
  EXPECT_LE(figures["peak_time_ns"], end_ns);

  expect_cost("peak", peak);
  expect_cost("leaked", leaked);
  if (figures["not_scanned"] == "") expect_cost("lost", figures["lost_bytes"]);
  expect_cost("calls", calls);
  expect_cost("bytes", figures["bytes"]);
  EXPECT_EQ(rows("diff rec rec", "diff").at(0)["rss_after"], rss);
  EXPECT_EQ(rows("check rec --max-rss 0", "check_limit").at(0)["actual"], rss);
  EXPECT_THAT(analyze("rec").out, HasSubstr("RSS     " + format_bytes(rss)));

  const Trace trace = export_trace(box, "rec");
  EXPECT_EQ(trace.attributes.at("tinyprof.peak_bytes"), peak);
  EXPECT_EQ(trace.attributes.at("tinyprof.leaked_bytes"), leaked);
  EXPECT_EQ(trace.attributes.at("tinyprof.peak_rss_bytes"), rss);

  const std::string about = figures["estimated"] == true ? "≈ " : "";
  const std::string lost = figures["lost_bytes"].is_null() ? "unknown" : format_bytes(figures["lost_bytes"]);
  const json page = browse(box, "").at(0);
  json tiles = page.at("totals");
  EXPECT_EQ(tiles["Lost"], lost);
  EXPECT_EQ(tiles["Peak heap"], about + format_bytes(peak));
  EXPECT_EQ(tiles[figures["killed"] == true ? "Live when killed" : "Live at the end"], about + format_bytes(leaked));
  EXPECT_EQ(tiles["Allocations"], about + format_count(calls));
  EXPECT_EQ(tiles["Peak RSS"], format_bytes(rss));
  // These are the sums of its stacks.
  json costs = page.at("costs");
  EXPECT_EQ(costs["peak"], about + format_bytes(peak));
  EXPECT_EQ(costs["leaked"], about + format_bytes(leaked));
  EXPECT_EQ(costs["calls"], about + format_count(calls));
}

INSTANTIATE_TEST_SUITE_P(Programs, Agreement,
                         testing::Values(Recorded{"ls", "ls -l /etc >/dev/null"}, Recorded{"killed", "./ends kill 20"},
                                         Recorded{"unjoined", "./threads unjoined 20"},
                                         Recorded{"tree", "sh -c './workers together 8 & ./threads busy 4; wait'"},
                                         Recorded{"sampled_tree", "sh -c './turnover spike & ./turnover steady; wait'",
                                                  "--preload --sample 64K"}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace tinyprof::test
