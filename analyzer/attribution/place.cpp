#include "analyzer/attribution/place.h"

#include "analyzer/render/cells.h"
#include "shared/attribution/function_names.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

// node's own files, such as "node:internal/buffer", are in no folder.
std::string file_name(const std::string& path) {
  return terminal_safe(path.starts_with("node:") ? path : without_folder(path));
}

}  // namespace

uint32_t Places::number_of(const Place& place) {
  const auto [entry, added] = numbers_.try_emplace(place, places_.size());
  if (added) places_.push_back(&entry->first);
  return entry->second;
}

Place place_at(const ReplayResult& ledger, FramePosition position) {
  Place place;
  if (!position) {
    place.function = no_stack_name;
    return place;
  }
  const ledger::SourceFrame& frame = ledger.names.frames(position.address)[position.inlined];
  place.function = frame.function;
  place.file = frame.file;
  place.line = frame.line;
  place.named = !ledger.names.known_frames(position.address).empty();
  if (const ledger::ModuleNote* module = ledger.names.module(position.address)) {
    place.module = module->path;
    place.build_id = module->build_id;
  } else if (!ledger.process && ledger.executable) {
    place.build_id = to_hex(*ledger.executable);  // Another writer's addresses are those of its one file.
  }
  return place;
}

uint32_t FramePlaces::number_of(FramePosition position) {
  const auto [entry, added] = numbers_.try_emplace({position.address, position.inlined});
  if (added) entry->second = places_.number_of(place_at(ledger_, position));
  return entry->second;
}

std::string thread_name_label(const ThreadName& name) {
  return !name ? "(unknown name)" : name->empty() ? "(empty name)" : *name;
}

std::string function_text(const Place& place) {
  if (!place.function.empty()) return terminal_safe(place.named ? short_name(place.function) : place.function);
  if (!place.of_threads) return place.module.empty() ? "(unknown)" : file_name(place.module);
  std::string name = terminal_safe(thread_name_label(place.thread_name));
  if (place.thread == 0) return name;
  return fmt::format("thread {}{}{}", place.thread, static_cast<int32_t>(place.thread) == place.pid ? " (main)" : "",
                     place.thread_name ? " " + name : "");
}

std::string function_cell(const Place& place, size_t width) { return clipped_name(function_text(place), width); }

std::string location_text(const Place& place) {
  if (place.thread != 0)
    return fmt::format("pid {}{}{}", place.pid, place.recording.empty() ? "" : " of ", terminal_safe(place.recording));
  if (place.function.empty()) return terminal_safe(place.module);
  if (place.file.empty()) return place.named ? file_name(place.module) : "";
  return place.line == 0 ? file_name(place.file) : fmt::format("{}:{}", file_name(place.file), place.line);
}

std::string site_text(const Place& place) {
  const std::string location = location_text(place);
  return location.empty() ? function_cell(place) : fmt::format("{} ({})", function_cell(place), location);
}

void add_place(Row& row, const Place& place) {
  row.text("function", place.function).text("file", place.file).number("line", place.line).text("module", place.module);
}

std::string pattern_for(const Place& place) {
  if (!place.named) return place.function;
  std::string bare = bare_name(place.function);
  if (place.function.find(bare) != std::string::npos) return bare;
  // Template arguments or parameters lie between its parts.
  std::string pattern;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 2) {
    end = bare.find("::", start);
    const std::string part = bare.substr(start, end - start);
    if (place.function.find(part) != std::string::npos) pattern += (pattern.empty() ? "" : "*") + part;
  }
  return pattern.empty() ? place.function : pattern;
}

}  // namespace tinyprof::analyzer
