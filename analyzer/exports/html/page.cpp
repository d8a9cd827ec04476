#include "analyzer/exports/html/page.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include <nlohmann/json.hpp>

#include "analyzer/render/compressed_output.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer::html {
namespace {

std::string json_of(const auto& value) {
  return as_json<nlohmann::json>(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string pack(const std::string& json) {
  constexpr int level = 6;
  return absl::Base64Escape(gzip_member(json, level));
}

}  // namespace

std::string embeddable_json(const PageData& page) { return absl::StrReplaceAll(json_of(page), {{"<", "\\u003c"}}); }

std::string packed(const View& view) { return pack(json_of(view)); }
std::string packed(const Symbols& symbols) { return pack(json_of(symbols)); }
std::string packed(const std::vector<ProcessRow>& processes) { return pack(json_of(processes)); }

std::string shown(const std::string& text, size_t limit) {
  std::string safe = terminal_safe(text);
  return safe.size() <= limit ? safe : std::string(utf8_prefix(safe, limit)) + "…";
}

}  // namespace tinyprof::analyzer::html
