// What the page says of a recording: its verdict, its totals and its answers.
#include "tests/exports/page.h"

#include "tests/exports/phases.h"

namespace tinyprof::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

TEST_F(Page, ShowsEveryCostAsTheCommandLineDoes) {
  phases::build(box);
  phases::record(box);
  const Json views = browse(box, "cost=calls cost=leaked cost=resident cost=growth 'within=#sites site'");

  const Json& first = views.at(0);
  EXPECT_THAT(text(first, "verdict"), StartsWith("Complete."));
  EXPECT_EQ(first.at("tone"), "good");
  EXPECT_EQ(first.at("totals").at("Peak heap"), "3.9 MiB");
  EXPECT_EQ(first.at("totals").at("Live at the end"), "117.2 KiB");
  EXPECT_EQ(first.at("totals").at("Allocations"), "6,014");
  EXPECT_NEAR(width(first, "hold_large"), 4e6 / phases::peak, 0.002);
  EXPECT_THAT(text(frame(first, "hold_large"), "title"), HasSubstr("phases.c:23"));
  EXPECT_THAT(Texts(first.at("causal")), Contains(ContainsRegex("^hold_large.*malloc 4 calls.*mmap 4 calls")));
  EXPECT_THAT(sites(views.at(1)), ElementsAre("churn 5,000", "take_small 1,000", "keep_late 10", "hold_large 4"));
  for (int view = 0; view < 5; ++view) expect_equal_to_its_command(views.at(view));
  EXPECT_TRUE(std::ranges::is_sorted(sites(views.at(5))));
}

TEST_F(Page, OpensOnTheSnapshotThatTheOverviewPicks) {
  box.must("c++ -O2 -g -I$SOURCE/include $SOURCE/examples/sessions.cpp -o sessions");
  record_as("rec", "./sessions");
  const Json views = browse(box, "'within=#resident trimmed' reload");
  EXPECT_THAT(text(views.at(0), "snapshot"), StartsWith("At the mark \"quiet\""));
  EXPECT_THAT(text(views.at(0), "resident"), AllOf(HasSubstr("pinned by audit"), Not(HasSubstr("malloc_trim"))));
  const std::string reason = rows("overview rec", "overview_resident").at(0)["reason"];
  EXPECT_THAT(Texts(views.at(0).at("findings")), Contains(StartsWith(reason)));
  EXPECT_THAT(text(views.at(2), "snapshot"), StartsWith("At the mark \"trimmed\""));
}

TEST_F(Page, SaysThatARunWasKilled) {
  record_fixture("figures/ends.c", "kill 20");
  const Json view = browse(box, "theme=dark").at(1);
  EXPECT_EQ(view.at("tone"), "bad");
  EXPECT_THAT(text(view, "verdict"), AllOf(StartsWith("Killed"), HasSubstr("SIGKILL"), Not(HasSubstr("Complete"))));
  EXPECT_EQ(view.at("totals").at("Live when killed"), "20.0 MiB");
  EXPECT_EQ(view.at("totals").at("Lost"), "unknown");
}

TEST_F(Page, CallsAnUnseenHeapUnknownAndDrawsRssToItsLastSample) {
  box.must(
      "echo 'int main(void) { char* b = memset(malloc(40 << 20), 1, 40 << 20); usleep(200000); free(b); "
      "usleep(200000); }' | "
      "cc -static -include stdlib.h -include string.h -include unistd.h -fno-builtin -x c - -o program");
  record_as("rec", "./program");
  const Json view = browse(box, "").at(0);
  for (const char* name : {"Lost", "Peak heap", "Live at the end", "Allocations", "Allocated"})
    EXPECT_EQ(view.at("totals").at(name), "unknown");
  EXPECT_THAT(text(view, "verdict"), StartsWith("Incomplete."));
  EXPECT_EQ(view.at("costs"), Json::object());
  EXPECT_THAT(Texts(view.at("legend")),
              ElementsAre(StartsWith("At "), ContainsRegex("^RSS ([0-9.]+ KiB|[0-9].[0-9] MiB)$")));
}

TEST_F(Page, MarksEveryEstimate) {
  record_fixture("figures/turnover.c", "spike", "--sample 64K");
  for (const Json& view : browse(box, "zoom=main drag=0.1..0.9 cost=allocated")) {
    EXPECT_EQ(view.at("tone"), "doubtful");
    EXPECT_THAT(sites(view), Each(HasSubstr(" ≈ ")));
    EXPECT_THAT(text(view, "detail"), StartsWith("≈ "));
    EXPECT_THAT(Texts(view.at("legend")), Contains(StartsWith("Heap ≈ ")));
    EXPECT_THAT(view.at("costs").at("calls").get<std::string>(), StartsWith("≈ "));
    expect_equal_to_its_command(view, "≈ ");
  }
}

