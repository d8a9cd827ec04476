// What the page shows. Each member is a key of the embedded JSON, which web/src/data.ts explains.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/resident/breakdown.h"
#include "analyzer/resident/explanation.h"
#include "analyzer/roots/causal_shapes.h"
#include "shared/base/fields.h"

namespace tinyprof::analyzer::html {

struct Chart {
  struct Mark {
    uint64_t time_ns = 0;
    std::string name;
    TINYPROF_FIELDS(time_ns, name);
  };
  bool by_events = false;
  std::vector<TimelinePoint> heap;
  std::vector<TimelinePoint> rss;
  std::vector<Mark> marks;
  TINYPROF_FIELDS(by_events, heap, rss, marks);
};

struct Flame {
  std::string key;
  std::string meaning;
  bool in_bytes = false;
  uint64_t total = 0;
  std::vector<uint64_t> frames;
  uint64_t merged = 0;
  TINYPROF_FIELDS(key, meaning, in_bytes, total, frames, merged);
};

struct SiteRow {
  uint32_t function = 0;
  uint32_t location = 0;
  std::vector<int64_t> values;
  std::vector<std::array<uint32_t, 2>> callers;
  TINYPROF_FIELDS(function, location, values, callers);
};

struct ResidentView {
  struct Cause {
    std::string name;
    uint64_t bytes = 0;
    TINYPROF_FIELDS(name, bytes);
  };
  struct Part {
    std::string name;
    int64_t bytes = 0;
    std::vector<Cause> causes;
    TINYPROF_FIELDS(name, bytes, causes);
  };
  std::string title;
  std::string remark;
  uint64_t rss_bytes = 0;
  std::vector<Part> parts;
  TINYPROF_FIELDS(title, remark, rss_bytes, parts);
};

struct CausalTree {
  uint32_t function = 0;
  uint32_t location = 0;
  uint64_t example_operation = 0;
  CausalCall root;
  TINYPROF_FIELDS(function, location, example_operation, root);
};

struct ImageViews {
  std::vector<std::string> strings;
  Chart timeline;
  std::vector<Flame> costs;
  std::vector<SiteRow> sites;
  std::vector<ResidentView> resident;
  std::vector<CausalTree> causal;
  std::vector<std::string> left_out;
  TINYPROF_FIELDS(strings, timeline, costs, sites, resident, causal, left_out);
};

struct HeapFigures {
  uint64_t calls = 0;
  uint64_t bytes = 0;
  uint64_t peak = 0;
  uint64_t leaked = 0;
  std::optional<uint64_t> lost;
  uint64_t sample_bytes = 0;
  TINYPROF_FIELDS(calls, bytes, peak, leaked, lost, sample_bytes);
};

struct ProcessRow {
  int32_t pid = 0;
  uint32_t depth = 0;
  std::string command;
  std::string ending;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  std::optional<HeapFigures> heap;
  std::optional<uint64_t> peak_rss;
  std::optional<ImageViews> detail;
  TINYPROF_FIELDS(pid, depth, command, ending, start_ns, end_ns, heap, peak_rss, detail);
};

struct PageData {
  std::string version;
  std::string command;
  std::string ending;
  std::optional<HeapFigures> heap;
  std::optional<uint64_t> peak_rss;
  bool complete = false;
  std::vector<std::string> reasons;
  std::vector<std::string> remarks;
  std::vector<ProcessRow> processes;
  size_t recordings = 1;
  size_t first = 0;
  std::vector<std::string> left_out;
  TINYPROF_FIELDS(version, command, ending, heap, peak_rss, complete, reasons, remarks, processes, recordings, first,
                  left_out);
};

// JSON with no `<`, so that nothing in it can end the script element that holds it.
std::string embeddable_json(const PageData& page);
std::string embeddable_json(const ImageViews& detail);

// The program's text as one line to show, of at most about `limit` bytes.
std::string shown(const std::string& text, size_t limit = 300);
// The same for a function. If it has a shorter name, that comes first, on a line of its own.
std::string shown_function(const std::string& function);

}  // namespace tinyprof::analyzer::html
