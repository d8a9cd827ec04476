#include "shared/ledger/model/notes.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <concepts>
#include <utility>

#include "shared/base/text.h"
#include "shared/ledger/model/allocator_note.h"
#include "shared/ledger/model/file_notes.h"
#include "shared/ledger/model/glibc_note.h"
#include "shared/ledger/model/note_json.h"
#include "shared/ledger/model/resident_notes.h"
#include "shared/ledger/model/scan_notes.h"
#include "shared/ledger/model/thread_notes.h"
#include "shared/ledger/model/unwinder_note.h"

namespace tinyprof::ledger {
namespace {

// With the rest of its event, a note of this size fits v3's line of 64 KiB.
constexpr size_t max_note_bytes = size_t{60} << 10;

template <class Value>
void append(std::string& out, const Value& value) {
  if constexpr (std::same_as<Value, std::string>) {
    append_json_string(out, value);
  } else if constexpr (std::is_enum_v<Value>) {
    append_json_string(out, name_of(value));
  } else if constexpr (std::same_as<Value, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (std::integral<Value>) {
    out += fmt::format_int(value).c_str();
  } else if constexpr (Optional<Value>) {
    value ? append(out, *value) : void(out += "null");
  } else if constexpr (List<Value>) {
    out += '[';
    for (const auto& element : value) {
      if (&element != value.data()) out += ',';
      append(out, element);
    }
    out += ']';
  } else {
    char separator = '{';
    for_each_field(value, [&](std::string_view key, const auto& member) {
      // A module that has a build id needs no checksums.
      if constexpr (std::same_as<Value, ModuleNote> && std::same_as<decltype(member), const uint32_t&>) {
        if (member == 0) return;
      }
      if constexpr (std::same_as<Value, ModuleNote>) {
        if (key == "soname" && value.soname.empty()) return;
      }
      out.append(1, std::exchange(separator, ',')).append(1, '"').append(key).append("\":");
      append(out, member);
    });
    out += '}';
  }
}

// A missing key keeps its default and an unknown one is ignored, so that notes can grow from release to release.
template <class Value>
void load(simdjson::dom::element json, Value& value) {
  if constexpr (JsonScalar<Value>) {
    value = scalar_of<Value>(json);
  } else if constexpr (Optional<Value>) {
    if (!json.is_null()) load(json, value.emplace());
  } else if constexpr (List<Value>) {
    for (const simdjson::dom::element element : json.get_array()) load(element, value.emplace_back());
  } else {
    for (const auto field : json.get_object()) {
      for_each_field(
          value, [&](std::string_view key, auto& member) { key == field.key ? load(field.value, member) : void(); });
    }
  }
}

template <class Value>
std::string json_of(const Value& value) {
  std::string json;
  append(json, value);
  return json;
}

void halve(std::string& text) {
  constexpr size_t short_enough = 16;
  if (text.size() > short_enough) text = text.substr(0, text.size() / 2) + "...";
}

// Template names can run to megabytes. The longest give way first, and then the frames inlined in between.
std::string fitting_json(const SymbolsNote::Symbol& symbol) {
  constexpr size_t room = max_note_bytes - 32;
  std::string json = json_of(symbol);
  if (json.size() <= room) return json;
  SymbolsNote::Symbol cut = symbol;
  for (size_t longest = room / 2; json.size() > room; json = json_of(cut)) {
    constexpr size_t always_kept = 128;
    if (longest < always_kept) cut.frames.erase(cut.frames.begin() + std::ssize(cut.frames) / 2, cut.frames.end() - 1);
    longest /= 2;
    for (SourceFrame& frame : cut.frames) {
      for (std::string* text : {&frame.function, &frame.file}) {
        while (text->size() > std::max(longest, always_kept)) halve(*text);
      }
    }
  }
  return json;
}

template <class Typed>
std::string fitting_json(const Typed& typed) {
  return json_of(typed);
}

// A command line can run to megabytes too. The receipt has the whole of it.
std::string fitting_json(const ProcessNote& process) {
  std::string json = json_of(process);
  if (json.size() <= max_note_bytes) return json;
  ProcessNote cut = process;
  cut.argv = {"..."};
  size_t bytes = json_of(cut).size();
  for (const std::string& argument : process.argv) {
    bytes += json_of(argument).size() + 1;
    if (bytes > max_note_bytes) break;
    cut.argv.insert(cut.argv.end() - 1, argument);
  }
  return json_of(cut);
}

}  // namespace

template <class Typed>
Note to_note(const Typed& typed) {
  return {std::string(Typed::topic), fitting_json(typed)};
}

template <class Typed>
Typed from_note(const Note& note) {
  Typed typed;
  add_from_note(note, typed);
  return typed;
}

template <class Lists>
std::vector<Note> to_notes(const Lists& lists) {
  std::vector<Note> notes;
  for_each_field(lists, [&](std::string_view key, const auto& list) {
    const size_t first = notes.size();
    for (const auto& element : list) {
      const std::string json = fitting_json(element);
      if (notes.size() == first || notes.back().json.size() + json.size() > max_note_bytes) {
        notes.push_back({std::string(Lists::topic), fmt::format(R"({{"{}":[)", key)});
      }
      notes.back().json.append(json).append(1, ',');
    }
  });
  for (Note& note : notes) note.json.replace(note.json.size() - 1, 1, "]}");
  return notes;
}

template <class Lists>
void add_from_note(const Note& note, Lists& lists) {
  parse_note(note, [&](simdjson::dom::element json) { load(json, lists); });
}

template std::vector<Note> to_notes(const SymbolsNote&);
template std::vector<Note> to_notes(const LostBlocks&);
template std::vector<Note> to_notes(const ScanNames&);
template void add_from_note(const Note&, LostBlocks&);
template void add_from_note(const Note&, ScanNames&);

#define TINYPROF_NOTE(Typed)           \
  template Note to_note(const Typed&); \
  template Typed from_note(const Note&)
TINYPROF_NOTE(ProcessNote);
TINYPROF_NOTE(EndNote);
TINYPROF_NOTE(BlindSpotNote);
TINYPROF_NOTE(ModuleNote);
TINYPROF_NOTE(SymbolsNote);
TINYPROF_NOTE(MarkNote);
TINYPROF_NOTE(ThreadNote);
TINYPROF_NOTE(UnwinderNote);
TINYPROF_NOTE(BuiltInAllocatorNote);
TINYPROF_NOTE(GlibcNote);
TINYPROF_NOTE(FileOptionsNote);
TINYPROF_NOTE(OpenNote);
TINYPROF_NOTE(RenameNote);
TINYPROF_NOTE(CompilerPhasesNote);
TINYPROF_NOTE(CompilerUntracedNote);
TINYPROF_NOTE(LastSeenNote);
TINYPROF_NOTE(RefusalNote);
TINYPROF_NOTE(ScanNote);
TINYPROF_NOTE(ScanNamedNote);

}  // namespace tinyprof::ledger
