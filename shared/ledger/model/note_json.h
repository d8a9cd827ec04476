// Reads the JSON of a note. For the files that define the notes' typed forms.
#pragma once

#include <fmt/format.h>
#include <simdjson.h>

#include <utility>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"
#include "shared/freestanding/enum_names.h"
#include "shared/ledger/model/event.h"

namespace tinyprof::ledger {

template <class Value>
concept JsonScalar = std::same_as<Value, std::string> || std::integral<Value> || std::is_enum_v<Value>;

// Throws simdjson_error if the JSON is of another type or out of range.
template <JsonScalar Value>
Value scalar_of(simdjson::dom::element json) {
  if constexpr (std::same_as<Value, std::string>) {
    return Value(json.get_string().value());
  } else if constexpr (std::same_as<Value, bool>) {
    return json.get_bool();
  } else if constexpr (std::is_enum_v<Value>) {
    if (const auto named = from_name<Value>(json.get_string().value())) return *named;
    throw simdjson::simdjson_error(simdjson::INCORRECT_TYPE);
  } else {
    const auto wide = json.get<std::conditional_t<std::is_signed_v<Value>, int64_t, uint64_t>>().value();
    if (!std::in_range<Value>(wide)) throw simdjson::simdjson_error(simdjson::NUMBER_OUT_OF_RANGE);
    return static_cast<Value>(wide);
  }
}

inline simdjson::dom::parser& note_parser() {
  thread_local simdjson::dom::parser parser;
  return parser;
}

// Returns read(simdjson::dom::element), which must not parse another note. Throws the Error InvalidNote.
auto parse_note(const Note& note, auto read) {
  try {
    return read(note_parser().parse(note.json).value());
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw_out_of_memory();
    throw Error("InvalidNote", fmt::format("this {} note is malformed: {}", note.topic, error.what()));
  }
}

}  // namespace tinyprof::ledger
