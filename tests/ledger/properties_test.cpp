// What holds for every ledger, in every encoding.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cstdlib>

#include "shared/base/file.h"
#include "shared/ledger/files/open.h"
#include "tests/ledger/script.h"

namespace tinyprof::test {
namespace {

using ledger::Encoding;
using Steps = std::vector<uint64_t>;

template <class Property>
bool holds(Property property) {
  setenv("RC_PARAMS", "seed=1 max_success=100 max_size=200", 0);
  return rc::check(property);
}

bool starts_with(const std::vector<std::string>& all, const std::vector<std::string>& first) {
  return first.size() <= all.size() && std::equal(first.begin(), first.end(), all.begin());
}

class EveryEncoding : public testing::TestWithParam<Encoding> {};

std::string encoding_name(const testing::TestParamInfo<Encoding>& info) {
  return std::array{"packed", "jsonl", "jsonl_zstd"}[static_cast<size_t>(info.param)];
}

INSTANTIATE_TEST_SUITE_P(Ledger, EveryEncoding,
                         testing::Values(Encoding::packed, Encoding::jsonl, Encoding::jsonl_zstd), encoding_name);

TEST_P(EveryEncoding, GivesBackWhatItWasGiven) {
  EXPECT_TRUE(holds([](const Steps& steps) {
    const std::vector<std::string> given = items_of(script(steps));
    RC_PRE(!given.empty());
    const Transcript read = decoded(encoded(GetParam(), script(steps)));
    RC_ASSERT(read.cause == "");
    RC_ASSERT(read.whole);
    RC_ASSERT(read.items == given);
  }));
}

TEST_P(EveryEncoding, GivesBackALongLedger) {
  const Play play = script(numbered_steps(30000));
  const Transcript read = decoded(encoded(GetParam(), play));
  EXPECT_EQ(read.cause, "");
  EXPECT_TRUE(read.items == items_of(play));
}

TEST_P(EveryEncoding, APrefixOpensAsAPrefix) {
  EXPECT_TRUE(holds([](const Steps& steps) {
    const std::string bytes = encoded(GetParam(), script(steps));
    RC_PRE(bytes.size() > 1);
    const size_t size = *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(1, bytes.size()));
    const Transcript read = decoded(bytes.substr(0, size));
    const std::vector<std::string> given = items_of(script(steps));
    RC_ASSERT(read.cause == "");
    RC_ASSERT(starts_with(given, read.items));
    // All that may go unnoticed is the last line end.
    RC_ASSERT(!read.whole || read.items.size() < given.size() || bytes.substr(size) == "\n");
  }));
}

TEST_P(EveryEncoding, EveryPrefixOfOneLedgerOpens) {
  const std::string bytes = encoded(GetParam(), script(numbered_steps(12)));
  const std::vector<std::string> given = items_of(script(numbered_steps(12)));
  for (size_t size = 1; size < bytes.size(); ++size) {
    const Transcript read = decoded(bytes.substr(0, size));
    ASSERT_EQ(read.cause, "") << size;
    ASSERT_TRUE(starts_with(given, read.items)) << size;
  }
}

// The reader gives most of the events as compact calls, so the copy takes them in that form.
TEST(Packed, WorkersChangeNoByteNoEventAndNoError) {
  WorkerPool workers(2, "test");
  const std::string first = encoded(Encoding::packed, script(numbered_steps(30000)));
  const MemoryFile file;
  write_all(file.fd.get(), first, file.path);
  const Play copy = [&](ledger::Sink& sink, const auto& /*flush*/) { ledger::open_reader(file.path)->read(sink); };
  const std::string bytes = encoded(Encoding::packed, copy, &workers);
  EXPECT_TRUE(bytes == encoded(Encoding::packed, copy));
  EXPECT_TRUE(decoded(bytes, &workers).items == items_of(script(numbered_steps(30000))));

  std::string damaged = first;
  damaged[damaged.size() / 4 * 3] ^= 1;
  const Transcript alone = decoded(damaged);
  const Transcript helped = decoded(damaged, &workers);
  EXPECT_NE(alone.error, "");
  EXPECT_EQ(std::tie(helped.error, helped.place, helped.cause), std::tie(alone.error, alone.place, alone.cause));
  EXPECT_TRUE(helped.items == alone.items);
}

TEST(Packed, AFlippedByteIsCaughtOrChangesNothing) {
  EXPECT_TRUE(holds([](const Steps& steps) {
    std::string bytes = encoded(Encoding::packed, script(steps));
    const auto anywhere = [](size_t from, size_t to) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(from, to));
    };
    const size_t place = anywhere(0, bytes.size());
    bytes[place] = static_cast<char>(bytes[place] ^ anywhere(1, 256));
    const Transcript read = decoded(bytes);
    const std::vector<std::string> given = items_of(script(steps));
    RC_ASSERT(starts_with(given, read.items));
    RC_ASSERT(!read.error.empty() || (read.whole && read.items == given));
  }));
}

TEST(Packed, EachFlippedBitOfOneLedgerIsCaughtOrChangesNothing) {
  const Play play = script(numbered_steps(20));
  const std::string bytes = encoded(Encoding::packed, play);
  const std::vector<std::string> given = items_of(play);
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string damaged = bytes;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    const Transcript read = decoded(damaged);
    ASSERT_TRUE(read.error.empty() ? read.whole && read.items == given : read.items.empty()) << bit;
  }
}

}  // namespace
}  // namespace tinyprof::test
