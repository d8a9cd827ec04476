#include "runner/cli/pool_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "shared/base/error.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

[[noreturn]] void refuse_pool(const std::string& fault) {
  throw Error("Usage", fmt::format("{}; the form is {}", fault, pool_spec_form));
}

bool has_open_bracket(std::string_view text) {
  const auto is_open = [&](char opening, char closing) {
    return std::ranges::count(text, opening) > std::ranges::count(text, closing);
  };
  return is_open('(', ')') || is_open('<', '>') || is_open('[', ']') || is_open('{', '}');
}

// A comma inside brackets is part of a C++ name. The brackets of `operator<` never close, so a comma before
// `KEY=` always separates.
std::vector<std::string> settings_of(std::string_view text) {
  std::vector<std::string> settings;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view piece = text.substr(start, text.find(',', start) - start);
    start += piece.size() + 1;
    const size_t after_key = piece.find_first_not_of("abcdefghijklmnopqrstuvwxyz \t");
    const bool has_key = after_key != std::string_view::npos && piece[after_key] == '=';
    if (!has_key && !settings.empty() && has_open_bracket(settings.back())) {
      settings.back().append(",").append(piece);
    } else {
      settings.emplace_back(piece);
    }
  }
  return settings;
}

uint8_t argument_number(std::string_view key, std::string_view value) {
  if (value.size() == 1 && value[0] >= '1' && value[0] <= '0' + PoolSpec::max_argument)
    return static_cast<uint8_t>(value[0] - '0');
  throw Error("Usage", fmt::format("{}= says which argument of {} is the {}, from 1 to {}, and cannot be '{}'", key,
                                   key == "size" ? "alloc" : "free", key, PoolSpec::max_argument, value));
}

}  // namespace

PoolSpec parse_pool_spec(std::string_view text) {
  std::map<std::string, std::string> values;
  for (const std::string_view setting : settings_of(text)) {
    const size_t equals = setting.find('=');
    if (equals == std::string_view::npos) refuse_pool(fmt::format("'{}' is not KEY=VALUE", trim(setting)));
    const std::string_view key = trim(setting.substr(0, equals));
    const std::string_view value = trim(setting.substr(equals + 1));
    if (!is_one_of(key, {"alloc", "size", "free", "block"})) refuse_pool(fmt::format("there is no key '{}'", key));
    if (value.empty()) refuse_pool(fmt::format("{}= has no value", key));
    if (!values.emplace(key, value).second) refuse_pool(fmt::format("{}= is given twice", key));
  }
  for (const char* key : {"alloc", "size", "free"}) {
    if (!values.contains(key)) refuse_pool(fmt::format("{}= is missing", key));
  }
  PoolSpec pool{.alloc = values["alloc"], .free = values["free"], .size = argument_number("size", values["size"])};
  if (values.contains("block")) pool.block = argument_number("block", values["block"]);
  if (pool.alloc == pool.free) refuse_pool("alloc= and free= name the same function");
  return pool;
}

}  // namespace tinyprof::runner
