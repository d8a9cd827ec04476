// Lets a struct list, once, the members that are the keys of its JSON object. Readers and writers loop over them.
#pragma once

#include <string>
#include <tuple>

#include "shared/freestanding/enum_names.h"

namespace tinyprof {

// The last line of such a struct. The keys are written in this order.
#define TINYPROF_FIELDS(...)                            \
  auto fields() { return std::tie(__VA_ARGS__); }       \
  auto fields() const { return std::tie(__VA_ARGS__); } \
  static constexpr std::string_view field_list = #__VA_ARGS__ ", "

// Calls visit(std::string_view key, member) for each.
template <class Struct>
void for_each_field(Struct& value, auto visit) {
  static constexpr auto keys = [] {
    std::array<std::string_view, std::tuple_size_v<decltype(std::declval<Struct&>().fields())>> all;
    std::string_view rest = Struct::field_list;
    for (std::string_view& key : all) rest.remove_prefix((key = rest.substr(0, rest.find(','))).size() + 2);
    return all;
  }();
  std::apply([&, index = 0](auto&... member) mutable { (visit(keys[index++], member), ...); }, value.fields());
}

template <class Value>
concept Optional = requires(Value value) {
  value.has_value();
};
template <class Value>
concept List = requires(Value value) {
  value.emplace_back();
};
template <class Value>
concept HasFields = requires {
  Value::field_list;
};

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
