#include "analyzer/attribution/suppression_file.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <utility>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

constexpr uint64_t max_suppression_file_bytes = uint64_t{1} << 20;

// What is before the first colon and what is after it, trimmed. The second is empty if there is no colon.
std::pair<std::string_view, std::string_view> key_and_value(std::string_view line) {
  const size_t colon = line.find(':');
  return {trim(line.substr(0, colon)), colon == std::string_view::npos ? "" : trim(line.substr(colon + 1))};
}

std::vector<std::string_view> comma_separated(std::string_view list) {
  std::vector<std::string_view> words;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = list.find(',', start);
    words.push_back(trim(list.substr(start, end - start)));
  }
  return words;
}

class SuppressionReader {
 public:
  explicit SuppressionReader(std::string path) : path_(std::move(path)) {
    std::string content = read_text_file(path_, max_suppression_file_bytes);
    std::ranges::replace(content, '\r', '\n');
    lines_.str(content);
  }

  std::vector<Suppression> read() {
    std::vector<Suppression> rules;
    while (advance()) {
      if (line_ == "{") {
        if (std::optional<Suppression> rule = read_entry()) rules.push_back(std::move(*rule));
        continue;
      }
      const auto [key, pattern] = key_and_value(line_);
      if (key != "leak" || pattern.empty()) throw unexpected("leak:PATTERN");
      rules.push_back({std::string(pattern)});
    }
    return rules;
  }

 private:
  // Moves to the next line that is neither blank nor a comment. False at the end.
  bool advance() {
    for (std::string text; std::getline(lines_, text);) {
      ++number_;
      line_ = trim(text);
      if (!line_.empty() && !line_.starts_with('#')) return true;
    }
    return false;
  }

  // The same inside an entry. False at its closing brace.
  bool advance_in_entry() {
    if (!advance() || line_ == "{") throw fault("this { has no }", entry_start_);
    return line_ != "}";
  }

  [[nodiscard]] Error fault(const std::string& cause, size_t line) const {
    return {"InvalidSuppression", cause, fmt::format("{}:{}", path_, line)};
  }
  [[nodiscard]] Error unexpected(std::string_view expected) const {
    return fault(fmt::format("expected {}, not \"{:.80}\"", expected, line_), number_);
  }

  std::optional<Suppression> read_entry() {
    entry_start_ = number_;
    if (!advance_in_entry()) throw unexpected("the name of the entry");
    Suppression rule{line_};
    if (!advance_in_entry() || key_and_value(line_).second.empty())
      throw unexpected("TOOL:KIND, such as Memcheck:Leak");
    const auto [tools, kind] = key_and_value(line_);
    if (is_one_of(tools, {"fun", "obj", "src", "match-leak-kinds"}))
      throw unexpected("a name and then TOOL:KIND, such as Memcheck:Leak");
    const bool is_leak = kind == "Leak" && std::ranges::count(comma_separated(tools), "Memcheck") != 0;
    while (advance_in_entry()) {
      if (!is_leak) continue;
      if (const auto [key, value] = key_and_value(line_); key == "match-leak-kinds") {
        rule.kinds = kinds_in(value);
      } else {
        rule.frames.push_back(frame_pattern());
      }
    }
    if (!is_leak) return std::nullopt;
    if (std::ranges::all_of(rule.frames, &std::string::empty, &FramePattern::glob))
      throw fault("this entry needs a fun:, obj: or src: line", entry_start_);
    return rule;
  }

  [[nodiscard]] LeakKinds kinds_in(std::string_view list) const {
    LeakKinds kinds;
    for (const std::string_view word : comma_separated(list)) {
      if (!is_one_of(word, {"definite", "indirect", "possible", "reachable", "all", "none"}))
        throw unexpected("a list of definite, indirect, possible and reachable, or all or none");
      kinds.direct |= is_one_of(word, {"definite", "all"});
      kinds.indirect |= is_one_of(word, {"indirect", "all"});
      kinds.reachable |= is_one_of(word, {"possible", "reachable", "all"});
    }
    return kinds;
  }

  [[nodiscard]] FramePattern frame_pattern() const {
    using enum FramePattern::Kind;
    if (line_ == "...") return {any_frames};
    const auto [key, value] = key_and_value(line_);
    if (value.empty() || !is_one_of(key, {"fun", "obj", "src"})) throw unexpected("fun:, obj:, src:, ... or }");
    if (key != "src") return {key == "fun" ? function : object, std::string(value)};
    const auto [file, line] = key_and_value(value);
    FramePattern pattern{source, std::string(file)};
    if (file.empty() || (!line.empty() && !absl::SimpleAtoi(std::string(line), &pattern.line)))
      throw unexpected("src:FILE or src:FILE:LINE");
    return pattern;
  }

  std::string path_;
  std::istringstream lines_;
  std::string line_;
  size_t number_ = 0;
  size_t entry_start_ = 0;
};

}  // namespace

std::vector<Suppression> read_suppressions(const std::string& path) { return SuppressionReader(path).read(); }

}  // namespace tinyprof::analyzer
