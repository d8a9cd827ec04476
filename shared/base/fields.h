// Lets a struct list, once, the members that are the keys of its JSON object. Readers and writers loop over them.
#pragma once

#include <array>
#include <string>

#include "shared/freestanding/enum_names.h"

namespace tinyprof {

// The last line of such a struct. The keys are written in this order. The members are passed as arguments, because a
// std::tuple of them would be instantiated by every file that includes the struct, which is slow to compile.
#define TINYPROF_FIELDS(...)                                           \
  void apply_to_fields(auto callback) { callback(__VA_ARGS__); }       \
  void apply_to_fields(auto callback) const { callback(__VA_ARGS__); } \
  static constexpr std::string_view field_list = #__VA_ARGS__ ", "

template <size_t count>
constexpr std::array<std::string_view, count> split_field_list(std::string_view rest) {
  std::array<std::string_view, count> keys;
  for (std::string_view& key : keys) rest.remove_prefix((key = rest.substr(0, rest.find(','))).size() + 2);
  return keys;
}

// Calls visit(std::string_view key, member) for each.
template <class Struct>
void for_each_field(Struct& value, auto visit) {
  value.apply_to_fields([&](auto&... member) {
    static constexpr auto keys = split_field_list<sizeof...(member)>(Struct::field_list);
    size_t index = 0;
    (visit(keys[index++], member), ...);
  });
}

template <class Value>
concept Optional = requires(Value value) { value.has_value(); };
template <class Value>
concept List = requires(Value value) { value.emplace_back(); };
template <class Value>
concept HasFields = requires { Value::field_list; };

// For one of nlohmann's types. An absent value is null.
template <class Json, class Value>
Json as_json(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return name_of(value);
  } else if constexpr (Optional<Value>) {
    return value ? as_json<Json>(*value) : Json();
  } else if constexpr (List<Value>) {
    Json list = Json::array();
    for (const auto& element : value) list.push_back(as_json<Json>(element));
    return list;
  } else if constexpr (HasFields<Value>) {
    Json object;
    for_each_field(value,
                   [&](std::string_view key, const auto& member) { object[std::string(key)] = as_json<Json>(member); });
    return object;
  } else {
    return value;
  }
}

}  // namespace tinyprof
