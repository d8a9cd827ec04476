#include "analyzer/exports/html/page.h"

#include <absl/strings/str_replace.h>

#include <nlohmann/json.hpp>

#include "shared/attribution/function_names.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer::html {
namespace {

std::string without_markup(const auto& value) {
  return absl::StrReplaceAll(
      as_json<nlohmann::json>(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
      {{"<", "\\u003c"}});
}

}  // namespace

std::string embeddable_json(const PageData& page) { return without_markup(page); }

std::string embeddable_json(const ImageViews& detail) { return without_markup(detail); }

std::string shown(const std::string& text, size_t limit) {
  std::string safe = terminal_safe(text);
  return safe.size() <= limit ? safe : std::string(utf8_prefix(safe, limit)) + "…";
}

std::string shown_function(const std::string& function) {
  constexpr size_t max_bytes = 200;
  const std::string label = short_name(function);
  return label == function ? shown(function) : shown(label, max_bytes) + '\n' + shown(function, max_bytes);
}

}  // namespace tinyprof::analyzer::html
