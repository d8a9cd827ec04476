// The reports on real scans. The figures are the fixtures' own, and memcheck and LeakSanitizer give the same.
#include <fmt/core.h>

#include "tests/support/analyzing.h"

namespace tinyprof {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Leaks : public test::Analyzing {
 protected:
  [[nodiscard]] nlohmann::json lost_with(const std::string& rules) const {
    box.write("rules", rules);
    return rows("leaks r --suppressions rules", "leaks").at(0)["lost_bytes"];
  }
};

TEST_F(Leaks, TheLostDocumentIsTheAnswerAndTheTablesAreHeldByTheirVariable) {
  build("lost_document", "-g -O1");
  record_as("r", "./lost_document lose", "--preload --scan retainers");
  const nlohmann::json totals = rows("leaks r", "leaks").at(0);
  EXPECT_EQ(totals["lost_bytes"], 100'800);
  EXPECT_EQ(totals["reachable_bytes"], 10'000'000);
  const std::vector<nlohmann::json> sites = rows("leaks r", "leak_site");
  ASSERT_EQ(sites.size(), 1U);
  EXPECT_EQ(sites[0]["function"], "open_document");
  EXPECT_EQ(sites[0]["direct_bytes"], 800);
  EXPECT_EQ(sites[0]["indirect_bytes"], 100'000);
  EXPECT_THAT(analyze("retainers r").out,
              ContainsRegex("9.5 MiB +100% +tables \\(lost_document.c:11\\)\n.* 100 blocks from init_tables"));
  EXPECT_EQ(analyze("check r --max-lost 0").status, 1);
  EXPECT_EQ(rows("retainers r", "retainers").at(0)["reachable_bytes"], 10'000'000);
}

TEST_F(Leaks, ATreePassesOnItsScannedImagesOnlyIfTheCommandIsOne) {
  build("lost_document");
  record_as("r", "env A=1 ./lost_document");
  const test::Outcome behind_env = analyze("check r --max-lost 0");
  EXPECT_EQ(behind_env.status, 0) << behind_env.out;
  EXPECT_THAT(behind_env.out, HasSubstr("The scans cover 1 of 2 images, and not: env (exec)."));

  record_as("r", "sh -c './lost_document; kill -9 $$'");
  EXPECT_EQ(overview("r")["lost_bytes"], 0);
  EXPECT_THAT(analyze("r").out, HasSubstr("the command itself, sh (SIGKILL)"));
  const test::Outcome killed = analyze("check r --max-lost 0 --allow-exit SIGKILL");
  EXPECT_EQ(killed.status, 1);
  EXPECT_THAT(killed.out, HasSubstr("FAIL  the recording has no scan of the command"));
}

TEST_F(Leaks, RulesOfBothFormatsCoverWhatTheirBlocksLeadTo) {
  build("lost_cache", "-g -O1");
  record_as("r", "./lost_cache");
  EXPECT_EQ(lost_with(""), 100'800);
  EXPECT_EQ(lost_with("leak:make_cache"), 0);
  EXPECT_EQ(lost_with("leak:calloc"), 0);
  EXPECT_EQ(lost_with("leak:^fill$"), 800);
  const auto entry = [](const char* kinds) {
    return fmt::format("{{\nx\nMemcheck:Leak\nmatch-leak-kinds: {}\nfun:calloc\nfun:make_cache\nobj:*/lost_cache\n}}",
                       kinds);
  };
  EXPECT_EQ(lost_with(entry("definite")), 0);
  EXPECT_EQ(lost_with(entry("reachable")), 100'800);
}

}  // namespace
}  // namespace tinyprof
