// The names under which enumerators are written in files, flags and reports. An enumeration has them if its namespace
// defines `constexpr auto names_of(Enum)`, which returns an array of them in order.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace tinyprof {

template <class Enum>
inline constexpr auto names = names_of(Enum{});

// For names_of.
constexpr auto name_list(auto... name) { return std::array{std::string_view(name)...}; }

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names<Enum>[static_cast<size_t>(value)];
}

template <class Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  const auto found = std::find(names<Enum>.begin(), names<Enum>.end(), name);
  if (found == names<Enum>.end()) return std::nullopt;
  return static_cast<Enum>(found - names<Enum>.begin());
}

template <class Enum>
constexpr auto enumerators() {
  std::array<Enum, names<Enum>.size()> all{};
  for (size_t index = 0; index < all.size(); ++index) all[index] = static_cast<Enum>(index);
  return all;
}

}  // namespace tinyprof
