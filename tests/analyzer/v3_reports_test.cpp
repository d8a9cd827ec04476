// roots, allocations, operations and operation: v3's fields, orders and windows, on ledgers with known answers.
#include <fmt/core.h>

#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

class V3Reports : public AnalyzerTest {
 protected:
  // One number of each row, in the report's order.
  std::vector<uint64_t> column(const std::string& arguments, const std::string& kind, const std::string& key) {
    std::vector<uint64_t> values;
    for (const json& row : rows(arguments, kind)) values.push_back(row.at(key));
    return values;
  }
};

using Numbers = std::vector<uint64_t>;

const std::string in_arena = " layer=logical_allocator producer=arena stack_id=1";

// What an arena did for its first request: it took 64 bytes, for which 128 were mapped.
const Lines arena_children{
    "map len=128 layer=physical_page producer=sys_memory stack_id=1 operation_id=3 parent_operation_id=2",
    "alloc len=64 stack_id=1 operation_id=2 parent_operation_id=1"};
const Lines arena_requests{"alloc len=16 allocation_id=1 address=4096 operation_id=1" + in_arena,
                           "alloc len=32 allocation_id=2 address=8192 operation_id=4" + in_arena};

TEST_F(V3Reports, RootsCollapsesNestedLayersInEveryFieldOfItsText) {
  given(foreign_ledger(arena_children + arena_requests));
  const std::string counters =
      "root_requested_bytes=48 live_allocations=2 live_bytes=48 high_water_live_bytes=48 causal_operations=4 "
      "logical_operations=2 backing_operations=1 physical_operations=1 backing_requested_bytes=64 "
      "physical_requested_bytes=128 max_depth=2";
  const std::string call = "layer=logical_allocator producer=arena operation=alloc outcome=success roots=2";
  EXPECT_EQ(
      text("roots l.jsonl"),
      fmt::format("causal_roots status=owned_producer_and_sys_memory_operation_complete "
                  "universe=owned_allocator_producers_registered_boundaries_and_sys_memory_operations "
                  "selection=allocations sort=high_water roots=2 successful=2 failed=0 {0} source_groups=1 "
                  "displayed_sources=1 root_stacks=1 displayed_stacks=1 binary_sha256={2} window_scope=all "
                  "window_scope_match=subtree window_first_sequence=all window_last_sequence=all "
                  "window_sequence_bounds=inclusive window_anchor=root_operation\n"
                  "coverage child_allocator_fast_paths=observed sys_memory_operations=observed "
                  "direct_os_memory_operations=opaque unowned_allocator_producers=opaque foreign_allocations=opaque "
                  "observer_control=isolated observer_control_operations=0 zero_length_operations=no_memory_effect "
                  "predispatch_failures=no_memory_effect\n"
                  "root_source {1} {0} unique_stacks=1 site_address=0x1 site_function=\"??\" site_location=\"??:0\" "
                  "caller=unavailable\n"
                  "root_stack id=1 {1} {0} captured_frames=2 displayed_frames=2\n"
                  "  frame=0 kind=root_site call_address=0x1 function=\"??\" location=\"??:0\"\n"
                  "  frame=1 kind=physical call_address=0x2 function=\"??\" location=\"??:0\"\n",
                  counters, call, program_digest));
}

