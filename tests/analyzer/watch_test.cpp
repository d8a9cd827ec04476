// `watch`, in a terminal of tmux's, on a program that does each step when it is told to.
#include <fmt/core.h>

#include "analyzer/definitions/names.h"
#include "analyzer/watch/live_counter.h"
#include "analyzer/watch/site_cache.h"
#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

class Watch : public AnalyzerTest {
 protected:
  // `script` has a shell in the terminal, and the functions of fixtures/watch/terminal.sh.
  void in_terminal(const std::string& script) {
    const Outcome outcome = sandbox.run("source \"$FIXTURES/watch/terminal.sh\"\n" + script);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
};

TEST_F(Watch, FollowsARunFromBeforeItsStartToItsEnd) {
  sandbox.must("cc -g -O0 -fno-builtin \"$FIXTURES/watch/stepper.c\" -o stepper; mkfifo steps");
  in_terminal(R"(
    keys 'tinyprof-analyze watch run --interval 50ms; echo status $?' Enter
    tinyprof-run --preload --quiet -o run -- ./stepper $'\e[2J' <steps &
    exec 3>steps
    shows '8.0 MiB .* load  stepper.c:[0-9]+'
    shows 'heap 8.0 MiB +RSS [0-9.]+ MiB'
    shows 'pid [0-9]+ .*stepper .*x1b\[2J'

    keys z g
    shows '\[growth\]'
    echo -n g >&3
    first_row_is '3.0 MiB +\+3.0 MiB .* remember'
    keys Enter
    shows '^Callers of remember'
    first_row_is '2.0 MiB .* on_post'
    shows '1.0 MiB .* on_get'
    keys Down Enter
    shows '^Callers of remember <- on_get'
    first_row_is '1.0 MiB .* main'
    keys Left Left l
    first_row_is ' load '

    echo -n f >&3
    shows ' 2 processes'
    first_row_is '16.0 MiB +\+16.0 MiB .* work'
    keys p
    first_row_is '27.0 MiB .* all processes'
    keys Down Enter
    shows '^heap 16.0 MiB'
    keys p Up Enter
    shows '^heap 27.0 MiB'

    terminal resize-window -x 30 -y 8
    first_row_is '^  16.0 MiB  work'
    terminal resize-window -x 2 -y 2
    terminal resize-window -x 120 -y 24
    shows 'live. +blocks +growth +growth/s +calls/s'

    exec 3>&-
    wait $!
    shows '^The run ended at'
    keys q
    shows '^status 0'
    is_restored)");
}

TEST_F(Watch, ShowsHostileNamesAsTextAndRestoresTheTerminalAfterCtrlC) {
  const std::string names =
      R"({"symbols":[{"address":101,"frames":[{"function":"%s\u001b[2J\n界","file":"a\r.c","line":1,"column":1}]}]})";
  given(own_ledger({note("symbols", names), "alloc len=100 allocation_id=1 stack_id=1 operation_id=1"}));
  convert_ledger(sandbox.path() / "l.jsonl", sandbox.path() / "l.ledger");
  in_terminal(R"(
    keys 'tinyprof-analyze watch l.ledger; echo status $?' Enter
    first_row_is '100 B +%s\\x1b\[2J\\n界  a\\r.c:1$'
    keys C-c
    shows '^status 0'
    is_restored
    keys 'tinyprof-analyze watch l.jsonl' Enter
    shows 'l.jsonl: InvalidArgument'
    keys 'TERM=dumb tinyprof-analyze watch l.ledger' Enter
    shows 'NoTerminal: .*TERM=dumb')");
}

TEST_F(Watch, NeedsATerminalAndAFile) {
  expect_refusal("watch run", "NoTerminal: watch needs a terminal");
  expect_refusal("watch -", "-: InvalidArgument");
  expect_refusal("watch run --interval 0", "InvalidArgument");
}

TEST(LiveCounter, GivesGrowthSinceItsStartAndRatesOfTheLastFiveToTenSeconds) {
  constexpr uint64_t second = 1'000'000'000;
  const analyzer::ReplayResult ledger;
  const ledger::Event event;
  const analyzer::Block block{.len = 100, .stack = 1};
  analyzer::LiveCounter counter(0);
  counter.begin(ledger);
  uint64_t key = 0;
  const auto allocate = [&] { counter.heap_changed({.event = event, .key = ++key, .after = &block}); };
  allocate();
  counter.start(50 * second);
  for (uint64_t now = 51; now <= 70; ++now) {
    if (now <= 58) allocate();
    counter.advance(now * second);
    if (now != 58) continue;
    EXPECT_EQ(counter.figures(1), (analyzer::LiveFigures{900, 9, 800, 100, 1}));
  }
  EXPECT_EQ(counter.figures(1), (analyzer::LiveFigures{900, 9, 800, 0, 0}));
}

TEST(Names, AnAddressThatHadNoNameGetsTheOneThatArrivesLater) {
  analyzer::Names names;
  EXPECT_EQ(names.frames(16).front().function, "0x10");
  ledger::SymbolsNote symbols;
  symbols.symbols.emplace_back().address = 16;
  symbols.symbols.back().frames.emplace_back().function = "late";
  names.add_symbols(ledger::to_note(symbols), "");
  EXPECT_EQ(names.frames(16).front().function, "late");
}

TEST(Names, AProvisionalNameLastsUntilTheFullOneArrives) {
  analyzer::Names names;
  const auto name = [&](uint64_t address, const ledger::SourceFrame& frame) {
    ledger::SymbolsNote note;
    note.symbols.push_back({address, {frame}});
    names.add_symbols(ledger::to_note(note), "");
  };
  name(16, {"load", "", 0, 0});
  EXPECT_EQ(names.frames(16).front().line, 0);
  name(32, {"other", "", 0, 0});
  EXPECT_EQ(names.frames(16).front().function, "load");
  name(16, {"load", "stepper.c", 9, 0});
  EXPECT_EQ(names.frames(16).front().line, 9);
}

TEST(SiteCache, ASiteThatWasOpenedBeforeItsFullNameKeepsItsCallers) {
  analyzer::ReplayResult ledger;
  const ledger::FrameTree tree{{}, {32, 0}, {16, 1}};
  ledger.stacks.define({.id = 1, .leaf = 2}, tree);
  analyzer::LiveCounter counter(0);
  counter.begin(ledger);
  const ledger::Event event;
  const analyzer::Block block{.len = 100, .stack = 1};
  counter.heap_changed({.event = event, .key = 1, .after = &block});
  const Wrappers wrappers;
  analyzer::Places places;
  const auto place_after = [&](std::vector<uint32_t> path) {
    return analyzer::SiteCache(ledger, counter, wrappers, places).place_after(1, path);
  };
  const auto name = [&](uint64_t address, const ledger::SourceFrame& frame) {
    ledger.names.add_symbols(ledger::to_note(ledger::SymbolsNote{{{address, {frame}}}}), "");
  };

  const uint32_t unnamed = place_after({}).value_or(0);
  name(16, {"remember", "", 0, 0});
  const uint32_t provisional = place_after({}).value_or(0);
  name(16, {"remember", "stepper.c", 9, 0});
  name(32, {"on_get", "stepper.c", 20, 0});
  const uint32_t full = place_after({}).value_or(0);
  ASSERT_EQ(places.size(), 3);
  for (const uint32_t opened : {unnamed, provisional, full})
    EXPECT_EQ(places[place_after({opened}).value_or(0)].function, "on_get");
  analyzer::Place other;
  other.function = "forget";
  other.named = true;
  EXPECT_EQ(place_after({places.number_of(other)}), std::nullopt);
}

}  // namespace
}  // namespace tinyprof::test
