// What a cost is charged to: a line, a function, a module, a thread or all threads of one name.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "analyzer/attribution/site_finder.h"
#include "analyzer/render/rows.h"

namespace tinyprof::analyzer {

// The text is the program's: escape it for where it goes.
struct Place {
  std::string function;  // `module+0xoffset` unless `named`. Empty for a whole module or thread.
  std::string file;
  uint32_t line = 0;  // Of a whole function, the line of its costliest stack.
  std::string module;
  std::string build_id;
  bool named = false;
  int32_t pid = 0;  // These two are set only for a thread.
  uint32_t thread = 0;
  bool of_threads = false;  // It is one thread, or all those that have `thread_name`.
  ThreadName thread_name;
  std::string recording;  // Of a thread, where several recordings are summed: they may have the same ids.
};

struct ByName {
  static auto key(const Place& p) {
    return std::tie(p.function, p.file, p.line, p.module, p.pid, p.thread, p.of_threads, p.thread_name, p.recording);
  }
  bool operator()(const Place& a, const Place& b) const { return key(a) < key(b); }
};

// Numbers places from 0, so that those of different ledgers can be summed.
class Places {
 public:
  Places() = default;
  Places(Places&&) = default;
  Places& operator=(Places&&) = default;

  uint32_t number_of(const Place& place);
  const Place& operator[](uint32_t number) const { return *places_[number]; }
  [[nodiscard]] size_t size() const { return places_.size(); }

 private:
  std::map<Place, uint32_t, ByName> numbers_;
  std::vector<const Place*> places_;  // The keys of `numbers_`.
};

Place place_at(const ReplayResult& ledger, FramePosition position);

// Numbers the frames of one ledger, and looks up each only once.
class FramePlaces {
 public:
  FramePlaces(const ReplayResult& ledger, Places& places) : ledger_(ledger), places_(places) {}
  uint32_t number_of(FramePosition position);

 private:
  const ReplayResult& ledger_;
  Places& places_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> numbers_;
};

// The name, or words in its place. It is not escaped.
std::string thread_name_label(const ThreadName& name);

// Both are short, and safe for a terminal.
std::string function_text(const Place& place);
std::string location_text(const Place& place);
// "parse (json.c:12)": function_cell and location_text.
std::string site_text(const Place& place);
// function_text, cut to the width of a column.
std::string function_cell(const Place& place, size_t width = 64);

// The keys function, file, line and module, with nothing shortened.
void add_place(Row& row, const Place& place);

// A short value for --match that finds it.
std::string pattern_for(const Place& place);

}  // namespace tinyprof::analyzer
