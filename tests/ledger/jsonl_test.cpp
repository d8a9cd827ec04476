// JSONL as v3 spells it, as other tools leave it, and as it must be refused.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "shared/ledger/files/open.h"
#include "tests/ledger/script.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using namespace ledger;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const std::string start_line = R"({"v":3,"seq":1,"kind":"trace.start"})";
const std::string executable_line =
    R"({"v":1,"meta":"memtrace.executable","sha256":"00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"})";
const std::string coverage_line =
    R"({"v":3,"meta":"memtrace.coverage","universe":"registered_allocator_handles",)"
    R"("child_allocator_fast_paths":"opaque","sys_memory_operations":"observed",)"
    R"("direct_os_memory_operations":"proved_absent","unowned_allocator_producers":"opaque",)"
    R"("foreign_allocations":"opaque","observer_control":"isolated","zero_length_operations":"no_memory_effect",)"
    R"("predispatch_failures":"no_memory_effect","observer_control_operations":7})";
const std::string stack_line = R"({"v":1,"meta":"memtrace.stack","stack_id":1,"truncated":false,"unwind_failed":true,)"
                               R"("missing_return_address":false,"call_addresses":[10,10,20]})";
// Every key of v3, in its order, and none at its default.
const std::string full_line =
    R"({"v":3,"seq":2,"kind":"remap","allocator_id":3,"allocation_id":4,"scope_id":5,"address":6,"old_address":7,)"
    R"("len":8,"old_len":9,"alignment":10,"return_address":11,"stack_id":12,"succeeded":false,"tracked":false,)"
    R"("recording_failures":13,"retains_freed_memory":true,"layer":"physical_page","operation_id":14,)"
    R"("parent_operation_id":15,"producer_id":16,"producer":"pool","generation":17,"owner_cookie":18,)"
    R"("lifecycle_disposition":"end","lifecycle_reason":"deinit","lifecycle_instrumented":true,)"
    R"("observation_prefix_complete":false,"label":"é","scope":"root/é"})";
const std::string note_line =
    R"({"v":3,"seq":3,"kind":"snapshot","time_ns":5,"tinyprof":"mark","note":{"name":"a b"}})";
const std::string clean_ledger = fmt::format(
    "{}\n", fmt::join(std::array{executable_line, start_line, stack_line, full_line, note_line, coverage_line}, "\n"));

