// A JSON document that a person may have written or edited. For .cpp files only: it is slow to compile.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "shared/base/error.h"
#include "shared/base/file.h"

namespace tinyprof::analyzer {

struct JsonFile {
  // Throws an Error called `error_name` for bad syntax, a repeated key or deep nesting.
  JsonFile(const std::filesystem::path& path, uint64_t max_bytes, const std::string& error_name)
      : text(read_text_file(path, max_bytes)) {
    using Step = nlohmann::json::parse_event_t;
    constexpr int max_depth = 256;
    std::vector<std::set<std::string>> keys;
    const auto watch = [&](int depth, Step step, const nlohmann::json& parsed) {
      if (depth > max_depth) throw Error(error_name, "the JSON is nested too deeply", path);
      if (step == Step::object_start) keys.emplace_back();
      if (step == Step::object_end) keys.pop_back();
      if (step == Step::key && !keys.back().insert(parsed.get<std::string>()).second) {
        throw Error(error_name, "the key " + parsed.dump() + " is given twice", path);
      }
      return true;
    };
    try {
      value = nlohmann::json::parse(text, watch);
    } catch (const nlohmann::json::exception& error) {
      throw Error(error_name, cause_of(error), path);
    }
  }

  // Without the library's own number for it.
  static std::string cause_of(const nlohmann::json::exception& error) {
    const std::string what = error.what();
    return what.substr(what.find(' ') + 1, 300);
  }

  std::string text;
  nlohmann::json value;
};

}  // namespace tinyprof::analyzer
