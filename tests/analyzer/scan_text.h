// Writes the events and notes of scans by hand, for own_ledger.
#pragma once

#include <fmt/core.h>

#include <string>

#include "tests/analyzer/ledger_text.h"

namespace tinyprof::test {

// An allocation whose operation id and allocation id are both `id`.
inline std::string block(int id, int stack, int len, const std::string& fields = "call=malloc") {
  return fmt::format("alloc operation_id={0} allocation_id={0} address={1} stack_id={2} len={3} {4}", id, id * 4096,
                     stack, len, fields);
}

inline std::string scan(int number, const std::string& cause, const std::string& fields = "",
                        const std::string& members = "") {
  return note("scan", fmt::format(R"({{"number":{},"cause":"{}"{}}})", number, cause, members), fields);
}

// Says that one block of one stack is lost, with nothing below it.
inline std::string lost_block(int id, int stack, const std::string& fields = "") {
  return note("lost_blocks",
              fmt::format(R"({{"ancestries":[{{"stacks":[{0}]}}],"groups":[{{"stack":{0}}}],)"
                          R"("members":[{{"group":0,"id_steps":[{1}]}}]}})",
                          stack, id),
              fields);
}

inline Lines scan_names(int number, const std::string& json) {
  return {note("scan_names", json), note("scan_named", fmt::format(R"({{"number":{}}})", number))};
}

// `one` keeps 5,000 bytes. `two` loses a Document of 800, which leads to two blocks of `three`, of 1,000 and 3,000
// bytes and on two threads, and those lead to 70 bytes of `four`. `three` also loses 9 bytes by themselves.
inline Lines lost_document() {
  return Lines{block(1, 1, 5000),
               block(2, 2, 800, "call=calloc"),
               block(3, 3, 1000, "call=malloc thread=7"),
               mark("late"),
               block(4, 3, 3000, "call=malloc thread=8"),
               block(5, 4, 70, "call=new[]"),
               block(6, 3, 9),
               note("lost_blocks",
                    R"({"ancestries":[{"stacks":[2]},{"stacks":[3],"parents":[0]},{"stacks":[4],"parents":[1]},)"
                    R"({"stacks":[3]}],"groups":[{"stack":2,"type":1},{"stack":3,"ancestry":1},)"
                    R"({"stack":4,"ancestry":2},{"stack":3,"head":3,"ancestry":3}]})"),
               note("lost_blocks", R"({"members":[{"group":0,"id_steps":[2]},{"group":1,"id_steps":[4,-1]},)"
                                   R"({"group":2,"id_steps":[5]},{"group":3,"id_steps":[6]}]})"),
               scan(1, "exit")} +
         scan_names(1, R"({"types":["Document"]})");
}

}  // namespace tinyprof::test
