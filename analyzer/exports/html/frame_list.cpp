#include "analyzer/exports/html/frame_list.h"

#include "analyzer/exports/html/limits.h"

namespace tinyprof::analyzer::html {

FrameList::FrameList() {
  number_of(FrameTable::smaller_frames);
  number_of(FrameTable::smaller_sites);
}

uint32_t FrameList::number_of(uint32_t table_frame) {
  return numbers_.of(table_frame, [&](uint32_t) { table_frames_.push_back(table_frame); }) - 1;
}

uint32_t FrameList::site(uint32_t table_frame) { return *sites_.insert(number_of(table_frame)).first; }

Symbols FrameList::symbols(const FunctionKey& key_of, size_t name_bytes) const {
  constexpr size_t path_bytes = 500;
  Symbols symbols;
  Strings paths;
  Numbering<std::string> functions;
  for (const uint32_t frame : table_frames_) {
    Place place = table_.place(frame);
    const std::string key = key_of && frame > FrameTable::smaller_sites
                                ? key_of(place)
                                : fmt::format("{}\n{}\n{}", place.function, place.file, place.module);
    const uint32_t function = functions.of(key, [&](uint32_t) {
      const std::string name = function_text(place);
      const FrameTable::Code code = table_.code(frame);
      symbols.functions.push_back({shown(name, name_bytes),
                                   name == place.function ? "" : shown(place.function, name_bytes),
                                   paths.index(shown(place.module, path_bytes)), code.language, code.is_library});
    });
    symbols.frame_functions.push_back(function - 1);
    symbols.frame_files.push_back(paths.index(shown(place.file, path_bytes)));
    symbols.frame_lines.push_back(place.line);
  }
  symbols.paths = paths.texts();
  return symbols;
}

std::string FrameList::pack(const FunctionKey& key_of) const {
  constexpr size_t least_name_bytes = 64;
  for (size_t name_bytes = 1024;; name_bytes /= 2) {
    std::string text = packed(symbols(key_of, name_bytes));
    if (text.size() <= symbols_bytes || name_bytes == least_name_bytes) return text;
  }
}

}  // namespace tinyprof::analyzer::html
