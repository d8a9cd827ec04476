// What the rules of LeakSanitizer and of memcheck take out of `lost`, `reachable` and `leaked`.
#include "tests/analyzer/analyzer_fixture.h"
#include "tests/analyzer/scan_text.h"

namespace tinyprof::test {
namespace {

class Suppressions : public AnalyzerTest {
 protected:
  static constexpr int all_lost = 4879;

  Suppressions() { given(own_ledger(lost_document())); }

  json figures_with(const std::string& rules) {
    sandbox.write("s", rules);
    return overview("l.jsonl --suppressions s");
  }
  json lost_with(const std::string& rules) { return figures_with(rules)["lost_bytes"]; }
  static std::string entry(const std::string& lines) { return "{\n a name\n Memcheck:Leak\n" + lines + "\n}\n"; }
};

TEST_F(Suppressions, WhatASuppressedBlockLeadsToIsSuppressedToo) {
  EXPECT_EQ(lost_with("leak:two"), 9);
  EXPECT_EQ(lost_with("leak:three"), 800);
  EXPECT_EQ(lost_with("leak:four"), all_lost - 70);
  EXPECT_THAT(figures_with("leak:one"), HasFields(R"({"lost_bytes":4879,"reachable_bytes":5000,"leaked_bytes":4879})"));
  sandbox.write("s", "leak:nothing\nleak:two");
  EXPECT_THAT(rows("leaks l.jsonl --suppressions s", "suppression").at(1), HasFields(R"({"bytes":4870,"blocks":4})"));
  EXPECT_EQ(rows("top l.jsonl --by lost --group thread --suppressions s", "top_site").size(), 1U);
}

TEST_F(Suppressions, APatternMatchesTheCalledFunction) {
  EXPECT_THAT(figures_with("leak:calloc"), HasFields(R"({"lost_bytes":9,"leaked_bytes":9079})"));
  EXPECT_EQ(lost_with("leak:operator new"), all_lost - 70);
  EXPECT_EQ(lost_with("leak:realloc"), all_lost);
}

TEST_F(Suppressions, MemchecksLinesMatchFromTheCalledFunctionOutwards) {
  for (const char* lines : {"fun:calloc", "fun:?alloc\nfun:two\nfun:main", "...\nfun:t*o", "obj:*\nsrc:bench.c:20",
                            "obj:*/vgpreload_*\n...\nsrc:ben*:20\n...\nfun:main\n..."}) {
    EXPECT_EQ(lost_with(entry(lines)), 9) << lines;
  }
  for (const char* lines : {"fun:two", "fun:calloc\nfun:main", "fun:calloc\nfun:tw", "...\nfun:main\nfun:*",
                            "...\nsrc:bench.c:21", "...\nsrc:/src/bench.c", "...\nfun:[t]wo", "fun:_Znwm"}) {
    EXPECT_EQ(lost_with(entry(lines)), all_lost) << lines;
  }
  EXPECT_EQ(lost_with(entry("fun:_Znam")), all_lost - 70);
}

TEST_F(Suppressions, MemchecksKindsLimitWhatARuleHides) {
  const auto with_kinds = [&](const std::string& kinds, const std::string& function) {
    return figures_with(entry("match-leak-kinds: " + kinds + "\n...\nfun:" + function));
  };
  EXPECT_THAT(with_kinds("reachable", "main"),
              HasFields(R"({"lost_bytes":4879,"reachable_bytes":0,"leaked_bytes":4879})"));
  EXPECT_THAT(with_kinds("definite", "main"),
              HasFields(R"({"lost_bytes":0,"reachable_bytes":5000,"leaked_bytes":5000})"));
  EXPECT_EQ(with_kinds("possible", "main")["lost_bytes"], all_lost);
  EXPECT_EQ(with_kinds("none", "main")["lost_bytes"], all_lost);
  EXPECT_EQ(with_kinds("definite", "three")["lost_bytes"], all_lost - 9);
  EXPECT_EQ(with_kinds("indirect", "three")["lost_bytes"], all_lost - 4000);
  EXPECT_EQ(with_kinds("definite,indirect", "three")["lost_bytes"], 800);

  given(own_ledger({block(1, 1, 8)}));  // With no scan, any block may be lost.
  EXPECT_EQ(with_kinds("reachable", "main")["leaked_bytes"], 8);
  EXPECT_EQ(with_kinds("all", "main")["leaked_bytes"], 0);
}

TEST_F(Suppressions, MangledSymbolsMatchDemangledNames) {
  given(own_ledger({stack_line(5, "300,300,200"),
                    note("symbols", R"json({"symbols":[{"address":300,"frames":[{"function":"app::Pool::grow"},)json"
                                    R"json({"function":"app::Pool::take(int) const"}]}]})json"),
                    block(1, 5, 8, "call=new"), lost_block(1, 5), scan(1, "exit")}));
  for (const char* symbol : {"_ZNK3app4Pool4takeEi", "_ZNK3app4Pool4take*", "_ZN*Pool*4takeEi", "*4Pool4take*", "grow",
                             "grow<int, 2>", "_ZN3app4Pool4growEv"}) {
    EXPECT_EQ(lost_with(entry(std::string("fun:_Znw?\n...\nfun:") + symbol)), 0) << symbol;
  }
  for (const char* symbol : {"_ZNK3app4Pool4takeEl", "_ZN3app4Heap*", "_ZN*4giveE*", "take"}) {
    EXPECT_EQ(lost_with(entry(std::string("...\nfun:") + symbol)), 8) << symbol;
  }
}

TEST_F(Suppressions, OtherEntriesAreSkippedAndOddSpacingIsRead) {
  EXPECT_EQ(lost_with("{\nx\nMemcheck:Param\nwrite(buf)\nfun:calloc\n}\n{\ny\nHelgrind:Leak\nfun:calloc\n}\n"),
            all_lost);
  EXPECT_EQ(lost_with("\xef\xbb\xbf# Known.\r\n\r\n\t{ \r\n x \r\n drd,Memcheck : Leak\r\n\r\n # Why.\r\n"
                      "match-leak-kinds : possible , definite\r\n fun: calloc \r\n}\r\nleak:three"),
            0);
}

TEST_F(Suppressions, AFaultNamesItsFileAndLine) {
  for (const auto& [rules, line] : {std::pair<std::string, int>("\n{\nx\nMemcheck:Leak\nfun:f\n", 2),
                                    {"{\nx\nMemcheck:Leak\n{\n}", 1},
                                    {entry("..."), 1},
                                    {entry("fun:f\nfunc:g"), 5},
                                    {entry("match-leak-kinds: lost\nfun:f"), 4},
                                    {entry("src:a.c:x"), 4},
                                    {"{\nMemcheck:Leak\nfun:f\n}", 3},
                                    {"leak:f\n}", 2}}) {
    sandbox.write("s", rules);
    expect_refusal("leaks l.jsonl --suppressions s", fmt::format("s:{}: InvalidSuppression", line));
  }
}

}  // namespace
}  // namespace tinyprof::test
