#include "shared/ledger/jsonl/parser.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <concepts>
#include <limits>
#include <optional>
#include <utility>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"
#include "shared/base/text.h"
#include "shared/ledger/jsonl/keys.h"
#include "shared/ledger/jsonl/lines.h"
#include "shared/ledger/model/limits.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::ledger::jsonl {
namespace {

using Json = simdjson::ondemand::value;
using simdjson::simdjson_error;
using simdjson::ondemand::json_type;

static_assert(Lines::padding >= simdjson::SIMDJSON_PADDING);

const Detail no_detail;

// Checks the form of a value, whose numbers may be of any size, and appends it to `copy` without its spaces.
void walk(Json json, unsigned depth, std::string* copy) {
  const auto put = [&](std::string_view text) {
    if (copy != nullptr) copy->append(text);
  };
  const json_type type = json.type();
  if ((type == json_type::object || type == json_type::array) && depth > max_json_depth) {
    throw Error("NestingTooDeep", fmt::format("this line nests more than {} levels deep", max_json_depth));
  }
  std::string_view separator;
  if (type == json_type::object) {
    put("{");
    for (auto field : json.get_object()) {
      put(std::exchange(separator, ","));
      if (copy != nullptr) append_json_string(*copy, field.unescaped_key().value());
      put(":");
      walk(field.value(), depth + 1, copy);
    }
    put("}");
  } else if (type == json_type::array) {
    put("[");
    for (auto element : json.get_array()) {
      put(std::exchange(separator, ","));
      walk(element.value(), depth + 1, copy);
    }
    put("]");
  } else {
    const std::string_view token = trim(json.raw_json_token());
    if (type == json_type::string) {
      json.get_raw_json_string().value();  // Left unread, it would be taken for a key if a colon followed.
    } else if (token.find_first_not_of("0123456789+-.eE") != std::string_view::npos && token != "true" &&
               token != "false" && token != "null") {
      throw simdjson_error(simdjson::TAPE_ERROR);
    }
    put(token);
  }
}

void skip(Json json) { walk(json, 2, nullptr); }

// Returns false, and leaves `value` unchanged, if the JSON has the wrong type or range.
template <class Value>
bool load(Json json, Value& value) {
  if constexpr (std::same_as<Value, bool>) {
    bool flag = false;
    if (json.get(flag) != simdjson::SUCCESS) return false;
    value = flag;
  } else if constexpr (std::integral<Value>) {
    uint64_t number = 0;
    if (json.get(number) != simdjson::SUCCESS || number > std::numeric_limits<Value>::max()) return false;
    value = static_cast<Value>(number);
  } else {
    std::string_view text;
    if (json.type().value() != json_type::string || json.get(text) != simdjson::SUCCESS) return false;
    if constexpr (std::is_enum_v<Value>) {
      const std::optional<Value> named = from_name<Value>(text);
      if (!named) return false;
      value = *named;
    } else {
      value = text;
    }
  }
  return true;
}

template <class Value>
std::string mismatch(std::string_view key, std::string_view token) {
  std::string expected = "a string";
  if constexpr (std::same_as<Value, bool>) {
    expected = "true or false";
  } else if constexpr (std::integral<Value>) {
    expected = fmt::format("a whole number from 0 to {}, in plain digits", std::numeric_limits<Value>::max());
  } else if constexpr (std::is_enum_v<Value>) {
    expected = "one of";
    for (const std::string_view name : names<Value>) expected.append(name == names<Value>[0] ? " " : ", ").append(name);
  }
  constexpr size_t shown_bytes = 60;
  return fmt::format("{} is {}, but must be {}", key, terminal_safe(trim(token).substr(0, shown_bytes)), expected);
}

template <class Value>
void require(const char* error, std::string_view key, Json json, Value& value) {
  const std::string_view token = json.raw_json_token();
  if (!load(json, value)) throw Error(error, mismatch<Value>(key, token));
}

// An event being read. Its first fault is kept for later, since the line may yet prove to be metadata or of
// another version.
struct Draft {
  Line& line;
  std::optional<uint64_t> version{};
  bool has_kind = false;
  bool has_detail = false;
  std::string fault{};