TEST_F(Page, ShowsWhatIsLostAndWhatRetainsTheRest) {
  record_fixture("figures/lost_document.c", "lose", "--scan retainers");
  const Json views = browse(box, "cost=lost cost=reachable 'within=#leaks add_page' width=400");
  EXPECT_EQ(views.at(0).at("totals").at("Lost"), "98.4 KiB");
  EXPECT_THAT(Texts(views.at(0).at("findings")), Contains(StartsWith("98.4 KiB is lost in or through")));
  EXPECT_THAT(text(views.at(0), "leaks"),
              AllOf(HasSubstr("800 B in 1 block"), HasSubstr("Through it: 97.7 KiB in 100 blocks from add_page")));
  EXPECT_THAT(Texts(views.at(0).at("retainers")),
              ElementsAre(ContainsRegex("^tables.* 9.5 MiB$"), ContainsRegex("from init_tables.* 9.5 MiB$")));
  EXPECT_NEAR(width(views.at(1), "add_page"), 100'000.0 / 100'800, 0.002);
  EXPECT_NEAR(width(views.at(2), "init_tables"), 1, 0.002);
  EXPECT_THAT(sites(views.at(3)), ElementsAre("add_page 97.7 KiB"));
}

TEST_F(Page, NamesTheSiteThatGrowsSteadily) {
  box.write("grow.c", R"(#include <stdlib.h>
    #include <unistd.h>
    void* volatile kept;
    void remember(void) { kept = malloc(100000); }
    int main(void) { for (int step = 0; step < 150; ++step) remember(), usleep(10000); })");
  box.must("cc -g grow.c -o grow");
  record_as("rec", "./grow");
  const Json views = browse(box, "'within=#growth from'");
  const double rate = rows("timeline rec", "timeline_site").at(0)["bytes_per_second"];
  EXPECT_THAT(Texts(views.at(0).at("growth")),
              ElementsAre(StartsWith("+" + format_bytes(std::llround(rate)) + "/s remember grow.c:4")));
  EXPECT_THAT(sites(views.at(1)), ElementsAre(StartsWith("remember +")));
  expect_equal_to_its_command(views.at(1));
}

TEST_F(Page, AddsUpThreadsByName) {
  record_fixture("figures/named_threads.c", "names reader writer reader");
  const Json views = browse(box, "cost=leaked 'within=#threads writer'");
  const std::vector<Json> names = rows("top rec --by leaked --group thread-name", "top_site");
  ASSERT_GE(names.size(), 2U);
  for (const Json& row : names) {
    EXPECT_EQ(views.at(1).at("threads").at(text(row, "thread_name")), format_bytes(row["value"]));
    if (row["thread_name"] == "writer")
      EXPECT_THAT(sites(views.at(2)), ElementsAre("take " + format_bytes(row["value"])));
  }
}

TEST_F(Page, TellsPythonFramesFromNativeOnes) {
  box.write("job.py", "def load():\n    return bytearray(30_000_000)\n\n\nrows = load()\n");
  record_as("rec", "/usr/bin/python3 job.py");
  const Json views = browse(box, "'press=Fold libraries' theme=dark");
  EXPECT_EQ(frame(views.at(0), "load").at("kind"), "python");
  EXPECT_EQ(frame(views.at(0), "load").at("depth"), 2);
  EXPECT_THAT(text(frame(views.at(0), "load"), "title"), HasSubstr("job.py:2"));
  EXPECT_EQ(views.at(1).at("frames").back().at("kind"), "native library");
}

TEST_F(Page, SaysWhenTheCauseLiesBeyondItsFrames) {
  box.must(
      "cc -O1 -fno-builtin -fno-asynchronous-unwind-tables -fomit-frame-pointer $FIXTURES/exports/callers.c -o "
      "program");
  record_as("rec", "./program");
  EXPECT_THAT(Texts(browse(box, "").at(0).at("warnings")),
              ElementsAre(StartsWith("100% of peak is in stacks that were cut short")));
}

