// Each table is that of one function in one version of CPython, and its lines are what that version's co_lines() or
// dis.findlinestarts() gave. The function has a step backwards, one of 200 lines, and instructions with no line.
#include "runner/python/line_table.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace tinyprof::runner {
namespace {

using Ranges = std::vector<LineRange>;

Ranges decoded(const std::string& hex, uint32_t minor_version) {
  std::string table;
  for (size_t at = 0; at < hex.size(); at += 2) table += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  return decode_line_table(table, 1, minor_version);
}

TEST(LineTables, EachFormatGivesPythonsOwnLines) {
  EXPECT_EQ(decoded("0001020102ff040202010a010c01067f004a04010a01", 9),
            (Ranges{{0, 2}, {2, 3}, {4, 2}, {8, 4}, {10, 5}, {20, 6}, {32, 7}, {38, 208}, {42, 209}, {52, 210}}));
  EXPECT_EQ(decoded("0201020104ff02020a010c01040102ff007f044b080104ff0402", 10), (Ranges{{0, 2},
                                                                                         {2, 3},
                                                                                         {4, 2},
                                                                                         {8, 4},
                                                                                         {10, 5},
                                                                                         {20, 6},
                                                                                         {32, 7},
                                                                                         {36, 6},
                                                                                         {38, 208},
                                                                                         {42, 209},
                                                                                         {50, 208},
                                                                                         {54, 210}}));
  EXPECT_EQ(
      decoded("8000d8090ad8090af00301090c8041f00403050dd908098c03f75606000b0cd8080988518d068a01d80b0c8048f8f45906000c"
              "14f40001050dd9080cf00301050dfa",
              14),
      (Ranges{{0, 1},
              {2, 2},
              {4, 3},
              {6, 2},
              {10, 4},
              {12, 5},
              {26, 208},
              {42, 209},
              {64, 210},
              {68, 0},
              {70, 6},
              {90, 7},
              {94, 6},
              {96, 0}}));
}

// A program may give a code object any table.
TEST(LineTables, AnyBytesGiveRisingRangesFromZero) {
  std::mt19937 random(1);
  for (uint32_t turn = 0; turn < 3000; ++turn) {
    std::string table(turn % 40, '\0');
    for (char& byte : table) byte = static_cast<char>(random());
    const Ranges ranges = decode_line_table(table, static_cast<int32_t>(random()), 9 + turn % 3);
    ASSERT_EQ(ranges.at(0).start, 0);
    for (size_t index = 1; index < ranges.size(); ++index) ASSERT_LT(ranges[index - 1].start, ranges[index].start);
  }
}

}  // namespace
}  // namespace tinyprof::runner
