// The history of stacks, the rule for steady growth, `timeline`, and the overview's line on growth.
#include <fmt/core.h>

#include <cmath>
#include <map>
#include <random>

#include "analyzer/costs/steady_growth.h"
#include "shared/base/error.h"
#include "shared/metrics/stack_history.h"
#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

using ledger::StackHistory;
using testing::ElementsAre;

TEST(StackHistory, KeepsTheSumOfEachStackAndStepHoweverAddsAreGroupedAndWhereverItIsRestored) {
  constexpr uint64_t step_ns = uint64_t{1} << 27;  // The least power of two that covers 10 s in 128 steps.
  std::mt19937 random(1);
  StackHistory singly;
  StackHistory by_round;
  std::vector<std::map<uint32_t, int64_t>> expected(75);
  for (uint64_t time_ns = 0; time_ns <= 10'000'000'000; time_ns += 10'000'000) {
    std::map<uint32_t, int64_t> round;
    for (int call = 0; call < 5; ++call) {
      const auto stack = static_cast<uint32_t>(random() % 50);
      const int64_t bytes = random() % 2 == 0 ? 8 : -8;
      singly.add(time_ns, stack, bytes);
      round[stack] += bytes;
      expected[time_ns / step_ns][stack] += bytes;
    }
    for (const auto& [stack, bytes] : round) by_round.add(time_ns, stack, bytes);
    if (random() % 10 == 0) by_round = StackHistory(by_round.state());
  }
  StackHistory::State state{step_ns, {}};
  for (const auto& sums : expected) {
    StackHistory::Step& step = state.steps.emplace_back();
    for (const auto& [stack, bytes] : sums) {
      if (bytes == 0) continue;
      step.stacks.push_back(stack);
      step.bytes.push_back(bytes);
    }
  }
  EXPECT_EQ(singly.state(), state);
  EXPECT_EQ(by_round.state(), state);

  singly.extend(UINT64_MAX);
  EXPECT_EQ(StackHistory(singly.state()).state().steps.size(), 128);
}

TEST(StackHistory, RefusesAMalformedState) {
  using State = StackHistory::State;
  for (const State& state : {State{1 << 20, {}}, State{3 << 20, {{}}}, State{uint64_t{1} << 58, {{}}},
                             State{1 << 20, std::vector<StackHistory::Step>(129)}, State{1 << 20, {{{1, 2}, {8}}}},
                             State{1 << 20, {{{2, 2}, {8, 8}}}}}) {
    EXPECT_THROW(StackHistory{state}, Error);
  }
}

// MiB that are live at a time from 0 to 1.
struct Shape {
  const char* name;
  std::function<double(double)> live;
  std::optional<double> growth = {};  // In MiB over the whole time, if it is steady.
};

double tooth(double time, double teeth) { return std::fmod(time * teeth, 1); }
double capacity(double used, double factor) { return std::pow(factor, std::ceil(std::log(used) / std::log(factor))); }
double noise(double time) { return static_cast<double>(std::mt19937(static_cast<uint32_t>(time * 1e6))()) * 0x1p-32; }

