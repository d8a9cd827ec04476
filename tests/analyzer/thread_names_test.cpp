// `--thread`, and the groups of threads.
#include <fmt/core.h>

#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

using testing::ElementsAre;

class ThreadNames : public AnalyzerTest {
 protected:
  static std::string name(int thread, const char* how, const char* text) {
    return note("thread", fmt::format(R"({{"thread":{},"how":"{}","name":"{}"}})", thread, how, text));
  }
  std::string allocate(int thread, int len) {
    return fmt::format("alloc len={} allocation_id={} thread={} stack_id=1 operation_id={}", len, ++blocks_, thread,
                       ++operations_);
  }
  std::string release(int thread, int block, int len) {
    return fmt::format("free len={} allocation_id={} thread={} stack_id=1 operation_id={}", len, block, thread,
                       ++operations_);
  }

  // Thread 7 has two names, and then its id goes to a thread that is never named. Thread 8 frees a block of 7's.
  void given_threads() {
    given(own_ledger({name(7, "inherited", "app"), allocate(7, 1), name(7, "renamed", "load"), allocate(7, 20),
                      name(7, "renamed", "save"), allocate(7, 300), name(8, "named", "load"), allocate(8, 4000),
                      release(8, 3, 300), name(7, "inherited", "app"), allocate(7, 50000)}));
  }
  json total(const std::string& flags) { return rows("top l.jsonl " + flags, "top").at(0).at("total"); }

 private:
  int blocks_ = 0;
  int operations_ = 0;
};

TEST_F(ThreadNames, ABlockCountsUnderTheNameAtTheTimeOrElseTheFirstThatIsGiven) {
  given_threads();
  for (const char* recording : {"l.jsonl", "- <l.jsonl"}) {
    EXPECT_THAT(rows(fmt::format("top {} --by bytes --group thread-name", recording), "top_site"),
                ElementsAre(HasFields(R"({"thread_name":"app","value":50000})"),
                            HasFields(R"({"thread_name":"load","value":4021})"),
                            HasFields(R"({"thread_name":"save","value":300})")));
  }
  EXPECT_THAT(rows("top l.jsonl --by bytes --group thread", "top_site"),
              ElementsAre(HasFields(R"({"thread":7,"thread_name":"app","value":50000})"),
                          HasFields(R"({"thread":8,"thread_name":"load","value":4000})"),
                          HasFields(R"({"thread":7,"thread_name":"save","value":321})")));
  EXPECT_THAT(text("top l.jsonl --group thread"), HasSubstr("thread 8 load"));
}

TEST_F(ThreadNames, TheFilterKeepsBlocksByWhoAllocatedThem) {
  given_threads();
  EXPECT_EQ(total("--by bytes --thread ^l*d$"), 4021);
  EXPECT_EQ(total("--by calls --thread load --thread sav"), 4);
  EXPECT_EQ(total("--by peak --thread save"), 300);
  EXPECT_EQ(total("--by leaked --thread save"), 0);
  EXPECT_EQ(folded("leaked", "l.jsonl --thread app"), "main;one 50000\n");
  EXPECT_THAT(rows("diff l.jsonl l.jsonl --thread load", "diff").at(0), HasFields(R"({"bytes_after":4021})"));
  EXPECT_THAT(text("top l.jsonl --thread load"), HasSubstr(" --thread load --match"));
}

TEST_F(ThreadNames, ARenameDoesNotMakeABlockTemporary) {
  given(own_ledger({name(7, "named", "a"), allocate(7, 1), name(7, "renamed", "b"), allocate(7, 2), release(7, 1, 1),
                    name(7, "renamed", "a"), release(7, 2, 2)}));
  EXPECT_THAT(rows("top l.jsonl --by temporary --group thread-name", "top_site"),
              ElementsAre(HasFields(R"({"thread_name":"b","value":1})")));
}

TEST_F(ThreadNames, WhatCannotBeMeasuredIsRefused) {
  given_threads();
  expect_refusal("check l.jsonl --max-peak 1G --thread load --thread lod",
                 R"(l.jsonl: UnknownThread: no thread's name matches "lod"; the names are "app", "load", "save")");
  expect_refusal("check l.jsonl --max-rss 1G --thread load", "InvalidArgument: --max-rss is about whole processes");
  expect_refusal("top - --thread load <l.jsonl", "InvalidArgument: --thread reads the ledger twice");
  expect_refusal("export l.jsonl --to jsonl -o - --thread load", "InvalidArgument: --thread goes with");
  EXPECT_THAT(rows("check l.jsonl --baseline l.jsonl --thread load", "check_skipped"),
              testing::Contains(HasFields(R"({"cost":"rss"})")));

  given(own_ledger({"alloc len=1 allocation_id=1 thread=7 stack_id=1 operation_id=1"}));
  expect_refusal("check l.jsonl --max-peak 1G --thread '*'", "l.jsonl: MissingThreadNames");
  expect_refusal("top l.jsonl --group thread-name", "l.jsonl: MissingThreadNames");
  EXPECT_THAT(rows("top l.jsonl --group thread", "top_site"),
              ElementsAre(HasFields(R"({"thread":7,"thread_name":null})")));
}

TEST_F(ThreadNames, ANameIsTextAndMayBeEmpty) {
  given(own_ledger({name(7, "named", R"(\u001b[2J\n')"), allocate(7, 20), name(8, "named", ""), allocate(8, 1)}));
  const std::string report = text("top l.jsonl --by bytes --group thread-name");
  EXPECT_THAT(report, testing::AllOf(HasSubstr(R"(\x1b[2J\n')"), HasSubstr("(empty name)"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(sandbox.must(report.substr(report.find("Next: ") + 6)), StartsWith("bytes: 20 B"));
  EXPECT_THAT(analyze("top l.jsonl --thread x").err, Not(HasSubstr("\x1b")));
  EXPECT_EQ(total("--thread '^$'"), 1);
  EXPECT_EQ(total("--thread '*'"), 21);
}

}  // namespace
}  // namespace tinyprof::test
