// Reads the JSON files of a recording's folder. For the files that define their types.
#pragma once

#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "shared/base/error.h"
#include "shared/base/fields.h"

namespace tinyprof {

using ReceiptJson = nlohmann::ordered_json;

// A key that is missing or null keeps its default, and an unknown one is ignored.
template <class T>
void from_json_fields(const ReceiptJson& json, T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    json.get_to(value);
  } else if constexpr (std::is_enum_v<T>) {
    const std::optional<T> named = from_name<T>(json.get<std::string>());
    if (!named) throw std::invalid_argument("this release does not know the value " + json.dump());
    value = *named;
  } else if constexpr (Optional<T>) {
    from_json_fields(json, *(value = typename T::value_type{}));
  } else if constexpr (List<T>) {
    for (const ReceiptJson& element : json.get_ref<const ReceiptJson::array_t&>()) {
      from_json_fields(element, value.emplace_back());
    }
  } else {
    const auto& object = json.get_ref<const ReceiptJson::object_t&>();
    for_each_field(value, [&](std::string_view key, auto& member) {
      const auto found = object.find(std::string(key));
      if (found != object.end() && !found->second.is_null()) from_json_fields(found->second, member);
    });
  }
}

// Returns read(const ReceiptJson&). Throws the Error InvalidReceipt, also if one of `keys` is missing.
auto read_receipt_file(const std::filesystem::path& path, std::initializer_list<const char*> keys, auto read) {
  std::ifstream file(path);
  if (!file) throw_errno("InvalidReceipt", "cannot open the receipt", path);
  try {
    const auto shallow = [&](int depth, ReceiptJson::parse_event_t, ReceiptJson&) {
      if (depth > 64) throw Error("InvalidReceipt", "nested more than 64 levels deep", path);
      return true;
    };
    const ReceiptJson json = ReceiptJson::parse(file, shallow);
    for (const char* key : keys) {
      if (!json.contains(key)) throw Error("InvalidReceipt", std::string("there is no key ") + key, path);
    }
    return read(json);
  } catch (const ReceiptJson::exception& error) {
    throw Error("InvalidReceipt", error.what(), path);
  } catch (const std::invalid_argument& error) {
    throw Error("InvalidReceipt", error.what(), path);
  } catch (const std::ios_base::failure& error) {
    throw Error("InvalidReceipt", error.what(), path);
  }
}

}  // namespace tinyprof