TEST(SteadyGrowth, IsToldFromOtherShapesAtAnyNumberOfStepsWithOrWithoutAShutdown) {
  const std::vector<Shape> shapes{
      {"a leak", [](double time) { return 30 * time; }, 30},
      {"a leak beside a load", [](double time) { return 400 + 3 * time; }, 3},
      {"a leak with a load halfway", [](double time) { return 10 * time + (time > 0.5 ? 40 : 0); }, 10},
      {"a leak with a spike", [](double time) { return 30 * time + (time > 0.85 && time < 0.9 ? 200 : 0); }, 30},
      {"a leak that starts halfway", [](double time) { return 30 * std::max(0.0, time - 0.5); }, 30},
      {"a leak in eight chunks", [](double time) { return 4 * std::floor(8 * time); }, 32},
      {"a leak under a sawtooth", [](double time) { return 30 * time + 15 * tooth(time, 9.3); }, 30},
      {"a leak under noise", [](double time) { return 30 * time + 6 * noise(time); }, 30},
      {"a vector that doubles", [](double time) { return capacity(40 * time, 2); }, 40},
      {"a vector that is nearly full", [](double time) { return capacity(63 * time, 2); }, 63},
      {"a vector that grows by half", [](double time) { return capacity(40 * time, 1.5); }, 40},
      {"a leak of a few bytes", [](double time) { return time / 1000; }},
      {"a spike", [](double time) { return time > 0.4 && time < 0.6 ? 100 : 0; }},
      {"a load", [](double time) { return time > 0.7 ? 100 : 0; }},
      {"four loads", [](double time) { return 10 * std::floor(4.5 * time); }},
      {"two teeth", [](double time) { return 30 * tooth(time, 1.98); }},
      {"three teeth", [](double time) { return 30 * tooth(time, 2.98); }},
      {"many teeth", [](double time) { return 30 * tooth(time, 17.3); }},
      {"a batch", [](double time) { return time < 0.7 ? 30 * time : 0; }},
      {"a last phase", [](double time) { return 100 * std::max(0.0, time - 0.85); }},
      {"a cache that is full", [](double time) { return 30 * std::min(time, 0.7); }},
      {"a full cache with noise", [](double time) { return 30 * std::min(time, 0.5) + noise(time); }},
      {"a cache that fills ever more slowly", [](double time) { return 30 - 30 * std::exp(-3 * time); }},
      {"a vector that stops", [](double time) { return capacity(40 * std::min(time, 0.3), 2); }},
      {"noise", [](double time) { return 30 * noise(time); }},
  };
  for (const auto& [name, live, growth] : shapes) {
    for (int steps = 65; steps <= 120; ++steps) {
      std::vector<double> levels;
      for (int step = 1; step <= steps; ++step) levels.push_back(std::round(0x1p20 * live(1.0 * step / steps)));
      for (int freeing = steps % 4; freeing > 0; --freeing) levels.push_back(levels.back() * (freeing - 1) / freeing);
      const auto found = analyzer::steady_growth(levels, 0);
      ASSERT_EQ(found.has_value(), growth.has_value()) << name << " in " << steps;
      if (!found || !growth) continue;
      ASSERT_NEAR(found->bytes_per_step * steps * 0x1p-20, *growth, *growth / 5) << name << " in " << steps;
    }
  }
}

TEST(SteadyGrowth, InASampledRunIsALeakAndNotTheWanderingEstimateOfAFullCache) {
  constexpr uint64_t sample_bytes = 512 << 10;
  std::mt19937 random(1);
  const auto steady_in_100 = [&](int first_samples, unsigned freed_percent, int tries_to_add) {
    int count = 0;
    for (int run = 0; run < 100; ++run) {
      std::vector<double> levels;
      for (int samples = first_samples; levels.size() < 100; levels.push_back(samples * double{sample_bytes})) {
        for (int sample = samples; sample > 0; --sample) samples -= random() % 100 < freed_percent ? 1 : 0;
        for (int attempt = 0; attempt < tries_to_add; ++attempt) samples += random() % 100 == 0 ? 1 : 0;
      }
      count += analyzer::steady_growth(levels, sample_bytes) ? 1 : 0;
    }
    return count;
  };
  EXPECT_GE(steady_in_100(0, 0, 100), 97);
  EXPECT_LE(steady_in_100(100, 2, 200), 1);
}

constexpr uint64_t one_mib = 1 << 20;