TEST_F(V3Reports, RootsGivesInlinedFramesAndTheCallerInBothFormats) {
  const std::string inlined =
      R"({"symbols":[{"address":7,"frames":[{"function":"inner","file":"a.h","line":1,"column":2},)"
      R"({"function":"outer","file":"a.c","line":3,"column":4}]}]})";
  given(own_ledger(
      {note("symbols", inlined), stack_line(5, "7,9,7,200"), "alloc len=8 allocation_id=1 stack_id=5 operation_id=1"}));
  const std::string counters =
      R"("layer":"backing_boundary","producer":"boundary","operation":"alloc","succeeded":true,"roots":1,)"
      R"("root_requested_bytes":8,"live_allocations":1,"live_bytes":8,"high_water_live_bytes":8,"causal_operations":1,)"
      R"("logical_operations":0,"backing_operations":1,"physical_operations":0,"backing_requested_bytes":8,)"
      R"("physical_requested_bytes":0,"max_depth":0,)";
  const std::string frame =
      R"({"kind":"causal_root_stack_frame","stack_id":5,"frame":0,"frame_kind":"root_site","call_address":7,)";
  EXPECT_EQ(text("roots l.jsonl --frames 1 --format jsonl | tail -n +2"),
            R"({"kind":"causal_root_source",)" + counters +
                R"("unique_stacks":1,"site_address":7,"caller_address":200,"site_function":"inner",)"
                R"("site_location":"a.h:1:2","site_owner_function":"outer","site_owner_location":"a.c:3:4",)"
                R"("caller_function":"main","caller_location":"/src/bench.c:90:3"})"
                "\n"
                R"({"kind":"causal_root_stack","stack_id":5,)" +
                counters +
                R"("captured_frames":4,"displayed_frames":1})"
                "\n" +
                frame +
                R"("inline":0,"function":"inner","location":"a.h:1:2"})"
                "\n" +
                frame +
                R"("inline":1,"function":"outer","location":"a.c:3:4"})"
                "\n");
  EXPECT_THAT(text("roots l.jsonl --frames 1"),
              testing::EndsWith("  frame=0 kind=root_site call_address=0x7 function=\"inner\" location=\"a.h:1:2\"\n"
                                "    inline=1 function=\"outer\" location=\"a.c:3:4\"\n"));
}

TEST_F(V3Reports, AMissingParentIsShownThroughTheChildThatWasSeen) {
  given(foreign_ledger(arena_children));
  const Outcome outcome = analyze("roots l.jsonl");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.out,
            fmt::format("causal_roots_error code=dangling_parent_operation diagnostic_universe=all_memory_operations "
                        "missing_parents=1 displayed_missing_parents=1 binary_sha256={}\n"
                        "dangling_parent missing_parent_operation_id=1 observed_child_operation_id=2 "
                        "observed_child_sequence=3 observed_child_scope_id=0 observed_child_operation=alloc "
                        "observed_child_layer=backing_boundary observed_child_producer=boundary "
                        "observed_child_outcome=success observed_child_requested_bytes=64 observed_child_stack_id=1 "
                        "observed_child_scope=\"root\" observed_child_site_address=0x1 "
                        "observed_child_site_function=\"??\" observed_child_site_location=\"??:0\"\n",
                        program_digest));

  given(foreign_ledger({"map stack_id=1 operation_id=4 parent_operation_id=3",
                        "lifecycle return_address=33 scope_id=9 operation_id=2 parent_operation_id=1"}));
  const std::vector<json> lines = json_lines(analyze("roots l.jsonl --top 1 --format jsonl").out);
  ASSERT_EQ(lines.size(), 2);
  EXPECT_THAT(lines[0], HasFields(R"({"kind":"causal_root_error","missing_parents":2,"displayed_missing_parents":1})"));
  EXPECT_THAT(lines[1], HasFields(R"({"kind":"causal_root_dangling_parent","missing_parent_operation_id":1,
                                      "observed_child_scope":null,"observed_child_site_address":32})"));
}

TEST_F(V3Reports, AWindowTakesOrLeavesAWholeTreeByItsRoot) {
  given(foreign_ledger({
      "scope.enter scope_id=1 scope=root/phase",
      "alloc scope_id=1 len=64 stack_id=1 operation_id=2 parent_operation_id=1",
      "alloc scope_id=1 len=16 allocation_id=1 operation_id=1" + in_arena,
      "scope.exit scope_id=1",
      "scope.enter scope_id=2 scope=root/other",
      "alloc scope_id=2 len=128 stack_id=1 operation_id=4 parent_operation_id=3",
      "alloc scope_id=2 len=32 allocation_id=2 operation_id=3" + in_arena,
      "free scope_id=2 address=99 len=8 old_len=8 stack_id=1 operation_id=6 parent_operation_id=5",
      "release scope_id=2 address=99 len=8 old_len=8 stack_id=1 operation_id=5",
      "lifecycle scope_id=2 return_address=2 operation_id=5",
      "scope.exit scope_id=2",
  }));
  EXPECT_THAT(root_totals("l.jsonl --scope root/phase --from-seq 4 --to-seq 4"),
              HasFields(R"({"roots":1,"root_requested_bytes":16,"causal_operations":2,"logical_operations":1,
                            "backing_operations":1,"backing_requested_bytes":64,"window_scope":"root/phase",
                            "window_first_sequence":4,"window_last_sequence":4})"));
  EXPECT_THAT(root_totals("l.jsonl --to-seq 3"), HasFields(R"({"roots":0,"causal_operations":0})"));
  EXPECT_THAT(root_totals("l.jsonl --scope root/other --selection all"),
              HasFields(R"({"roots":2,"root_requested_bytes":40,"causal_operations":4})"));
}

