// The pprof export, as `go tool pprof` reads it.
#include <gmock/gmock.h>

#include "tests/exports/phases.h"
#include "tests/exports/readers.h"

namespace tinyprof::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST(Pprof, GivesTheProgramsTotalsLinesAndInlinedFrames) {
  const Sandbox box;
  phases::build(box);
  phases::record(box);
  box.must("tinyprof-analyze export rec --to pprof -o exit.pb.gz && gzip -t exit.pb.gz");
  box.must("tinyprof-analyze export rec --to pprof --at peak -o - >peak.pb.gz");

  EXPECT_EQ(pprof_total(box, "alloc_objects", "exit.pb.gz"), phases::calls);
  EXPECT_EQ(pprof_total(box, "alloc_space", "exit.pb.gz"), phases::bytes);
  EXPECT_EQ(pprof_total(box, "inuse_objects", "exit.pb.gz"), 1010U);
  EXPECT_EQ(pprof_total(box, "inuse_space", "exit.pb.gz"), phases::leaked);
  EXPECT_EQ(pprof_total(box, "inuse_objects", "peak.pb.gz"), 1004U);
  EXPECT_EQ(pprof_total(box, "inuse_space", "peak.pb.gz"), phases::peak);

  const std::string top = pprof(box, "-top -lines -unit=B exit.pb.gz");
  EXPECT_THAT(top, HasSubstr("File: phases\n"));
  EXPECT_THAT(top, HasSubstr("Type: inuse_space\n"));
  EXPECT_THAT(top, ContainsRegex(R"(100000B [^B]* 100000B [^B]* take_small [^ ]*phases.c:15 \(inline\))"));
  EXPECT_THAT(top, ContainsRegex(R"( 0 [^B]* 100000B [^B]* keep_small [^ ]*phases.c:18)"));
}

TEST(Pprof, MergesRecordingsAndTellsProcessesApart) {
  const Sandbox box;
  phases::build(box);
  phases::record(box);
  phases::record(box, "-o tree -- sh -c './phases; ./phases'");
  box.must("for r in rec tree; do tinyprof-analyze export $r --to pprof -o $r.pb.gz; done");

  EXPECT_THAT(pprof(box, "-top -unit=B -sample_index=alloc_space rec.pb.gz tree.pb.gz"),
              ContainsRegex(" ?12000000B [^B]* 12000000B [^B]* hold_large\n"));
  EXPECT_THAT(pprof(box, "-top -unit=B -tagfocus='process=^phases$' tree.pb.gz"), HasSubstr("accounting for 240000B"));

  box.must("tinyprof-analyze export rec tree --to pprof --cost net --since peak -o net.pb.gz");
  EXPECT_THAT(pprof(box, "-top -unit=B -tagfocus='recording=^rec$' net.pb.gz"),
              ContainsRegex("-4000000B [^B]* -4000000B [^B]* hold_large\n"));
}

TEST(Pprof, LabelsEachSampleWithTheNameOfItsThread) {
  const Sandbox box;
  box.must(R"(cc -pthread "$FIXTURES/figures/named_threads.c" -o named &&
              tinyprof-run --preload -o rec -- ./named ways && tinyprof-analyze export rec --to pprof -o out.pb.gz)");
  EXPECT_THAT(pprof(box, "-tags -unit=MB out.pb.gz"),
              ContainsRegex(R"(thread: Total[^:]* 40(\.0)?MB [^:]*: request[^:]* 13(\.0)?MB [^:]*: second)"));
}

TEST(Pprof, TellsRustsTraitMethodsApartInItsDefaultView) {
  const Sandbox box;
  box.must(R"(rustc -g "$FIXTURES/figures/traits.rs" && tinyprof-run --preload -o rec -- ./traits &&
              tinyprof-analyze export rec --to pprof -o out.pb.gz)");
  const std::string top = pprof(box, "-top -cum -unit=B out.pb.gz");
  EXPECT_THAT(top, ContainsRegex(" 3000000B [^B]*<traits::Rows as traits::Load>::load"));
  EXPECT_THAT(top, ContainsRegex(" 500000B [^B]*<traits::Index as traits::Load>::load"));
}

TEST(Pprof, KeepsHostileNamesAsText) {
  const Sandbox box;
  phases::record_hostile(box);
  box.must("tinyprof-analyze export rec --to pprof -o out.pb.gz");
  const std::string raw = pprof(box, "-raw out.pb.gz");
  EXPECT_THAT(raw, HasSubstr(phases::hostile_shown));
  EXPECT_THAT(raw, Not(HasSubstr("\x1b")));
}

TEST(Pprof, SaysThatARunWasSampledAndRefusesOneWithNoHeap) {
  const Sandbox box;
  phases::build(box);
  phases::record(box, "--sample 4K -o sampled -- ./phases");
  EXPECT_THAT(box.run("tinyprof-analyze export sampled --to pprof -o out.pb.gz").err, HasSubstr("sampled"));
  EXPECT_THAT(pprof(box, "-raw out.pb.gz"), HasSubstr("Period: 4096\n"));
  EXPECT_NEAR(pprof_total(box, "alloc_space", "out.pb.gz"), phases::bytes, 300'000);  // Seven standard deviations.

  const Outcome refused =
      box.run("tinyprof-run --quiet -o bare -- true; tinyprof-analyze export bare --to pprof -o bare.pb.gz");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("--preload"));
  EXPECT_FALSE(exists(box.path() / "bare.pb.gz"));
}

}  // namespace
}  // namespace tinyprof::test