std::string with(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

std::string rewritten(const std::string& text) {
  const Sandbox sandbox;
  sandbox.write("in", text);
  return encoded(Encoding::jsonl, [&](Sink& sink, const auto&) { open_reader(sandbox.path() / "in")->read(sink); });
}

TEST(Jsonl, EachKeyGoesToItsField) {
  EXPECT_THAT(
      decoded(clean_ledger).items,
      ElementsAre("executable 00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff",
                  "1 trace.start op=0<0 id=0 at=0<0 len=0<0 time=0 stack=0 scope=0 allocator=0 align=0 thread=0 "
                  "backing_boundary boundary unknown succeeded tracked",
                  "stack 1 [10 10 20] false true false false",
                  "2 remap op=14<15 id=4 at=6<7 len=8<9 time=0 stack=12 scope=5 allocator=3 align=10 thread=0 "
                  "physical_page pool unknown failed untracked | 11 13 16 17 18 end deinit true true false 0 0 'é' "
                  "'root/é' '' ",
                  HasSubstr(R"('mark' {"name":"a b"})"),
                  "coverage registered_allocator_handles 7 opaque observed proved_absent opaque opaque isolated "
                  "no_memory_effect no_memory_effect"));
}

TEST(Jsonl, AV3LedgerIsWrittenBackByteForByte) { EXPECT_EQ(rewritten(clean_ledger), clean_ledger); }

TEST(Jsonl, StacksShareTheirOuterFrames) {
  std::string text;
  for (const char* addresses : {"3,2,1", "5,4", "6,2,1", "7,3,2,1", "6,6,2,1", "5,4", "4"}) {
    text += with(stack_line, "10,10,20", addresses) + "\n";
  }
  const Sandbox sandbox;
  sandbox.write("f", text);
  const auto reader = open_reader(sandbox.path() / "f");
  Transcript sink;
  reader->read(sink);
  EXPECT_EQ(reader->take_tree().size(), 1 + 7);
}

TEST(Jsonl, AllNineteenKindsAreRead) {
  for (const char* kind :
       {"trace.start", "trace.stop", "allocator", "scope.enter", "scope.exit", "alloc", "free", "release", "resize",
        "remap", "lifecycle", "map", "unmap", "protect", "discard", "decommit", "snapshot", "census", "advise"}) {
    EXPECT_THAT(decoded(with(start_line, "trace.start", kind)).items,
                ElementsAre(StartsWith(fmt::format("1 {} ", kind))));
  }
}

TEST(Jsonl, NumbersKeepAllSixtyFourBits) {
  EXPECT_THAT(decoded(R"({"v":3,"kind":"alloc","address":18446744073709551615,"len":9007199254740993})").items,
              ElementsAre(HasSubstr("at=18446744073709551615<18446744073709551615 len=9007199254740993<0")));
}

TEST(Jsonl, DefaultsThatAreSpeltOutAndUnknownKeysChangeNothing) {
  const std::string sparse = R"({"v":3,"seq":1,"kind":"free","address":64})";
  for (const char* more : {
           R"("old_address":0,"len":0,"succeeded":true,"layer":"backing_boundary","label_id":4,"live_bytes":99)",
           R"("old_address":64,"label":null,"scope":"","lifecycle_reason":"none")",
           R"("x":{"seq":9,"meta":"memtrace.stack","y":[[],{},null,true,"}"]},"":0,"meta":"other")",
           R"("huge":340282366920938463463374607431768211456,"tiny":-1e-999,"half":"\udc80")",
           R"("thread":"main","time_ns":-1.5,"call":["f"],"note":"text","tinyprof":7,"protection":"rw")",
       }) {
    EXPECT_EQ(rewritten(with(sparse, "}", fmt::format(",{}}}", more))), sparse + "\n") << more;
  }
}

TEST(Jsonl, WhatOtherToolsMakeOfALedgerReadsTheSame) {
  const Sandbox sandbox;
  sandbox.write("clean", clean_ledger);
  for (const char* filter : {
           "jq -cS .",
           "jq .",
           "jq --tab -a . | sed 's/$/\\r/'",
           "python3 -m json.tool --json-lines --no-indent --sort-keys",
           R"({ printf '\xef\xbb\xbf'; sed 's/$/\r/'; })",
           R"({ echo; sed 's/.*/ \t& \n\r\n/'; })",
           "sed 's|root/|root\\\\/|; s|\"kind\"|\"\\\\u006bind\"|'",
           "head -c -1",
           "zstd -19",
           "pzstd -q",
           "split -b 100 --filter=zstd",
       }) {
    sandbox.must(fmt::format("cat clean | {} >variant", filter));
    const Transcript read = decoded_file(sandbox.path() / "variant");
    EXPECT_EQ(read.cause, "") << filter;
    EXPECT_TRUE(read.whole) << filter;
    EXPECT_EQ(read.items, decoded(clean_ledger).items) << filter;
  }
}

TEST(Jsonl, ALastLineCutShortIsNoError) {
  for (size_t size = 1; size < full_line.size(); ++size) {
    const Transcript read = decoded(start_line + "\n" + full_line.substr(0, size));
    ASSERT_EQ(read.cause, "") << size;
    ASSERT_FALSE(read.whole) << size;
    ASSERT_EQ(read.items.size(), 1) << size;
  }
  EXPECT_FALSE(decoded(start_line + "\n{\n  \"v\": 3,\n").whole);
}

