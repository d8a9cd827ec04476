#include "shared/ledger/model/notes.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <concepts>
#include <tuple>
#include <utility>

#include "shared/base/member_pointer.h"
#include "shared/base/text.h"
#include "shared/ledger/model/file_notes.h"
#include "shared/ledger/model/note_json.h"

namespace tinyprof::ledger {
namespace {

// With the rest of its event, a note of this size fits v3's line of 64 KiB.
constexpr size_t max_note_bytes = size_t{60} << 10;

enum class Written : uint8_t { always, unless_zero };

template <class Owner, class Value>
struct NoteKey {
  constexpr NoteKey(std::string_view key, MemberPointer<Owner, Value> field, Written when = Written::always) : name(key), member(field), written(when) {}

  [[nodiscard]] bool is_left_out(const Owner& owner) const {
    if constexpr (std::integral<Value>) return written == Written::unless_zero && owner.*member == 0;
    return false;
  }

  std::string_view name;
  MemberPointer<Owner, Value> member;
  Written written;
};

// Each type's JSON keys, in the order written.
template <class Typed>
constexpr auto keys = nullptr;

// clang-format off
template <> constexpr auto keys<ProcessNote> = std::tuple{
    NoteKey{"image", &ProcessNote::image}, NoteKey{"parent_image", &ProcessNote::parent_image},
    NoteKey{"pid", &ProcessNote::pid}, NoteKey{"parent_pid", &ProcessNote::parent_pid}, NoteKey{"origin", &ProcessNote::origin},
    NoteKey{"argv", &ProcessNote::argv}, NoteKey{"argv_image", &ProcessNote::argv_image},
    NoteKey{"cwd", &ProcessNote::cwd}, NoteKey{"executable", &ProcessNote::executable},
    NoteKey{"allocator", &ProcessNote::allocator}, NoteKey{"heap_recorded", &ProcessNote::heap_recorded},
    NoteKey{"sample_bytes", &ProcessNote::sample_bytes}, NoteKey{"run_start_unix_ns", &ProcessNote::run_start_unix_ns}};
template <> constexpr auto keys<EndNote::Unjoined> = std::tuple{
    NoteKey{"stack", &EndNote::Unjoined::stack}, NoteKey{"bytes", &EndNote::Unjoined::bytes}, NoteKey{"blocks", &EndNote::Unjoined::blocks}};
template <> constexpr auto keys<EndNote> = std::tuple{
    NoteKey{"how", &EndNote::how}, NoteKey{"exit_code", &EndNote::exit_code}, NoteKey{"signal", &EndNote::signal},
    NoteKey{"ended_ns", &EndNote::ended_ns}, NoteKey{"reaped_peak_rss", &EndNote::reaped_peak_rss},
    NoteKey{"unjoined", &EndNote::unjoined}};
template <> constexpr auto keys<BlindSpotNote> = std::tuple{
    NoteKey{"code", &BlindSpotNote::code}, NoteKey{"cause", &BlindSpotNote::cause}, NoteKey{"remedy", &BlindSpotNote::remedy}};
template <> constexpr auto keys<ModuleNote> = std::tuple{
    NoteKey{"path", &ModuleNote::path}, NoteKey{"build_id", &ModuleNote::build_id}, NoteKey{"start", &ModuleNote::start},
    NoteKey{"end", &ModuleNote::end}, NoteKey{"bias", &ModuleNote::bias},
    NoteKey{"debug_link_crc", &ModuleNote::debug_link_crc, Written::unless_zero},
    NoteKey{"code_crc", &ModuleNote::code_crc, Written::unless_zero}};
template <> constexpr auto keys<SourceFrame> = std::tuple{
    NoteKey{"function", &SourceFrame::function}, NoteKey{"file", &SourceFrame::file}, NoteKey{"line", &SourceFrame::line},
    NoteKey{"column", &SourceFrame::column}};
template <> constexpr auto keys<SymbolsNote::Symbol> = std::tuple{
    NoteKey{"address", &SymbolsNote::Symbol::address}, NoteKey{"frames", &SymbolsNote::Symbol::frames}};
template <> constexpr auto keys<SymbolsNote> = std::tuple{NoteKey{"symbols", &SymbolsNote::symbols}};
template <> constexpr auto keys<MarkNote> = std::tuple{NoteKey{"name", &MarkNote::name}};
template <> constexpr auto keys<FileOptionsNote> = std::tuple{
    NoteKey{"files", &FileOptionsNote::files}, NoteKey{"compiler_traces", &FileOptionsNote::compiler_traces}};
template <> constexpr auto keys<OpenNote> = std::tuple{
    NoteKey{"time_ns", &OpenNote::time_ns}, NoteKey{"path", &OpenNote::path}, NoteKey{"flags", &OpenNote::flags},
    NoteKey{"fd", &OpenNote::fd}, NoteKey{"child_pid", &OpenNote::child_pid}};
template <> constexpr auto keys<RenameNote> = std::tuple{
    NoteKey{"time_ns", &RenameNote::time_ns}, NoteKey{"from", &RenameNote::from}, NoteKey{"to", &RenameNote::to},
    NoteKey{"child_pid", &RenameNote::child_pid}};
using Phase = CompilerPhasesNote::Phase;
template <> constexpr auto keys<Phase> = std::tuple{
    NoteKey{"name", &Phase::name}, NoteKey{"category", &Phase::category}, NoteKey{"detail", &Phase::detail},
    NoteKey{"thread", &Phase::thread}, NoteKey{"start_ns", &Phase::start_ns}, NoteKey{"duration_ns", &Phase::duration_ns}};
template <> constexpr auto keys<CompilerPhasesNote> = std::tuple{
    NoteKey{"backend", &CompilerPhasesNote::backend}, NoteKey{"phases", &CompilerPhasesNote::phases}};
template <> constexpr auto keys<CompilerUntracedNote> = std::tuple{NoteKey{"cause", &CompilerUntracedNote::cause}};

template <class Value> concept Optional = requires(Value value) { value.has_value(); };
template <class Value> concept List = requires(Value value) { value.emplace_back(); };
// clang-format on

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
    const auto append_member = [&](const auto& key) {
      if (key.is_left_out(value)) return;
      out.append(1, std::exchange(separator, ',')).append(1, '"').append(key.name).append("\":");
      append(out, value.*key.member);
    };
    std::apply([&](const auto&... key) { (append_member(key), ...); }, keys<Value>);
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
      std::apply(
          [&](const auto&... key) { ((key.name == field.key ? load(field.value, value.*key.member) : void()), ...); },
          keys<Value>);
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
    if (longest < always_kept) cut.frames.erase(cut.frames.begin() + cut.frames.size() / 2, cut.frames.end() - 1);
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
  parse_note(note, [&](simdjson::dom::element json) { load(json, typed); });
  return typed;
}

std::vector<Note> to_notes(const SymbolsNote& symbols) {
  std::vector<Note> notes;
  for (const SymbolsNote::Symbol& symbol : symbols.symbols) {
    const std::string json = fitting_json(symbol);
    if (notes.empty() || notes.back().json.size() + json.size() > max_note_bytes) {
      notes.push_back({std::string(SymbolsNote::topic), R"({"symbols":[)"});
    }
    notes.back().json.append(json).append(1, ',');
  }
  for (Note& note : notes) note.json.replace(note.json.size() - 1, 1, "]}");
  return notes;
}

#define TINYPROF_NOTE(Typed)           \
  template Note to_note(const Typed&); \
  template Typed from_note(const Note&)
TINYPROF_NOTE(ProcessNote);
TINYPROF_NOTE(EndNote);
TINYPROF_NOTE(BlindSpotNote);
TINYPROF_NOTE(ModuleNote);
TINYPROF_NOTE(SymbolsNote);
TINYPROF_NOTE(MarkNote);
TINYPROF_NOTE(FileOptionsNote);
TINYPROF_NOTE(OpenNote);
TINYPROF_NOTE(RenameNote);
TINYPROF_NOTE(CompilerPhasesNote);
TINYPROF_NOTE(CompilerUntracedNote);

}  // namespace tinyprof::ledger