TEST_F(V3Reports, AResizedBlockStaysWithItsFirstRoot) {
  given(own_ledger({"alloc len=16 address=64 stack_id=1 operation_id=1",
                    "resize len=40 old_len=16 address=64 stack_id=2 operation_id=2",
                    "remap len=24 old_len=40 old_address=64 address=128 stack_id=2 operation_id=3",
                    "remap len=99 old_len=24 address=128 succeeded=false stack_id=2 operation_id=4",
                    "free len=24 old_len=24 address=128 stack_id=3 operation_id=5"}));
  EXPECT_THAT(rows("roots l.jsonl --selection all", "causal_root_stack").at(0),
              HasFields(R"({"stack_id":1,"live_allocations":0,"live_bytes":0,"high_water_live_bytes":40})"));
  EXPECT_THAT(root_totals("l.jsonl --selection all"), HasFields(R"({"roots":5,"successful":4,"failed":1})"));
  EXPECT_EQ(folded("peak"), "main;two 40\n") << "costs go to the call that last sized it";
}

TEST_F(V3Reports, LifetimesLeaveOutEmptyUntrackedAndFailedBlocks) {
  given(foreign_ledger({"alloc len=0 address=8 stack_id=1 operation_id=1",
                        "alloc len=5 address=16 tracked=false stack_id=1 operation_id=2",
                        "alloc len=7 succeeded=false stack_id=1 operation_id=3",
                        "alloc len=9 address=24 stack_id=1 operation_id=4",
                        "free len=9 old_len=9 address=24 tracked=false stack_id=1 operation_id=5",
                        "free len=0 old_len=9 address=24 stack_id=1 operation_id=6"}));
  EXPECT_THAT(root_totals(), HasFields(R"({"roots":4,"failed":1,"root_requested_bytes":21,"live_allocations":1,
                                           "live_bytes":9})"));
  EXPECT_THAT(overview(), HasFields(R"({"calls":3,"bytes":14,"leaked_bytes":0})"));
}

TEST_F(V3Reports, RootsSortsByEachKeyAndShowsEachLevelOfDetail) {
  given(own_ledger({
      "alloc len=100 address=8 stack_id=1 operation_id=1",
      "alloc len=60 address=16 stack_id=2 operation_id=2",
      "free len=60 old_len=60 address=16 stack_id=2 operation_id=3",
      "alloc len=60 address=16 stack_id=2 operation_id=4",
      "alloc len=1 address=24 stack_id=3 operation_id=5",
      "alloc len=1 address=32 stack_id=3 operation_id=6",
      "alloc len=1 address=40 stack_id=3 operation_id=7",
      "alloc len=500 allocation_id=900 stack_id=4 operation_id=9 parent_operation_id=8",
      "alloc len=2 address=48 layer=logical_allocator producer=pool stack_id=4 operation_id=8",
  }));
  const auto order = [&](const std::string& flags) {
    return column("roots l.jsonl " + flags, "causal_root_stack", "stack_id");
  };
  EXPECT_EQ(order(""), (Numbers{1, 2, 3, 4}));
  EXPECT_EQ(order("--sort requested-bytes"), (Numbers{2, 1, 3, 4}));
  EXPECT_EQ(order("--sort roots"), (Numbers{3, 2, 1, 4}));
  EXPECT_EQ(order("--sort backing-bytes --top 2"), (Numbers{4, 2}));
  EXPECT_EQ(column("roots l.jsonl --sort roots", "causal_root_source", "site_address"), (Numbers{103, 102, 101, 104}));
  EXPECT_THAT(root_totals("l.jsonl --detail sources --top 3"),
              HasFields(R"({"source_groups":4,"displayed_sources":3,"root_stacks":4,"displayed_stacks":0})"));
  EXPECT_EQ(text("roots l.jsonl --detail summary --format jsonl | wc -l"), "1\n");
}