  template <class Value>
  void take(std::string_view key, Json json, Value& value, KeyKind kind = KeyKind::v3) {
    const std::string_view token = json.raw_json_token();
    if (!load(json, value)) [[unlikely]] {
      const bool may_be_null = key == "seq" || std::same_as<Value, std::string>;
      const bool harmless = kind == KeyKind::extension || (may_be_null && trim(token) == "null");
      if (!harmless && fault.empty()) fault = mismatch<Value>(key, token);
    }
  }
};

std::optional<Line::Type> metadata_type(std::string_view meta) {
  if (meta == stack_meta) return Line::Type::stack;
  if (meta == executable_meta) return Line::Type::executable;
  if (meta == coverage_meta) return Line::Type::coverage;
  return std::nullopt;
}

void take_note(Draft& draft, Json json) {
  if (json.type().value() != json_type::object) return skip(json);
  draft.line.detail.note.json.clear();
  walk(json, 2, &draft.line.detail.note.json);
  draft.has_detail = true;
}

struct EventKey {
  std::string_view name;
  void (*take)(Draft& draft, Json json);
};

template <size_t index>
void take_listed(Draft& draft, Json json) {
  constexpr auto key = std::get<index>(event_keys);
  draft.take(key.name, json, member_of(key, draft.line.event, draft.line.detail), key.kind);
  draft.has_detail |= !std::is_invocable_v<decltype(key.member), Event>;
}

template <size_t... index>
constexpr auto make_event_keys(std::index_sequence<index...> /*unused*/) {
  return std::to_array<EventKey>({
      {"v", [](Draft& draft, Json json) { draft.take("v", json, draft.version.emplace(trace_version)); }},
      {"seq", [](Draft& draft, Json json) { draft.take("seq", json, draft.line.event.seq); }},
      {"kind",
       [](Draft& draft, Json json) {
         draft.take("kind", json, draft.line.event.kind);
         draft.has_kind = true;
       }},
      {"meta",
       [](Draft& draft, Json json) {
         std::string_view meta;
         if (load(json, meta)) draft.line.type = metadata_type(meta).value_or(Line::Type::event);
       }},
      {topic_key,
       [](Draft& draft, Json json) {
         draft.take(topic_key, json, draft.line.detail.note.topic, KeyKind::extension);
         draft.has_detail = true;
       }},
      {note_key, take_note},
      {std::get<index>(event_keys).name, take_listed<index>}...,
      {"", [](Draft& /*draft*/, Json json) { skip(json); }},
  });
}

// The last stands for every unknown key.
constexpr auto all_event_keys = make_event_keys(std::make_index_sequence<std::tuple_size_v<decltype(event_keys)>>());

// Finds a key in `all_event_keys` with one comparison, as a rule.
class KeyIndex {
 public:
  size_t find(std::string_view name) {
    if (name.empty()) return unknown;
    uint8_t& guess =
        guesses_[(name.size() * 29 + name.front() * 5UL + name.back() * 3UL + name[name.size() / 2]) % 256];
    if (all_event_keys[guess].name == name) return guess;
    const size_t found = std::ranges::find(all_event_keys, name, &EventKey::name) - all_event_keys.begin();
    if (found >= unknown) return unknown;
    return guess = static_cast<uint8_t>(found);
  }

 private:
  static constexpr size_t unknown = all_event_keys.size() - 1;
  std::array<uint8_t, 256> guesses_{};
};

// The error name for a line that is not valid JSON. v3 chooses it by searching the text.
const char* syntax_error_name(std::string_view text) {
  const auto has = [&](std::string_view meta) { return text.find(fmt::format("\"{}\"", meta)) != std::string::npos; };
  if (has(stack_meta) || has(executable_meta)) return "InvalidStackMetadata";
  return has(coverage_meta) ? "InvalidCoverageMetadata" : "InvalidEventJson";
}

const char* syntax_error_cause(std::string_view text) {
  if (text.find("}\r{") != std::string_view::npos) return "lines end in CR alone; save the file with LF or CRLF";
  return "this line is not one well-formed JSON object (JSON has no comments, trailing commas or NaN)";
}

}  // namespace

class Parser::State {
 public:
  Line& parse(std::string_view text) {
    try {
      read_event(text);
      if (line_.type == Line::Type::stack) read_stack(text);
      if (line_.type == Line::Type::executable) read_executable(text);
      if (line_.type == Line::Type::coverage) read_coverage(text);
      return line_;
    } catch (const simdjson_error& error) {
      if (error.error() == simdjson::MEMALLOC) throw_out_of_memory();
      if (error.error() == simdjson::UTF8_ERROR) return parse(as_utf8(text));
      throw Error(syntax_error_name(text), syntax_error_cause(text));
    }
  }

 private:
  std::string_view as_utf8(std::string_view text) {
    mended_ = valid_utf8(text).append(Lines::padding, ' ');
    return {mended_.data(), mended_.size() - Lines::padding};
  }

