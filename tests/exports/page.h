// The base of the tests that use the HTML export in Chromium, as a person does. web/tools/steps.js has their steps.
#pragma once

#include <gmock/gmock.h>

#include "shared/base/units.h"
#include "tests/exports/readers.h"
#include "tests/support/analyzing.h"

namespace tinyprof::test {

class Page : public Analyzing {
 protected:
  using Json = nlohmann::json;
  using Texts = std::vector<std::string>;

  void record_fixture(const std::string& path, const std::string& arguments = "", const std::string& flags = "") const {
    box.must("cc -g -fno-builtin -pthread -I$SOURCE/include $FIXTURES/" + path + " -o program");
    record_as("rec", "./program " + arguments, "--preload " + flags);
  }

  static std::string text(const Json& view, const char* key) { return view.at(key); }

  // Of all the frames of that name, as a share of the graph's.
  static double width(const Json& view, const std::string& function) {
    double sum = 0;
    for (const Json& frame : view.at("frames"))
      sum += frame.at("name") == function ? frame.at("width").get<double>() : 0;
    return sum;
  }

  static Json frame(const Json& view, const std::string& function) {
    const Json& frames = view.at("frames");
    const auto found = std::ranges::find(frames, function, [](const Json& each) { return text(each, "name"); });
    return found == frames.end() ? Json::object() : *found;
  }

  // "NAME VALUE" for each row of the table.
  static Texts sites(const Json& view) {
    Texts rows;
    for (const Json& site : view.at("sites")) rows.push_back(text(site, "name") + " " + text(site, "value"));
    return rows;
  }

  // Runs the command that the page shows, and compares the total and each site's line and value.
  void expect_equal_to_its_command(const Json& view, const std::string& about = "") const {
    const std::string command = text(view, "command");
    ASSERT_THAT(command, testing::StartsWith("tinyprof-analyze top ")) << view.at("address");
    SCOPED_TRACE(command);
    const std::vector<Json> lines = json_lines(box.must(command + " --top 20 --depth 0 --format jsonl"));
    const auto is_top = [](const Json& line) { return line["kind"] == "top"; };
    const Json& top = *std::ranges::find_if(lines, is_top);
    const auto figure = [&](int64_t value) {
      const std::string sign = value < 0 ? "-" : value > 0 && top["cost"] == "net" ? "+" : "";
      return about + sign + (top["cost"] == "calls" ? format_count : format_bytes)(std::abs(value));
    };
    EXPECT_THAT(text(view, "status"), testing::StartsWith(figure(top["total"]) + " in all"));
    Texts expected;
    for (const Json& line : lines) {
      if (line["kind"] != "top_site") continue;
      const int number = line["line"];
      expected.push_back((number == 0 ? "" : std::to_string(number)) + " " + figure(line["value"]));
    }
    Texts shown;
    for (const Json& site : view.at("sites")) {
      const std::string location = text(site, "location");
      const size_t colon = location.rfind(':');
      shown.push_back((colon == std::string::npos ? "" : location.substr(colon + 1)) + " " + text(site, "value"));
    }
    EXPECT_THAT(shown, testing::UnorderedElementsAreArray(expected));
  }
};

}  // namespace tinyprof::test
