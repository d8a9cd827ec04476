// What the analyzer's tests have in common: a folder, a ledger in it, and reports on that.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/analyzer/ledger_text.h"
#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// The row has each member of this JSON object, with the same value.
MATCHER_P(HasFields, text, std::string("has the fields ") + text) {
  const json wanted = json::parse(text);
  for (const auto& member : wanted.items()) {
    if (!arg.contains(member.key()) || arg.at(member.key()) != member.value()) {
      *result_listener << "which differs in " << member.key() << ": " << arg.dump();
      return false;
    }
  }
  return true;
}

class AnalyzerTest : public testing::Test {
 protected:
  void given(const Lines& lines) { write_ledger(sandbox, "l.jsonl", lines); }

  Outcome analyze(const std::string& arguments) { return sandbox.run("tinyprof-analyze " + arguments); }
  std::string text(const std::string& arguments) { return sandbox.must("tinyprof-analyze " + arguments); }

  std::vector<json> rows(const std::string& arguments, const std::string& kind) {
    std::vector<json> found = json_lines(text(arguments + " --format jsonl"));
    std::erase_if(found, [&](const json& row) { return row.at("kind") != kind; });
    return found;
  }
  json overview(const std::string& arguments = "l.jsonl") { return rows(arguments, "overview").at(0); }
  json root_totals(const std::string& arguments = "l.jsonl") {
    return rows("roots " + arguments, "causal_root_summary").at(0);
  }
  std::string folded(const std::string& cost, const std::string& arguments = "l.jsonl") {
    return text("export " + arguments + " --to folded -o - --cost " + cost);
  }

  // `message` is how standard error goes on after the program's name.
  void expect_refusal(const std::string& arguments, const std::string& message) {
    const Outcome outcome = analyze(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, StartsWith("tinyprof-analyze: " + message)) << arguments;
  }

  Sandbox sandbox;
};

}  // namespace tinyprof::test
