// The HTML export, as a person uses it in Chromium. web/tools/exercise.js drives the browser.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/exports/phases.h"
#include "tests/exports/readers.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::StartsWith;
using Texts = std::vector<std::string>;

double width(const json& view, const std::string& function) { return view.at("widths").value(function, 0.0); }

TEST(Page, ShowsEveryViewAndZoomsSearchesSortsAndSwitchesCost) {
  const Sandbox box;
  phases::build(box);
  phases::record(box);
  const json views = browse(box, "cost=calls zoom=load 'press=Reset zoom' search=KEEP search= sort=leaked");

  const json& first = views.at(0);
  EXPECT_THAT(first.at("first").get<std::string>(), HasSubstr("Complete."));
  EXPECT_THAT(Texts(first.at("totals")),
              IsSupersetOf({"Peak heap3.9 MiB", "Live at the end117.2 KiB", "Allocations6,014"}));
  EXPECT_THAT(Texts(first.at("series")), ElementsAre("Time", "Heap", "RSS"));
  EXPECT_NEAR(width(first, "hold_large"), 4e6 / phases::peak, 0.002);
  EXPECT_EQ(first.at("sites").at(0), "hold_large");
  EXPECT_THAT(Texts(first.at("causal")), Contains(testing::ContainsRegex("^hold_large.*malloc 4 calls.*mmap 4 calls")));
  EXPECT_THAT(Texts(first.at("resident")), Contains(HasSubstr("live heap")));
  EXPECT_THAT(Texts(first.at("processes")), ElementsAre("./phases"));

  EXPECT_NEAR(width(views.at(1), "churn"), 5000.0 / phases::calls, 0.002);
  EXPECT_EQ(views.at(1).at("sites").at(0), "churn");
  EXPECT_NEAR(width(views.at(2), "keep_small"), 1000.0 / 1004, 0.002);
  EXPECT_EQ(width(views.at(2), "churn"), 0);
  EXPECT_NEAR(width(views.at(3), "keep_small"), 1000.0 / phases::calls, 0.002);
  EXPECT_THAT(Texts(views.at(4).at("matched")), Contains("keep_small"));
  EXPECT_THAT(views.at(4).at("status").get<std::string>(), HasSubstr("Under matching frames: 1,010 (16.8%)"));
  EXPECT_THAT(Texts(views.at(4).at("sites")), ElementsAre("keep_late"));
  EXPECT_THAT(Texts(views.at(5).at("matched")), ElementsAre());
  EXPECT_EQ(views.at(6).at("sites").at(0), "take_small");
  EXPECT_EQ(views.at(6).at("sites").at(1), "keep_late");
}

TEST(Page, HasFlameGraphsOfWhatIsLostAndOfWhatIsReachable) {
  const Sandbox box;
  box.must("cc -g $FIXTURES/figures/lost_document.c -o program && tinyprof-run --preload -o rec -- ./program lose");
  const json views = browse(box, "cost=lost cost=reachable");
  EXPECT_EQ(views.at(0).at("totals").at(0), "Lost98.4 KiB");
  EXPECT_NEAR(width(views.at(1), "add_page"), 100'000.0 / 100'800, 0.002);
  EXPECT_EQ(width(views.at(1), "init_tables"), 0);
  EXPECT_NEAR(width(views.at(2), "init_tables"), 1, 0.002);
}

TEST(Page, RoundsSizesAsTheReportsDo) {
  const Sandbox box;
  // The peak is 6 bytes short of 1 MiB, and 34.25 KiB stay live.
  box.must(
      "echo 'int main(void) { free(malloc(1048570)); return !malloc(35072); }' | "
      "cc -include stdlib.h -fno-builtin -x c - -o program && tinyprof-run --preload -o rec -- ./program");
  EXPECT_THAT(box.must("tinyprof-analyze rec"), testing::AllOf(HasSubstr("1.0 MiB"), HasSubstr("34.2 KiB")));
  EXPECT_THAT(Texts(browse(box, "").at(0).at("totals")), IsSupersetOf({"Peak heap1.0 MiB", "Live at the end34.2 KiB"}));
}

TEST(Page, KeepsHostileNamesAsText) {
  const Sandbox box;
  phases::record_hostile(box);
  const json views = browse(box, "cost=leaked 'search=<img'");
  EXPECT_THAT(views.at(0).at("first").get<std::string>(), HasSubstr("</script><img src=x onerror=alert(1)>"));
  EXPECT_THAT(Texts(views.at(2).at("whole_names")), ElementsAre(phases::hostile_shown));
  EXPECT_EQ(views.at(2).at("matched").size(), 1U);
  for (const json& view : views) EXPECT_EQ(view.at("images"), 0);
}

TEST(Page, SaysWhatItLeftOutOfALargeTree) {
  const Sandbox box;
  box.write("many.c", R"(#include <stdlib.h>
    void right(int depth);
    void left(int depth) { if (depth == 0) { void* volatile kept = malloc(8); } else left(depth - 1), right(depth - 1); }
    void right(int depth) { if (depth == 0) { void* volatile kept = malloc(8); } else left(depth - 1), right(depth - 1); }
    int main(void) { left(16); })");
  box.must("cc many.c -o many");
  phases::record(box, "-o rec -- sh -c './many; for i in $(seq 12); do ls; done; exit 3'");
  const json views = browse(box, "process=ls");

  EXPECT_LT(file_size(box.path() / "page.html"), 5'000'000U);
  EXPECT_THAT(Texts(views.at(0).at("processes")), Contains("ls").Times(12));
  EXPECT_THAT(Texts(views.at(0).at("totals")), Contains("Allocations65,536"));
  EXPECT_NE(views.at(1).at("totals"), views.at(0).at("totals"));
  EXPECT_THAT(Texts(views.at(0).at("left_out")), IsSupersetOf({StartsWith("All but the"), StartsWith("The views of")}));
}

TEST(Page, IsLeftOutOfABuildWithoutNpm) {
  const Sandbox box;
  const Outcome built = box.run(
      R"(cmake=$(command -v cmake); PATH=/nowhere "$cmake" -DWORK="$PWD" -DENABLED=ON -P "$SOURCE/web/bundle.cmake")");
  EXPECT_EQ(built.status, 0);
  EXPECT_EQ(box.read("dist/missing.txt"), "npm was not found");
  EXPECT_EQ(box.run(R"(grep -c '"resolved"' "$SOURCE/web/package-lock.json")").out, "0\n");
}

}  // namespace
}  // namespace tinyprof::test