  // Calls `visit(key, value)` until it returns false.
  template <class Visit>
  void for_each_field(std::string_view text, Visit visit) {
    simdjson::ondemand::document document = json_.iterate(text.data(), text.size(), text.size() + Lines::padding);
    for (auto field : document.get_object()) {
      const std::string_view key = field.unescaped_key();
      if (!visit(key, field.value())) return;
    }
    if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) throw simdjson_error(simdjson::TAPE_ERROR);
  }

  // Stops early, with the line's type set, if it is metadata.
  void read_event(std::string_view text) {
    Event& event = line_.event;
    if (std::exchange(detail_used_, true)) line_.detail = {};
    event = {};
    line_.type = Line::Type::event;
    Draft draft{line_};
    for_each_field(text, [&](std::string_view key, Json json) {
      all_event_keys[keys_.find(key)].take(draft, json);
      return line_.type == Line::Type::event;
    });
    detail_used_ = draft.has_detail;
    if (line_.type != Line::Type::event) return;

    if (draft.version && *draft.version != trace_version) {
      throw Error("UnsupportedTraceVersion",
                  fmt::format("v is {}, but events are read in version {} only", *draft.version, trace_version));
    }
    if (!draft.fault.empty()) throw Error("InvalidEventJson", draft.fault);
    if (!draft.version || !draft.has_kind) {
      throw Error("InvalidEventJson",
                  fmt::format("this line has no {}, so it is no event", draft.version ? "kind" : "v"));
    }
    if (event.old_address == 0) event.old_address = event.address;
    if (!draft.has_detail) return;
    Note& note = line_.detail.note;
    if (event.kind != Kind::snapshot || note.topic.empty() || note.json.empty()) note = {};
    if (line_.detail != no_detail) event.detail = &line_.detail;
  }

  void read_executable(std::string_view text) {
    std::string hex;
    for_each_field(text, [&](std::string_view key, Json json) {
      key == "sha256" ? require("InvalidStackMetadata", key, json, hex) : skip(json);
      return true;
    });
    const std::optional<Digest> digest = parse_digest(hex);
    if (!digest) throw Error("InvalidExecutableIdentity", "an executable line needs a sha256 of 64 hex digits");
    line_.sha256 = *digest;
  }

  void read_coverage(std::string_view text) {
    constexpr const char* invalid = "InvalidCoverageMetadata";
    const auto require_key = [&](std::string_view name, auto& value) {
      bool found = false;
      for_each_field(text, [&](std::string_view key, Json json) {
        key == name ? require(invalid, key, json, value) : skip(json);
        found |= key == name;
        return true;
      });
      if (!found) throw Error(invalid, fmt::format("this coverage line has no {}", name));
    };
    uint64_t version = 0;
    require_key("v", version);
    if (version != trace_version) {
      throw Error("UnsupportedCoverageVersion",
                  fmt::format("v is {}, but coverage is read in version {} only", version, trace_version));
    }
    require_key("universe", line_.coverage.universe);
    for (const auto& [name, member] : coverage_categories) require_key(name, line_.coverage.*member);
    require_key("observer_control_operations", line_.coverage.observer_control_operations);
  }

  void read_stack(std::string_view text) {
    constexpr const char* malformed = "InvalidStackMetadata";
    const auto refuse = [](const std::string& cause) { throw Error("InvalidStackDefinition", cause); };
    std::vector<uint64_t>& addresses = line_.call_addresses;
    addresses.clear();
    line_.stack = {};
    uint64_t id = 0;
    std::array<bool, stack_flags.size()> has_flag{};
    for_each_field(text, [&](std::string_view key, Json json) {
      const size_t flag = std::ranges::find(stack_flags, key, &Key<Stack, bool>::name) - stack_flags.begin();
      if (key == "stack_id") {
        require(malformed, key, json, id);
      } else if (key == "call_addresses") {
        if (json.type().value() != json_type::array) throw Error(malformed, "call_addresses must be an array");
        addresses.clear();
        for (auto address : json.get_array()) {
          if (address.get(addresses.emplace_back()) == simdjson::SUCCESS) continue;
          throw Error(malformed, mismatch<uint64_t>("a call address", address.raw_json_token()));
        }
      } else if (flag == stack_flags.size()) {
        skip(json);
      } else if (stack_flags[flag].kind == KeyKind::extension) {
        load(json, line_.stack.*stack_flags[flag].member);
      } else {
        require(malformed, key, json, line_.stack.*stack_flags[flag].member);
        has_flag[flag] = true;
      }
      return true;
    });
    if (id == 0 || !std::in_range<uint32_t>(id)) refuse("a stack needs a stack_id from 1 to 4294967295");
    line_.stack.id = static_cast<uint32_t>(id);
    if (addresses.empty() || addresses.size() > max_frames) {
      refuse(fmt::format("stack {} has {} call_addresses, but needs 1 to {}", id, addresses.size(), max_frames));
    }
    if (std::ranges::count(addresses, 0) != 0) refuse(fmt::format("stack {} has a call address of 0", id));
    for (size_t flag = 0; flag < stack_flags.size(); ++flag) {
      if (has_flag[flag] || stack_flags[flag].kind == KeyKind::extension) continue;
      refuse(fmt::format("stack {} does not say whether {} is true or false", id, stack_flags[flag].name));
    }
  }

  simdjson::ondemand::parser json_;
  KeyIndex keys_;
  Line line_;
  bool detail_used_ = false;
  std::string mended_;
};

Parser::Parser() : state_(std::make_unique<State>()) {}
Parser::~Parser() = default;
Line& Parser::parse(std::string_view text) { return state_->parse(text); }

}  // namespace tinyprof::ledger::jsonl