TEST_F(V3Reports, ASourcesHighWaterIsNoSumOfItsStacks) {
  given(foreign_ledger({stack_line(2, "5,5,6,7"), stack_line(3, "5,5,6,8"),
                        "alloc len=10 address=8 stack_id=2 operation_id=1",
                        "free len=10 old_len=10 address=8 stack_id=1 operation_id=2",
                        "alloc len=7 address=8 stack_id=3 operation_id=3"}));
  EXPECT_THAT(rows("roots l.jsonl", "causal_root_source").at(0),
              HasFields(R"({"unique_stacks":2,"caller_address":6,"high_water_live_bytes":10,"live_bytes":7})"));
}

TEST_F(V3Reports, AllocationsKeepsLayersApartAndNeedsNoOperationIds) {
  given(foreign_ledger({"alloc len=128 stack_id=1", "alloc len=16" + in_arena, "free len=1 old_len=128 stack_id=1"}));
  const auto totals = [&](const std::string& report) { return rows(report, "memory_operation_summary").at(0); };
  EXPECT_THAT(totals("allocations l.jsonl --strict"),
              HasFields(R"({"layer":"backing","calls":1,"requested_bytes":128})"));
  EXPECT_THAT(totals("allocations l.jsonl --layer logical"), HasFields(R"({"calls":1,"requested_bytes":16})"));
  EXPECT_THAT(totals("allocations l.jsonl --layer physical"), HasFields(R"({"calls":0})"));
  EXPECT_THAT(totals("allocations l.jsonl --layer all"), HasFields(R"({"calls":2})"));
  EXPECT_THAT(totals("operations l.jsonl"), HasFields(R"({"selection":"all","calls":2,"requested_bytes":256})"));
  EXPECT_THAT(rows("allocations l.jsonl --layer logical", "memory_operation_stack"),
              testing::ElementsAre(HasFields(R"({"layer":"logical_allocator","producer":"arena"})")));

  given(foreign_ledger({"alloc len=8"}));
  expect_refusal("allocations l.jsonl", "l.jsonl:5: MissingStackAttribution");
  given(foreign_ledger({stack_line(2, "1,2", "truncated"), "alloc len=8 stack_id=2"}));
  expect_refusal("allocations l.jsonl --strict", "l.jsonl:5: IncompleteStackCapture");
}

TEST_F(V3Reports, AllocationsTakesAScopesSubtreeAndInclusiveBounds) {
  given(foreign_ledger({"scope.enter scope_id=1 scope=root/phase", "alloc scope_id=1 len=8 stack_id=1",
                        "scope.enter scope_id=2 scope=root/phase/child", "alloc scope_id=2 len=16 stack_id=1",
                        "scope.exit scope_id=2", "scope.exit scope_id=1", "scope.enter scope_id=3 scope=root/phase2",
                        "alloc scope_id=3 len=32 stack_id=1", "scope.exit scope_id=3"}));
  const auto bytes = [&](const std::string& window) {
    return column("allocations l.jsonl " + window, "memory_operation_summary", "requested_bytes").at(0);
  };
  EXPECT_EQ(bytes("--scope root/phase --from-seq 3 --to-seq 5"), 24);
  EXPECT_EQ(bytes("--scope root/phase"), 24);
  EXPECT_EQ(bytes("--scope root --from-seq 4"), 48);
  expect_refusal("allocations l.jsonl --scope root/absent", "l.jsonl: UnknownScopeWindow");
}

TEST_F(V3Reports, OperationShowsAncestorsAndDescendantsButNoSiblings) {
  given(foreign_ledger({"map stack_id=1 operation_id=3 parent_operation_id=2", "map stack_id=1 operation_id=5",
                        "alloc stack_id=1 operation_id=2 parent_operation_id=1",
                        "free stack_id=1 operation_id=4 parent_operation_id=1", "release operation_id=1" + in_arena,
                        "release operation_id=1" + in_arena, "lifecycle operation_id=1"}));
  std::string shown;
  for (const json& row : rows("operation l.jsonl 2", "causal_operation")) {
    shown += fmt::format("{} {} {};", row.at("relation").get<std::string>(), row.at("operation_id").get<int>(),
                         row.at("depth").get<int>());
  }
  EXPECT_EQ(shown, "ancestor 1 0;ancestor 1 0;ancestor 1 0;target 2 1;descendant 3 2;");
  EXPECT_THAT(rows("operation l.jsonl 1", "causal_operation_summary").at(0),
              HasFields(R"({"query_operation_id":1,"root_operation_id":1,"operations":4,"process_complete":false})"));
}

}  // namespace
}  // namespace tinyprof::test
