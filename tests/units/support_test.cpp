// The helpers of shared/support, against arithmetic, bash, sha256sum and a JSON parser.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "shared/base/digest.h"
#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/base/units.h"
#include "tests/support/sandbox.h"

namespace tinyprof {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<std::string> awkward_texts() {
  std::vector<std::string> texts{"",         "a b",     "it's", "$(id) `id` \\ \"", "a\nb'\\", "\x1b[31m",
                                 "\xff\xc3", "é\u202e", "*~"};
  std::mt19937 random(1);
  while (texts.size() < 200) {
    std::string& text = texts.emplace_back(random() % 12, ' ');
    for (char& c : text) c = static_cast<char>(1 + random() % 255);
  }
  return texts;
}

TEST(Units, SizesArePowersOf1024InAnySpelling) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("512K"), 512U * 1024);
  EXPECT_EQ(parse_size(" 64 mib "), 64U << 20);
  EXPECT_EQ(parse_size("1.5GB"), 3U << 29);
  EXPECT_EQ(parse_size("18446744073709551615"), UINT64_MAX);
  for (const char* bad : {"", "-1", "1e3", "K", "1.2.3M", "12 apples", "18446744073709551616", "16777216T"}) {
    EXPECT_THAT([&] { parse_size(bad); }, ThrowsMessage<Error>(HasSubstr("InvalidSize"))) << bad;
  }
}

TEST(Units, DurationsAreExactAndNeedAUnit) {
  EXPECT_EQ(parse_duration("0.1s").count(), 100'000'000);
  EXPECT_EQ(parse_duration("250ms").count(), 250'000'000);
  EXPECT_EQ(parse_duration("2m").count(), 120'000'000'000);
  EXPECT_EQ(parse_duration("1d2h 30m").count(), 95'400'000'000'000);
  EXPECT_EQ(parse_duration("0").count(), 0);
  for (const char* bad : {"5", "-1s", "s", "9999999h", "1h30", "30m1h", "1s1s", ""}) {
    EXPECT_THAT([&] { parse_duration(bad); }, ThrowsMessage<Error>(HasSubstr("InvalidDuration"))) << bad;
  }
}

TEST(Units, RoundingNeverShowsAWholeOfTheNextUnit) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "16.0 EiB");
  EXPECT_EQ(format_count(1'002'003), "1,002,003");
  EXPECT_EQ(format_duration(999'999), "1.0 ms");
  EXPECT_EQ(format_duration(125'000'000'000), "2m 05s");
}

TEST(Text, AJsonParserReadsBackTheValidPartOfAnyBytes) {
  EXPECT_EQ(valid_utf8("a\xff\xc0\x80é"), "a\ufffd\ufffd\ufffdé");
  for (const std::string& text : awkward_texts()) {
    std::string json;
    append_json_string(json, text);
    EXPECT_EQ(nlohmann::json::parse(json), valid_utf8(text));
  }
}

TEST(Text, ATerminalIsGivenNothingToObey) {
  EXPECT_EQ(terminal_safe("é\x1b[0m\n\xff\xc2\x9b\u202e"), R"(é\x1b[0m\n\xff\xc2\x9b\xe2\x80\xae)");
}

TEST(Text, BashReadsBackAnyQuotedArgument) {
  std::string expected;
  for (const std::string& text : awkward_texts()) expected += text + '\0';
  EXPECT_EQ(test::Sandbox().must("printf '%s\\0' " + shell_command(awkward_texts())), expected);
}

TEST(Files, TextLosesItsByteOrderMarkAndCarriageReturns) {
  const test::Sandbox box;
  box.write("a", "\xEF\xBB\xBFone\r\ntwo\r\n");
  EXPECT_EQ(read_text_file(box.path() / "a", 100), "one\ntwo\n");
  EXPECT_THAT([&] { read_file(box.path() / "a", 5); }, ThrowsMessage<Error>(HasSubstr("FileTooLarge")));
  box.must("iconv -f utf-8 -t utf-16 a > wide");
  EXPECT_THAT([&] { read_text_file(box.path() / "wide", 100); }, ThrowsMessage<Error>(HasSubstr("UTF-16")));
}

TEST(Digests, AgreeWithSha256sum) {
  const test::Sandbox box;
  const std::string expected = box.must("seq 100000 > numbers; sha256sum numbers").substr(0, 64);
  const Digest digest = digest_of_file(box.path() / "numbers");
  EXPECT_EQ(to_hex(digest), expected);
  EXPECT_EQ(parse_digest(expected), digest);
  EXPECT_EQ(parse_digest(expected.substr(1) + "g"), std::nullopt);
}

}  // namespace
}  // namespace tinyprof
