#include "shared/ledger/model/receipt.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "shared/base/error.h"

namespace tinyprof {
namespace {

using Json = nlohmann::ordered_json;

// Each key is listed once, for both directions.
void fields(ledger::BlindSpotNote& spot, auto&& field) {
  field("code", spot.code);
  field("cause", spot.cause);
  field("remedy", spot.remedy);
}

void fields(Receipt::Process& process, auto&& field) {
  field("image", process.image);
  field("parent_image", process.parent_image);
  field("pid", process.pid);
  field("parent_pid", process.parent_pid);
  field("origin", process.origin);
  field("argv", process.argv);
  field("argv_image", process.argv_image);
  field("cwd", process.cwd);
  field("start_ns", process.start_ns);
  field("end_ns", process.end_ns);
  field("ended", process.ended);
  field("exit_code", process.exit_code);
  field("signal", process.signal);
  field("ledger", process.ledger);
  field("calls", process.calls);
  field("peak_bytes", process.peak_bytes);
  field("leaked_bytes", process.leaked_bytes);
  field("runtime_bytes", process.runtime_bytes);
  field("peak_rss_bytes", process.peak_rss_bytes);
  field("lost_events", process.lost_events);
  field("blind_spots", process.blind_spots);
}

void fields(Receipt::Usage& usage, auto&& field) {
  field("user_s", usage.user_s);
  field("system_s", usage.system_s);
  field("maxrss_kib", usage.maxrss_kib);
  field("minor_page_faults", usage.minor_page_faults);
  field("major_page_faults", usage.major_page_faults);
  field("voluntary_context_switches", usage.voluntary_context_switches);
  field("involuntary_context_switches", usage.involuntary_context_switches);
}

void fields(Receipt& receipt, auto&& field) {
  field("argv", receipt.argv);
  field("cwd", receipt.cwd);
  field("command", receipt.command);
  field("workload", receipt.workload);
  field("pid", receipt.pid);
  field("status", receipt.status);
  field("isolation", receipt.isolation);
  field("exit_code", receipt.exit_code);
  field("signal", receipt.signal);
  field("terminate_sent", receipt.terminate_sent);
  field("kill_sent", receipt.kill_sent);
  field("wall_ns", receipt.wall_ns);
  field("peak_bytes", receipt.peak_bytes);
  field("peak_rss_bytes", receipt.peak_rss_bytes);
  field("heap_recorded", receipt.heap_recorded);
  field("files", receipt.files);
  field("compiler_traces", receipt.compiler_traces);
  field("sample_bytes", receipt.sample_bytes);
  field("failure", receipt.failure);
  field("processes", receipt.processes);
}

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;

template <class T>
Json encode(T& value) {
  if constexpr (Scalar<T>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (Optional<T>) {
    return value ? encode(*value) : Json();
  } else if constexpr (List<T>) {
    Json list = Json::array();
    for (auto& element : value) list.push_back(encode(element));
    return list;
  } else {
    Json object;
    fields(value, [&](const char* key, auto& member) { object[key] = encode(member); });
    return object;
  }
}

template <class T>
void decode(const Json& json, T& value) {
  if constexpr (Scalar<T>) {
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
    fields(value, [&](const char* key, auto& member) {
      const auto found = object.find(key);
      if (found != object.end() && !found->second.is_null()) decode(found->second, member);
    });
  }
}

}  // namespace

std::pair<uint64_t, uint64_t> display_priority(const Receipt::Process& process) {
  constexpr uint64_t ordinary_rss = 16 << 20;
  const uint64_t rss = process.peak_rss_bytes.value_or(0);
  return {std::max(process.peak_bytes, rss - std::min(rss, ordinary_rss)), rss};
}

std::string text_of(Receipt receipt) {
  Json json{{"schema_version", Receipt::current_schema_version}, {"tinyprof_version", TINYPROF_VERSION}};
  Json body = encode(receipt);
  Json processes = std::move(body["processes"]);
  body.erase("processes");
  json.update(body);
  json["resource_usage_source"] = receipt.usage ? Json("wait4") : Json();
  Receipt::Usage usage = receipt.usage.value_or(Receipt::Usage{});
  fields(usage, [&](const char* key, auto& member) { json[key] = receipt.usage ? Json(member) : Json(); });
  json["processes"] = std::move(processes);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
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