// A program of 600 rounds. Stack `one` keeps 50,000 bytes of each until it shuts down. `two` loads 40 MiB. `three` has
// a cache of 100 blocks, and replaces one in each round. `four` has 100 MiB for no time at all.
Lines server_events(uint64_t round_ns = 10'000'000, uint64_t start_ns = 0) {
  Lines events;
  uint64_t time_ns = start_ns;
  int operation = 0;
  const auto call = [&](const char* kind, uint64_t len, int block, int stack) {
    events.push_back(fmt::format("{} len={} allocation_id={} stack_id={} operation_id={} time_ns={}", kind, len, block,
                                 stack, ++operation, time_ns));
  };
  call("alloc", 40 * one_mib, 1, 2);
  for (int round = 0; round < 600; ++round, time_ns += round_ns) {
    call("alloc", 50'000, 1000 + round, 1);
    if (round >= 100) call("free", 100'000, 2000 + round - 100, 3);
    call("alloc", 100'000, 2000 + round, 3);
    if (round != 500) continue;
    call("alloc", 100 * one_mib, 2, 4);
    call("free", 100 * one_mib, 2, 4);
  }
  for (int round = 0; round < 600; ++round) call("free", 50'000, 1000 + round, 1);
  return events;
}

class TimelineReport : public AnalyzerTest {
 protected:
  // The steady ones have a star.
  std::vector<std::string> sites(const std::string& arguments) {
    std::vector<std::string> names;
    for (const json& row : rows("timeline " + arguments, "timeline_site"))
      names.push_back(row.at("function").get<std::string>() + (row.at("steady") == true ? "*" : ""));
    return names;
  }
  double first_rate(const std::string& arguments) {
    return rows("timeline " + arguments, "timeline_site").at(0).at("bytes_per_second");
  }
  uint64_t highest(const std::string& arguments, const char* key) {
    uint64_t most = 0;
    for (const json& row : rows("timeline " + arguments, "timeline_step"))
      most = std::max(most, row.at(key).is_null() ? 0 : row.at(key).get<uint64_t>());
    return most;
  }
};

TEST_F(TimelineReport, PutsFirstTheSiteThatGrowsThoughItIsFreedAtTheEndAndTheOverviewNamesIt) {
  given(own_ledger(server_events()));
  EXPECT_THAT(sites("l.jsonl"), ElementsAre("one*", "four", "two", "three"));
  EXPECT_THAT(rows("timeline l.jsonl", "timeline_site").at(0),
              HasFields(R"({"file":"/src/bench.c","line":10,"end_bytes":0})"));
  EXPECT_NEAR(first_rate("l.jsonl"), 5e6, 5e4);
  EXPECT_EQ(highest("l.jsonl", "heap_bytes"), 140 * one_mib + 501 * 50'000UL + 100 * 100'000UL);
  EXPECT_THAT(rows("timeline l.jsonl", "timeline_step").at(0), HasFields(R"({"time_ns":0,"rss_bytes":null})"));

  const std::string screen = text("timeline l.jsonl --top 3");
  EXPECT_THAT(screen, StartsWith("one (bench.c:10) grows steadily, by 4.8 MiB/s\n"));
  EXPECT_THAT(screen, HasSubstr(" ████████████████████████  two   bench.c:20\n"));
  EXPECT_THAT(screen, HasSubstr("more of the 4 sites"));
  EXPECT_THAT(text("l.jsonl"), HasSubstr("grows   4.8 MiB/s, steadily, in one (bench.c:10)"));
  EXPECT_THAT(rows("l.jsonl", "overview_growth"), ElementsAre(HasFields(R"({"function":"one"})")));
}

TEST_F(TimelineReport, DoesNotJudgeARunThatIsTooShortOrHasNoTimes) {
  given(own_ledger(server_events(1'000'000)));
  EXPECT_THAT(text("timeline l.jsonl"), StartsWith("This is too short a time"));
  EXPECT_THAT(text("l.jsonl"), Not(HasSubstr("grows")));
  given(own_ledger(server_events(0)));
  expect_refusal("timeline l.jsonl", "l.jsonl: MissingTimes");
}

TEST_F(TimelineReport, InAWindowAFullCacheDoesNotSeemToGrow) {
  given(own_ledger(server_events(100'000'000)));
  // The cache replaces all its blocks in just this time.
  const std::string window = "l.jsonl --since 20s --until 30s";
  EXPECT_THAT(sites(window), ElementsAre("one*", "two", "three"));
  EXPECT_NEAR(first_rate(window), 5e5, 1e4);
  EXPECT_EQ(highest(window, "heap_bytes"), 40 * one_mib + 301 * 50'000UL + 100 * 100'000UL);
  EXPECT_THAT(rows("timeline " + window, "timeline_step").at(0), HasFields(R"({"time_ns":20000000000})"));
  EXPECT_THAT(sites(window + " --block-size 60000..1M"), ElementsAre("three"));
  EXPECT_THAT(sites("l.jsonl --block-size 1M.."), ElementsAre("four", "two"));
  EXPECT_THAT(sites("l.jsonl --alloc-fn one --top 1"), ElementsAre("main*"));
}

TEST_F(TimelineReport, SumsASiteOverImagesAndJudgesItWhileTheyLive) {
  const auto add_image = [&](int image, const Lines& events) {
    const ImageFacts facts{.image = image, .pid = 100 + image};
    sandbox.write(fmt::format("run/{}.{}.ledger", facts.pid, image), ledger_text(own_ledger(events, facts)));
  };
  add_image(1, server_events());
  add_image(2, server_events());
  add_image(3, {"alloc len=7 allocation_id=1 stack_id=2 operation_id=1 time_ns=20000000000"});
  EXPECT_THAT(sites("run --top 1"), ElementsAre("one*"));
  EXPECT_NEAR(first_rate("run"), 1e7, 2e5);
  EXPECT_NEAR(first_rate("run --pid 102"), 5e6, 1e5);
  EXPECT_THAT(rows("timeline run", "timeline_step").back(), HasFields(R"({"heap_bytes":7})"));
}

TEST_F(TimelineReport, WeighsTheBlocksOfASampledRun) {
  given(own_ledger(server_events(), {.sample_bytes = 50'000}));
  EXPECT_NEAR(first_rate("l.jsonl"), 5e6 / (1 - std::exp(-1.0)), 1e5);
}

}  // namespace
}  // namespace tinyprof::test
