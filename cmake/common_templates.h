// Uses the libraries' templates as most of our files do, so that Clang instantiates them once, in the precompiled
// header. GCC would instead instantiate all of them again in every file.
#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tinyprof::common_templates {

template <class Value>
void use_containers(Value value) {
  std::optional<Value> optional = value, other;
  other = optional;
  other = std::move(optional);
  std::vector<Value> list(1), copy = list;
  list.push_back(other.value_or(value));
  list.push_back(value);
  list.resize(2);
  copy = list;
  copy = std::move(list);
  (void)std::span<const Value>(copy).subspan(1);
  std::set<Value>().insert(value);
}

inline void use_all(std::string text, uint64_t wide, uint32_t narrow, int number) {
  use_containers(text);
  use_containers(wide);
  use_containers(narrow);
  use_containers(number);
  (void)sizeof(std::optional<int64_t>), (void)sizeof(std::optional<double>), (void)sizeof(std::optional<bool>);
  (void)sizeof(std::optional<std::string_view>), (void)sizeof(std::optional<std::filesystem::path>);
  (void)sizeof(std::unique_ptr<char[]>), (void)sizeof(std::unordered_map<uint32_t, uint32_t>);
  std::map<uint32_t, uint64_t>()[narrow] = std::map<uint64_t, uint64_t>()[wide];
  const std::string_view view = std::string_view(text).substr(1);
  text = fmt::format("{} {} {} {} {} {} {} {}", text, view, "", wide, narrow, number, int64_t{}, 0.0);
  text = fmt::format("{}", std::as_const(text));
}

}  // namespace tinyprof::common_templates