TEST_F(Page, RoundsSizesAsTheReportsDo) {
  // The peak is 6 bytes short of 1 MiB, and 34.25 KiB stay live.
  box.must(
      "echo 'int main(void) { free(malloc(1048570)); return !malloc(35072); }' | "
      "cc -include stdlib.h -fno-builtin -x c - -o program && tinyprof-run --preload -o rec -- ./program");
  EXPECT_THAT(box.must("tinyprof-analyze rec"), AllOf(HasSubstr("1.0 MiB"), HasSubstr("34.2 KiB")));
  const Json view = browse(box, "").at(0);
  EXPECT_EQ(view.at("totals").at("Peak heap"), "1.0 MiB");
  EXPECT_EQ(view.at("totals").at("Live at the end"), "34.2 KiB");
  EXPECT_THAT(view.dump(), Not(HasSubstr("1024")));
}

TEST_F(Page, KeepsHostileNamesAsText) {
  phases::record_hostile(box);
  for (const char* writer : {"export rec", "diff rec rec"}) {
    const Json views = browse(box, "cost=leaked 'search=<img' press=Next reload", writer);
    EXPECT_THAT(text(views.at(4), "detail"), HasSubstr(phases::hostile_shown));
    for (const Json& view : views) EXPECT_EQ(view.at("images"), 0);
  }
}

TEST_F(Page, HasSourceLinesOnlyWhenAskedAndOnlyFromThatFolder) {
  record_fixture("exports/callers.c");
  const std::string comment = "A comment that only the source has";
  EXPECT_THAT(box.must("tinyprof-analyze export rec --to html -o -"), Not(HasSubstr(comment)));
  box.must(
      R"(mkdir copy links && sed 's/$/\r/; s|bytes); /|bytes); </script><img src=x> /|' $FIXTURES/exports/callers.c >copy/callers.c)");
  const Json view = browse(box, "open=make_buffer", "export rec --source copy").at(1);
  EXPECT_THAT(Texts(view.at("source")),
              Contains(ContainsRegex("^15 void. make_buffer.* </script><img src=x> .. " + comment)));
  EXPECT_EQ(view.at("images"), 0);

  box.must("ln -s ../copy/callers.c links/");
  const Outcome linked = analyze("export rec --source links --to html -o -");
  EXPECT_THAT(linked.out, Not(HasSubstr(comment)));
  EXPECT_THAT(linked.err, HasSubstr("no source lines"));
  expect_refusal("export rec --source nowhere --to html -o page.html", "--source takes a folder");
}

TEST_F(Page, ComparesTwoRecordings) {
  record_fixture("exports/callers.c");
  box.must(
      "mv rec before; sed '1s/^/\\n\\n/; s/(5000)/(8000)/; s/(100000))/(60000))/; s/  copy_name();//' "
      "$FIXTURES/exports/callers.c >edited.c && cc -g -fno-builtin edited.c -o program");
  record_as("after", "./program");
  const Json views = browse(box, "cost=bytes theme=dark zoom=leaky_caller width=400", "diff before after");
  const Json& view = views.at(1);
  EXPECT_THAT(Texts(view.at("compared")), Contains("leaked 4.8 MiB 7.6 MiB +2.9 MiB +60.0%"));
  EXPECT_EQ(frame(view, "tidy_caller").at("kind"), "shrank");
  EXPECT_EQ(frame(view, "leaky_caller").at("kind"), "grew");
  EXPECT_EQ(frame(view, "outer").at("kind"), "same");
  EXPECT_THAT(text(frame(view, "tidy_caller"), "title"), StartsWith("-38.1 MiB (95.4 MiB → 57.2 MiB)"));
  EXPECT_THAT(sites(view), ElementsAre("make_buffer -35.3 MiB", "copy_name -976.6 KiB"));
  EXPECT_THAT(analyze("diff before after --by bytes").out, ContainsRegex("-35.3 MiB +make_buffer +edited.c:17"));
  EXPECT_EQ(view.at("sites").at(0).at("location"), "edited.c:17");
  EXPECT_THAT(sites(views.at(3)), ElementsAre("make_buffer +2.9 MiB"));

  expect_refusal("diff before after --to html", "needs -o FILE");
  expect_refusal("diff before after -o page.html", "goes with --to html");
  expect_refusal("diff before after --to html -o after/run.json", "a part of the recording");
}

TEST_F(Page, IsLeftOutOfABuildWithoutNpm) {
  const Outcome built = box.run(
      R"(cmake=$(command -v cmake); PATH=/nowhere "$cmake" -DWORK="$PWD" -DENABLED=ON -P "$SOURCE/web/bundle.cmake")");
  EXPECT_EQ(built.status, 0);
  EXPECT_EQ(box.read("dist/missing.txt"), "npm was not found");
  EXPECT_EQ(box.run(R"(grep -c '"resolved"' "$SOURCE/web/package-lock.json")").out, "0\n");
}

}  // namespace
}  // namespace tinyprof::test
