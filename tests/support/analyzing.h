// The base of tests that record programs and read the reports on them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {

class Analyzing : public testing::Test {
 protected:
  // Builds fixtures/figures/NAME.c as NAME.
  void build(const std::string& name, const std::string& flags = "-g") const {
    box.must("cc -pthread " + flags + " \"$FIXTURES/figures/" + name + ".c\" -o " + name);
  }

  // However the command ends.
  void record_as(const std::string& name, const std::string& command, const std::string& flags = "--preload") const {
    box.must("tinyprof-run --force " + flags + " -o " + name + " -- " + command + " 2>" + name + ".err || test -s " +
             name + "/run.json");
  }

  [[nodiscard]] nlohmann::json overview(const std::string& arguments) const {
    return rows("overview " + arguments, "overview").at(0);
  }

  [[nodiscard]] Outcome analyze(const std::string& arguments) const { return box.run("tinyprof-analyze " + arguments); }

  [[nodiscard]] std::vector<nlohmann::json> rows(const std::string& arguments, const std::string& kind) const {
    std::vector<nlohmann::json> lines = json_lines(analyze(arguments + " --format jsonl").out);
    std::erase_if(lines, [&](const nlohmann::json& line) { return line["kind"] != kind; });
    return lines;
  }

  [[nodiscard]] std::vector<std::pair<std::string, uint64_t>> values(const std::string& arguments,
                                                                     const std::string& kind = "top_site") const {
    std::vector<std::pair<std::string, uint64_t>> pairs;
    for (const nlohmann::json& row : rows(arguments, kind)) pairs.emplace_back(row["function"], row["value"]);
    return pairs;
  }

  void expect_refusal(const std::string& arguments, const std::string& cause) const {
    const Outcome outcome = analyze(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  }

  Sandbox box;
};

}  // namespace tinyprof::test