TEST(Jsonl, EachFaultHasItsNameAndItsLine) {
  struct Case {
    std::string line;
    std::string error;
    std::string cause;
  };
  const std::vector<uint64_t> too_many(max_frames + 1, 7);
  for (const auto& [line, error, cause] : std::vector<Case>{
           {"not json", "InvalidEventJson", "JSON object"},
           {"[1]", "InvalidEventJson", "JSON object"},
           {R"({"v":3,"seq":2,"ki)", "InvalidEventJson", "JSON object"},
           {(start_line + '\r').append(start_line), "InvalidEventJson", "CR alone"},
           {start_line + start_line, "InvalidEventJson", "JSON object"},
           {with(start_line, "}", R"(,"x":tru})"), "InvalidEventJson", "JSON object"},
           {with(start_line, "}", R"(,"x":[1 2]})"), "InvalidEventJson", "JSON object"},
           {R"({"seq":2,"kind":"free"})", "InvalidEventJson", "no v"},
           {R"({"v":3,"meta":"memtrace.other"})", "InvalidEventJson", "no kind"},
           {with(full_line, "remap", "grow"), "InvalidEventJson", R"(kind is "grow")"},
           {with(full_line, "physical_page", "disk"), "InvalidEventJson", "layer is"},
           {with(full_line, "pool", "slab"), "InvalidEventJson", "producer is"},
           {with(full_line, "deinit", "later"), "InvalidEventJson", "lifecycle_reason is"},
           {with(full_line, ":8,", ":-8,"), "InvalidEventJson", "len is -8"},
           {with(full_line, ":8,", ":8.5,"), "InvalidEventJson", "len is 8.5"},
           {with(full_line, ":8,", R"(:"8",)"), "InvalidEventJson", R"(len is "8")"},
           {with(full_line, ":8,", ":18446744073709551616,"), "InvalidEventJson", "len is"},
           {with(full_line, ":12,", ":4294967296,"), "InvalidEventJson", "stack_id is"},
           {with(full_line, "false", "0"), "InvalidEventJson", "true or false"},
           {R"({"kind":"grow","v":4})", "UnsupportedTraceVersion", "v is 4"},
           {with(executable_line, "0011", "zz11"), "InvalidExecutableIdentity", "64 hex digits"},
           {with(executable_line, "sha256", "md5"), "InvalidExecutableIdentity", "64 hex digits"},
           {with(executable_line, R"("sha256":)", R"("sha256":1,"x":)"), "InvalidStackMetadata", "sha256 is 1"},
           {with(coverage_line, ":3,", ":2,"), "UnsupportedCoverageVersion", "v is 2"},
           {with(coverage_line, R"("v":3,)", ""), "InvalidCoverageMetadata", "no v"},
           {with(coverage_line, "opaque", "unobserved"), "InvalidCoverageMetadata", "unobserved"},
           {with(coverage_line, "foreign_", "other_"), "InvalidCoverageMetadata", "no foreign_allocations"},
           {with(coverage_line, "7}", "7"), "InvalidCoverageMetadata", "JSON object"},
           {with(stack_line, "]", ""), "InvalidStackMetadata", "JSON object"},
           {with(stack_line, "20", "-20"), "InvalidStackMetadata", "-20"},
           {with(stack_line, "[10,10,20]", "10"), "InvalidStackMetadata", "array"},
           {with(stack_line, "true", "1"), "InvalidStackMetadata", "unwind_failed is 1"},
           {with(stack_line, "id\":1", "id\":0"), "InvalidStackDefinition", "stack_id"},
           {with(stack_line, "id\":1", "id\":4294967296"), "InvalidStackDefinition", "stack_id"},
           {with(stack_line, "10,10,20", ""), "InvalidStackDefinition", "has 0 call_addresses"},
           {with(stack_line, "20", "0"), "InvalidStackDefinition", "address of 0"},
           {with(stack_line, "10,10,20", fmt::to_string(fmt::join(too_many, ","))), "InvalidStackDefinition", "513"},
           {with(stack_line, "truncated", "cut"), "InvalidStackDefinition", "truncated"},
           {R"({"x":)" + std::string(100000, '[') + std::string(100000, ']') + "}", "NestingTooDeep", "256"},
           {R"({"x":")" + std::string(4 << 20, 'x') + "\"}", "LineTooLong", "4 MiB"},
       }) {
    SCOPED_TRACE(line.substr(0, 200));
    const Transcript read = decoded(fmt::format("{}\r\n\n{}\n{}\n", start_line, line, start_line));
    EXPECT_EQ(read.error, error);
    EXPECT_EQ(read.place, ":3");
    EXPECT_THAT(read.cause, HasSubstr(cause));
    EXPECT_EQ(read.items.size(), 1);
  }
}

