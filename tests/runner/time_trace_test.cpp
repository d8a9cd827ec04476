// The time trace of Clang 19, in which headers are asynchronous pairs of events.
#include "runner/build_trace/time_trace.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/sandbox.h"

namespace tinyprof::runner {
namespace {

TEST(TimeTrace, APairOfBeginAndEndIsOnePhase) {
  const test::Sandbox box;
  box.write("trace.json", R"({"traceEvents": [
      {"tid":7,"ts":20,"cat":"Source","ph":"b","id":0,"name":"Source","args":{"detail":"inner.h"}},
      {"tid":7,"ts":25,"cat":"Source","ph":"e","id":0,"name":"Source"},
      {"tid":7,"ts":10,"cat":"Source","ph":"b","id":0,"name":"Source","args":{"detail":"outer.h"}},
      {"tid":8,"ts":11,"cat":"Source","ph":"e","id":0,"name":"Source"},
      {"tid":7,"ts":12,"cat":"Source","ph":"e","id":1,"name":"Source"},
      {"tid":7,"ts":30,"cat":"Source","ph":"b","id":0,"name":"Source","args":{"detail":"nested.h"}},
      {"tid":7,"ts":33,"cat":"Source","ph":"e","id":0,"name":"Source"},
      {"tid":7,"ts":50,"cat":"Source","ph":"e","id":0,"name":"Source"},
      {"tid":7,"ts":60,"cat":"Source","ph":"b","id":0,"name":"Source","args":{"detail":"never ended"}},
      {"tid":7,"ts":5,"dur":90,"ph":"X","name":"Frontend"},
      {"tid":9,"ts":0,"dur":40,"ph":"X","name":"Total Source"}]})");
  std::vector<std::string> phases;
  for (const auto& phase : read_time_trace(box.path() / "trace.json", {})) {
    phases.push_back(fmt::format("{} {} {}+{}", phase.name, phase.detail, phase.start_ns, phase.duration_ns));
  }
  EXPECT_THAT(phases, testing::ElementsAre("Source inner.h 20000+5000", "Source nested.h 30000+3000",
                                           "Source outer.h 10000+40000", "Frontend  5000+90000"));
}

}  // namespace
}  // namespace tinyprof::runner
