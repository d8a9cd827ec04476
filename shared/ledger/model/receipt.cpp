#include "shared/ledger/model/receipt.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "shared/base/error.h"

namespace tinyprof {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
void decode(const Json& json, T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    json.get_to(value);
  } else if constexpr (std::is_enum_v<T>) {
    const std::optional<T> named = from_name<T>(json.get<std::string>());
    if (!named) throw std::invalid_argument("this release does not know the value " + json.dump());
    value = *named;
  } else if constexpr (Optional<T>) {
    decode(json, *(value = typename T::value_type{}));
  } else if constexpr (List<T>) {
    for (const Json& element : json.get_ref<const Json::array_t&>()) decode(element, value.emplace_back());
  } else {
    const auto& object = json.get_ref<const Json::object_t&>();
    for_each_field(value, [&](std::string_view key, auto& member) {
      const auto found = object.find(std::string(key));
      if (found != object.end() && !found->second.is_null()) decode(found->second, member);
    });
  }
}

std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

}  // namespace

std::pair<uint64_t, uint64_t> display_priority(const Receipt::Process& process) {
  constexpr uint64_t ordinary_rss = 16 << 20;
  const uint64_t rss = process.peak_rss_bytes.value_or(0);
  return {std::max(process.peak_bytes, rss - std::min(rss, ordinary_rss)), rss};
}

std::string text_before_processes(const Receipt& receipt) {
  Json json{{"schema_version", Receipt::current_schema_version}, {"tinyprof_version", TINYPROF_VERSION}};
  Json body = as_json<Json>(receipt);
  body.erase("processes");
  json.update(body);
  json["resource_usage_source"] = receipt.usage ? Json("wait4") : Json();
  const Receipt::Usage usage = receipt.usage.value_or(Receipt::Usage{});
  for_each_field(usage, [&](std::string_view key, auto member) {
    json[std::string(key)] = receipt.usage ? Json(member) : Json();
  });
  std::string text = dump(json);
  return text.replace(text.rfind('\n'), std::string::npos, ",\n  \"processes\": [");
}

std::string text_of(const Receipt::Process& process) {
  std::string text;
  for (const char character : '\n' + dump(as_json<Json>(process))) {
    text += character;
    if (character == '\n') text += "    ";
  }
  return text;
}

Receipt::Process process_from_text(std::string_view text) {
  Receipt::Process process;
  decode(Json::parse(text), process);
  return process;
}

std::string text_of(const Receipt& receipt) {
  std::string text = text_before_processes(receipt);
  for (const char* separator = ""; const Receipt::Process& process : receipt.processes) {
    text.append(std::exchange(separator, ",")).append(text_of(process));
  }
  return text.append(text_after_processes);
}

Receipt read_receipt(const std::filesystem::path& directory) {
  const std::filesystem::path path = directory / Receipt::file_name;
  std::ifstream file(path);
  if (!file) throw_errno("InvalidReceipt", "cannot open the receipt", path);
  try {
    const auto shallow = [&](int depth, Json::parse_event_t, Json&) {
      if (depth > 64) throw Error("InvalidReceipt", "nested more than 64 levels deep", path);
      return true;
    };
    const Json json = Json::parse(file, shallow);
    for (const char* key : {"schema_version", "argv", "status", "processes"}) {
      if (!json.contains(key)) throw Error("InvalidReceipt", std::string("there is no key ") + key, path);
    }
    if (json["schema_version"] != Receipt::current_schema_version) {
      throw Error("InvalidReceipt", "this release cannot read schema_version " + json["schema_version"].dump(), path);
    }
    Receipt receipt;
    decode(json, receipt);
    if (!json.value("resource_usage_source", Json()).is_null()) decode(json, receipt.usage);
    return receipt;
  } catch (const Json::exception& error) {
    throw Error("InvalidReceipt", error.what(), path);
  } catch (const std::invalid_argument& error) {
    throw Error("InvalidReceipt", error.what(), path);
  } catch (const std::ios_base::failure& error) {
    throw Error("InvalidReceipt", error.what(), path);
  }
}

}  // namespace tinyprof
