#include "shared/ledger/model/receipt.h"

#include "shared/ledger/model/receipt_json.h"

namespace tinyprof {
namespace {

using Json = ReceiptJson;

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
  from_json_fields(Json::parse(text), process);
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
  return read_receipt_file(path, {"schema_version", "argv", "status", "processes"}, [&](const Json& json) {
    if (json["schema_version"] != Receipt::current_schema_version) {
      throw Error("InvalidReceipt", "this release cannot read schema_version " + json["schema_version"].dump(), path);
    }
    Receipt receipt;
    from_json_fields(json, receipt);
    if (!json.value("resource_usage_source", Json()).is_null()) from_json_fields(json, receipt.usage);
    return receipt;
  });
}

}  // namespace tinyprof
