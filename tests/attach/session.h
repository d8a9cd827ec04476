// Runs scripts that have the functions of fixtures/attach/steps.sh, and that folder's programs on PATH.
#pragma once

#include <gmock/gmock.h>

#include <string>

#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {

class AttachSession : public testing::Test {
 protected:
  std::string must(const std::string& script) {  // NOLINT(modernize-use-nodiscard)
    return box.must("source \"$FIXTURES/attach/steps.sh\"\nPROGRAMS=$BUILD/tests/attach\nPATH=$PROGRAMS:$PATH\n" +
                    script);
  }

  // The first line of the overview of `recording`.
  nlohmann::json overview(const std::string& flags = "") {
    return json_lines(box.must("tinyprof-analyze recording --format jsonl " + flags)).at(0);
  }

  // Each stack, from the outside in, with its cost.
  std::string folded(const std::string& cost, const std::string& flags = "") {
    return box.must("tinyprof-analyze export recording --to folded -o - --cost " + cost + " " + flags);
  }

  Sandbox box;
};

}  // namespace tinyprof::test