TEST(Jsonl, WhatIsJustWithinTheLimitsIsRead) {
  const std::vector<uint64_t> most(max_frames, 7);
  for (const std::string& line : {
           with(stack_line, "10,10,20", fmt::to_string(fmt::join(most, ","))),
           with(start_line, "}", R"(,"x":)" + std::string(255, '[') + std::string(255, ']') + "}"),
           with(start_line, "}", R"(,"label":")" + std::string((4 << 20) - 100, 'x') + "\"}"),
       }) {
    EXPECT_EQ(decoded(line).items.size(), 1);
  }
}

TEST(Jsonl, ABombIsRefusedAfterLittleOfIt) {
  const Sandbox sandbox;
  sandbox.write("line", start_line + "\n");
  const auto error_of = [&](const std::string& script) {
    sandbox.must(script);
    const Transcript read = decoded_file(sandbox.path() / "bomb");
    EXPECT_LT(read.items.size(), 100000);
    return read.error;
  };
  EXPECT_EQ(error_of("echo -n '{\"v\":3' >bomb; truncate -s 1G bomb"), "LineTooLong");
  EXPECT_EQ(error_of("{ cat line; head -c 64M /dev/zero; } | zstd >bomb"), "LineTooLong");
  EXPECT_EQ(error_of("{ cat line; head -c 8M /dev/zero | tr '\\0' '\\n'; } | zstd >bomb"), "LineTooLong");
  EXPECT_EQ(error_of("{ yes \"$(printf '%2000s')$(cat line)\" || true; } | head -c 64M | zstd >bomb"),
            "CompressionLimitExceeded");
  EXPECT_EQ(error_of("cat line | zstd --long=30 >bomb"), "CompressionLimitExceeded");
}

TEST(Jsonl, DamageToTheZstdFormIsCaught) {
  std::string bytes = encoded(Encoding::jsonl_zstd, script(numbered_steps(20)));
  bytes.back() ^= 1;
  EXPECT_EQ(decoded(bytes).error, "DamagedLedger");
}

TEST(Jsonl, TextThatIsNotUtf8StaysText) {
  const Detail detail{.label = "a\xFF\"\n\x1B"};
  const Event event{.seq = 1, .detail = &detail, .kind = Kind::allocator};
  const std::string line = encoded(Encoding::jsonl, [&](Sink& sink, const auto&) { sink.events({&event, 1}); });
  EXPECT_EQ(nlohmann::json::parse(line)["label"], "a\xEF\xBF\xBD\"\n\x1B");
  EXPECT_THAT(decoded(with(full_line, "é", "caf\xE9")).items, ElementsAre(HasSubstr("'caf\xEF\xBF\xBD'")));
}

// Other v3 readers tell metadata by a substring, and take every other line for an event.
TEST(Jsonl, OtherV3ReadersTellOurLinesApart) {
  std::istringstream lines(encoded(Encoding::jsonl, script(numbered_steps(3000))));
  size_t count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const auto json = nlohmann::json::parse(line);
    ASSERT_EQ(line.find(R"("meta":"memtrace.)") != std::string::npos, !json.contains("kind")) << line;
    ASSERT_TRUE(!json.contains("note") || json["kind"] == "snapshot") << line;
  }
  EXPECT_GT(count, 3000);
}

}  // namespace
}  // namespace tinyprof::test
