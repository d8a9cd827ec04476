// Properties of the reports over generated ledgers. The reports run in this process, since there are thousands.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cstdlib>

#include "analyzer/cli/app.h"
#include "shared/base/error.h"
#include "tests/analyzer/model.h"
#include "tests/support/json_lines.h"

namespace tinyprof::test {
namespace {

using Flags = analyzer::Invocation::Values;

class Properties : public testing::Test {
 protected:
  // Seeded, unless the caller has chosen otherwise.
  static void SetUpTestSuite() { setenv("RC_PARAMS", "seed=1 max_success=100 max_size=80", 0); }

  static uint64_t below(uint64_t limit) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<uint64_t>(0, limit));
  }

  // Writes a generated ledger as l.jsonl and l.ledger, and returns its events.
  std::vector<ledger::Event> generate() {
    std::vector<Step> steps;
    for (const uint64_t bits : *rc::gen::container<std::vector<uint64_t>>(
             rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()))) {
      steps.push_back({uint8_t(bits), uint8_t(bits >> 8), uint8_t(bits >> 16), uint16_t((bits >> 24) % 40)});
    }
    std::vector<ledger::Event> events = run_program(steps);
    sandbox.write("l.jsonl",
                  ledger_text(own_ledger(Lines{"scope.enter scope_id=1 scope=root/a"} + event_lines(events))));
    convert_ledger(sandbox.path() / "l.jsonl", sandbox.path() / "l.ledger");
    return events;
  }

  std::string report(const std::string& name, const std::string& file, Flags flags = {}) {
    const analyzer::Subcommand& command =
        *std::ranges::find(analyzer::all_commands(), name, &analyzer::Subcommand::name);
    flags["RECORDING"] = {sandbox.path() / file};
    flags["--format"] = {"jsonl"};
    Flags fallbacks;
    for (const analyzer::Flag& flag : command.flags) {
      if (!flag.fallback.empty()) fallbacks[flag.name] = {flag.fallback};
    }
    analyzer::Output out(sandbox.path() / "report");
    command.run(analyzer::Invocation(flags, fallbacks, out));
    out.finish();
    return sandbox.read("report");
  }

  std::string exported(const std::string& format, const std::string& file, Flags flags = {}) {
    flags["--to"] = {format};
    flags["--output"] = {sandbox.path() / "exported"};
    report("export", file, flags);
    return sandbox.read("exported");
  }

  std::string every_report(const std::string& file) {
    return report("overview", file) + report("roots", file, {{"--selection", {"all"}}}) +
           report("operations", file, {{"--layer", {"all"}}}) + report("processes", file) + exported("folded", file);
  }

  // Picks a window, and gives its flags.
  static Flags pick(ModelWindow& window, size_t events) {
    constexpr uint64_t seq_of_first = 5;  // After the start, two notes and the scope.
    Flags flags;
    if (below(2) == 1) {
      window.first = below(events + 1);
      window.last = window.first + below(events + 1);
      flags["--from-seq"] = {std::to_string(window.first + seq_of_first)};
      flags["--to-seq"] = {std::to_string(window.last + seq_of_first)};
    }
    window.scoped = below(3) == 2;
    if (window.scoped) flags["--scope"] = {"root/a"};
    return flags;
  }

  Sandbox sandbox;
};

TEST_F(Properties, EveryCostOfEveryStackIsTheModels) {
  EXPECT_TRUE(rc::check([&] {
    const std::vector<ledger::Event> events = generate();
    ModelWindow window;
    Flags flags = pick(window, events.size());
    std::map<std::string, Figures> expected;  // In the order of the names, as folded stacks are.
    uint32_t stack = 0;
    for (const std::string name : {"one", "two", "three", "four"})
      expected[name] = model_costs(events, window, ++stack);

    for (const std::string cost : {"calls", "bytes", "peak", "leaked", "temporary", "mappings", "mapped", "growth"}) {
      std::string lines;
      for (auto& [name, costs] : expected) {
        if (costs[cost] != 0) lines += fmt::format("main;{} {}\n", name, costs[cost]);
      }
      flags["--cost"] = {cost};
      RC_ASSERT(cost + exported("folded", "l.ledger", flags) == cost + lines);
    }
  }));
}

TEST_F(Properties, TheTotalsOfRootsAreTheModels) {
  EXPECT_TRUE(rc::check([&] {
    const std::vector<ledger::Event> events = generate();
    ModelWindow window;
    Flags flags = pick(window, events.size());
    flags["--selection"] = {"all"};
    flags["--strict"] = {"true"};
    const nlohmann::json summary = json_lines(report("roots", "l.jsonl", flags)).at(0);
    const Figures expected = model_roots(events, window);
    Figures actual;
    for (const auto& [key, value] : expected) actual[key] = summary.at(key);
    RC_ASSERT(actual == expected);
  }));
}

TEST_F(Properties, PackedAndJsonlGiveIdenticalReportsAndRoundTrip) {
  sandbox.write("program", std::string(program_content));
  EXPECT_TRUE(rc::check([&] {
    generate();
    const std::string expected = every_report("l.jsonl");
    RC_ASSERT(every_report("l.ledger") == expected);
    sandbox.write("again.jsonl", exported("jsonl", "l.ledger", {{"--binary", {sandbox.path() / "program"}}}));
    RC_ASSERT(every_report("again.jsonl") == expected);
  }));
}

TEST_F(Properties, AnyPrefixThatHoldsTheStartButNotTheStopIsIncomplete) {
  EXPECT_TRUE(rc::check([&] {
    generate();
    const std::string whole = sandbox.read("l.jsonl");
    const size_t shortest = whole.find('\n', whole.find("trace.start"));
    const size_t longest = whole.size() - 2;  // The stop lacks its closing brace.
    for (const size_t length : {shortest, shortest + below(longest - shortest), longest}) {
      sandbox.write("cut", whole.substr(0, length));
      for (const std::string name : {"validate", "overview", "roots"}) {
        RC_ASSERT(json_lines(report(name, "cut")).at(0).at("integrity") == "incomplete");
      }
    }
  }));
}

TEST_F(Properties, AnyFlippedByteOfAPackedLedgerIsCaughtOrChangesNothing) {
  EXPECT_TRUE(rc::check([&] {
    generate();
    const std::string expected = report("roots", "l.ledger", {{"--strict", {"true"}}});
    for (int round = 0; round < 10; ++round) {
      std::string bytes = sandbox.read("l.ledger");
      bytes[below(bytes.size())] ^= static_cast<char>(1 + below(255));
      sandbox.write("flipped", bytes);
      std::string actual;
      try {
        actual = report("roots", "flipped", {{"--strict", {"true"}}});
      } catch (const Error&) {
        continue;
      }
      RC_ASSERT(actual == expected);
    }
  }));
}

}  // namespace
}  // namespace tinyprof::test
