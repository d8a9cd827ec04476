// Exploring on the page: time, stacks, processes, the address and the keyboard.
#include "tests/exports/page.h"

namespace tinyprof::test {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

TEST_F(Page, ShowsWhatWasLiveAtAMomentAndWhatStayedOfARange) {
  record_fixture("exports/bumps.c");
  const Json views =
      browse(box,
             "click=get_a drag=get_b cost=stayed mark=b to-mark=before cost=net cost=allocated "
             "mark=before to-mark=after cost=peak 'press=Zoom to range' 'press=Zoom out' drag=get_b "
             "'press=Zoom to range' 'press=Zoom out' 'within=.legend get_a' tab=.plot keys=End "
             "'keys=Shift+PageUp Shift+PageUp Shift+PageUp Shift+PageUp Shift+PageUp Shift+PageUp Shift+PageUp'");
  EXPECT_THAT(sites(views.at(1)), ElementsAre("get_a 30.0 MiB"));
  EXPECT_NEAR(width(views.at(1), "get_a"), 1, 0.002);
  EXPECT_EQ(views.at(2).at("costs"), Json::parse(R"({"peak": "80.0 MiB", "allocated": "80.0 MiB", "calls": "80",
                                                     "stayed": "0 B", "net": "0 B"})"));
  EXPECT_THAT(sites(views.at(4)), ElementsAre("get_b 80.0 MiB"));
  EXPECT_THAT(sites(views.at(5)), ElementsAre("get_c 5.0 MiB"));
  EXPECT_THAT(sites(views.at(6)), ElementsAre("get_b -80.0 MiB", "get_c +5.0 MiB"));
  EXPECT_THAT(sites(views.at(7)), ElementsAre("get_c 30.0 MiB"));
  EXPECT_THAT(sites(views.at(10)), ElementsAre("get_spike 50.0 MiB", "get_c 5.0 MiB"));
  for (int view = 1; view <= 10; ++view) expect_equal_to_its_command(views.at(view));

  // Zoomed in, the plot has the sites and the scale of that part.
  EXPECT_THAT(Texts(views.at(12).at("legend")), Contains(StartsWith("get_a")));
  EXPECT_THAT(Texts(views.at(14).at("legend")), Contains(StartsWith("get_a")).Times(0));
  EXPECT_NE(views.at(14).at("ticks").at("time"), views.at(12).at("ticks").at("time"));
  EXPECT_THAT(sites(views.at(16)), ElementsAre("get_a 30.0 MiB"));
  EXPECT_EQ(views.at(19).at("costs").at("allocated"), "160.0 MiB");  // The last seven tenths of the run.
}

TEST_F(Page, FollowsDeepStacksFromEitherEnd) {
  record_fixture("exports/callers.c");
  const Json views =
      browse(box,
             "cost=leaked open=make_buffer cost=bytes zoom=outer 'within=.callers main' 'press=Reset zoom' "
             "'press=Fold recursion' 'press=Fold libraries' 'press=Fold recursion' press=Bottom-up "
             "press=Top-down 'search=callers.c:22 ' search=callers.c:2 search=LEAF press=Next press=Next");
  EXPECT_THAT(views.at(2).at("stack").at(0).get<std::string>(), StartsWith("leaky_caller callers.c:22"));
  EXPECT_THAT(views.at(3).at("stack").at(0).get<std::string>(), StartsWith("tidy_caller callers.c:18"));

  const Json& outer = views.at(4);
  EXPECT_THAT(sites(outer), ElementsAre("make_buffer 47.7 MiB"));
  EXPECT_THAT(text(outer.at("function"), "total"), StartsWith("47.7 MiB (32.1%)"));
  EXPECT_THAT(Texts(outer.at("function").at("callers")), ElementsAre("main callers.c:41 47.7 MiB"));
  EXPECT_THAT(Texts(outer.at("function").at("callees")), ElementsAre("leaf callers.c:25 47.7 MiB"));
  EXPECT_THAT(Texts(views.at(5).at("function").at("callees")), Contains(ContainsRegex("^tidy_caller.* 95.4 MiB")));

  EXPECT_NEAR(width(views.at(6), "outer"), (50 + 40 + 30 + 20 + 10) / 156.0, 0.005);
  EXPECT_NEAR(width(views.at(7), "outer"), 50 / 156.0, 0.002);
  EXPECT_NEAR(width(views.at(7), "leaf"), 50 / 156.0, 0.002);
  EXPECT_GT(frame(views.at(7), "main").at("depth"), 1);
  EXPECT_EQ(frame(views.at(8), "main").at("depth"), 1);
  EXPECT_EQ(frame(views.at(10), "make_buffer").at("depth"), 1);
  EXPECT_NEAR(width(views.at(10), "make_buffer"), 155 / 156.0, 0.002);
  EXPECT_EQ(frame(views.at(10), "leaf").at("depth"), 2);

  EXPECT_THAT(text(views.at(12), "status"), HasSubstr("match: 4.8 MiB"));
  EXPECT_EQ(frame(views.at(12), "leaky_caller").at("kind"), "match");
  EXPECT_THAT(text(views.at(13), "status"), HasSubstr("match: 0 B"));
  EXPECT_THAT(text(views.at(14), "status"),
              HasSubstr("match: " + format_bytes(rows("top rec --by bytes --match leaf", "top").at(0)["matched"])));
  EXPECT_EQ(views.at(16).at("matches"), "2 of 5");
  EXPECT_THAT(sites(views.at(16)), ElementsAre("make_buffer 9.5 MiB"));
}

TEST_F(Page, WorksByKeyboardAndKeepsItsViewInTheAddress) {
  record_fixture("exports/bumps.c");
  const Json views = browse(box,
                            "tab=.plot keys=Home keys=Shift+End 'tab=#flame .tabs > :nth-child(2)' keys=Enter "
                            "'tab=input[type=search]' type=get_ tab=.flame 'keys=ArrowDown ArrowDown Enter' "
                            "'tab=#sites .opens' keys=Enter width=400 reload back back back");
  EXPECT_THAT(text(views.at(3), "focus"), StartsWith("Memory over time"));
  EXPECT_EQ(views.at(3).at("costs").at("allocated"), "190.0 MiB");
  EXPECT_EQ(views.at(5).at("focus"), "allocated 190.0 MiB");
  EXPECT_EQ(views.at(7).at("focus"), "Search");
  EXPECT_THAT(text(views.at(9), "focus"), StartsWith("Flame graph"));
  EXPECT_THAT(text(views.at(9), "address"), ContainsRegex("cost=bytes&time=.*&search=get_&zoom=[0-9]+.[0-9]+$"));
  EXPECT_THAT(text(views.at(11), "focus"), StartsWith("get_b"));
  for (const char* key : {"address", "status", "detail", "stack"}) {
    EXPECT_EQ(views.at(12).at(key), views.at(11).at(key));
    EXPECT_EQ(views.at(13).at(key), views.at(11).at(key));
  }
  // What was typed is one step.
  EXPECT_EQ(views.at(16).at("address"), views.at(5).at("address"));
  EXPECT_EQ(views.at(16).at("status"), views.at(5).at("status"));
}

TEST_F(Page, ListsProcessesAndHasViewsOfTheWholeTree) {
  box.write("job.c", R"(#include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    static char table[60 << 20];
    void* volatile kept;
    void fill(size_t mib) { kept = memset(malloc(mib << 20), 1, mib << 20); }
    int main(int count, char** words) { fill(atoi(words[2])); memset(table, 1, atoi(words[3]) << 20); usleep(600000); })");
  box.must("cc -g job.c -o job");
  box.write("jobs.sh",
            "for sizes in '30 1' '10 60' '20 2'; do ./job --" + std::string(70, 'x') + " $sizes & done; wait");
  record_as("rec", "sh jobs.sh");
  const Json views = browse(box,
                            "click=fill filter=./job 'within=#processes peak heap' 'within=#processes peak RSS' "
                            "search=fill 'within=#processes 10 60' back 'press=Whole run' cost=resident width=400");
  EXPECT_EQ(views.at(0).at("costs").at("peak"), format_bytes(overview("rec")["peak_bytes"]));
  EXPECT_THAT(sites(views.at(1)), Contains("fill 60.0 MiB"));
  expect_equal_to_its_command(views.at(1));
  EXPECT_THAT(Texts(views.at(3).at("processes")), ElementsAre("job … 30 1", "job … 20 2", "job … 10 60"));
  EXPECT_THAT(Texts(views.at(4).at("processes")), ElementsAre("job … 10 60", "job … 30 1", "job … 20 2"));

  // The moment and the search are kept.
  EXPECT_THAT(sites(views.at(6)), ElementsAre("fill 10.0 MiB"));
  EXPECT_THAT(text(views.at(6), "status"), ContainsRegex("live at .* match: 10.0 MiB"));
  expect_equal_to_its_command(views.at(6));
  EXPECT_THAT(sites(views.at(7)), ElementsAre("fill 60.0 MiB"));
  EXPECT_EQ(views.at(9).at("costs").at("resident"), format_bytes(rows("top rec --by resident", "top").at(0)["total"]));
}

TEST_F(Page, KeepsEachSiteWholeWhereItShortensStacks) {
  box.write("many.c", R"(#include <stdlib.h>
    void* volatile kept;
    void small(void) { kept = malloc(8); }
    void large(void) { kept = malloc(24); }
    void right(int depth);
    void left(int depth) { if (depth == 0) small(); else left(depth - 1), right(depth - 1); }
    void right(int depth) { if (depth == 0) large(); else left(depth - 1), right(depth - 1); }
    int main(void) { left(18); })");
  box.must("cc -g many.c -o many");
  record_as("rec", "./many", "--preload --scan off");
  const Json views = browse(box, "press=Bottom-up drag=0.2..0.8");
  EXPECT_LT(file_size(box.path() / "page.html"), 10'000'000U);
  EXPECT_THAT(Texts(views.at(0).at("left_out")), Contains(StartsWith("Parts of the smallest stacks")));
  EXPECT_THAT(sites(views.at(0)), ElementsAre("large 3.0 MiB", "small 1.0 MiB"));
  EXPECT_NEAR(width(views.at(1), "large"), 0.75, 0.002);
  expect_equal_to_its_command(views.at(2));
}

TEST_F(Page, SelectsOnlyTheTimeWhoseEventsWereNotDropped) {
  record_fixture("time/random_heap.c", "1 1500000", "--max-size 512K");
  const Json views = browse(box, "drag=0..1 cost=stayed cost=net");
  EXPECT_THAT(text(views.at(1), "command"), HasSubstr("--by held"));
  EXPECT_THAT(text(views.at(2), "command"), HasSubstr("--since"));
  for (const Json& view : views) expect_equal_to_its_command(view);
}

}  // namespace
}  // namespace tinyprof::test
