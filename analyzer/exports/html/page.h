// What the page shows. Each member is a key of the embedded JSON, which web/src/data.ts explains.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/roots/causal_shapes.h"
#include "analyzer/stack_model/frame_table.h"
#include "shared/base/fields.h"

namespace tinyprof::analyzer::html {

using Numbers = std::vector<int64_t>;
using Lines = std::vector<std::string>;

struct Series {
  std::vector<uint64_t> times_ns;
  std::vector<uint64_t> bytes;
  TINYPROF_FIELDS(times_ns, bytes);
};

struct Chart {
  struct Mark {
    uint64_t time_ns = 0;
    std::string name;
    std::string argument;
    TINYPROF_FIELDS(time_ns, name, argument);
  };
  bool by_events = false;
  Series heap;
  Series rss;
  std::vector<Mark> marks;
  Series moments;
  Numbers is_peak;
  std::vector<uint64_t> seqs;
  bool starts_empty = false;
  bool has_net = false;
  std::string command;
  TINYPROF_FIELDS(by_events, heap, rss, marks, moments, is_peak, seqs, starts_empty, has_net, command);
};

struct CostColumn {
  Cost cost = Cost::peak;
  std::string key;
  std::string meaning;
  bool in_bytes = false;
  bool estimated = false;
  std::string command;
  Lines warnings = {};
  std::string same_as = {};
  Numbers values = {};
  TINYPROF_FIELDS(key, meaning, in_bytes, estimated, command, warnings, same_as, values);
};

struct StackColumns {
  struct Cohorts {
    Numbers row_steps;
    Numbers born_steps;
    Numbers lives;
    Numbers bytes;
    Numbers blocks;
    TINYPROF_FIELDS(row_steps, born_steps, lives, bytes, blocks);
  };
  Numbers frames;
  Numbers returns;
  Numbers leaf_steps;
  Numbers site_heights;
  Numbers groups;
  Cohorts cohorts;
  TINYPROF_FIELDS(frames, returns, leaf_steps, site_heights, groups, cohorts);
};

struct Leak {
  struct Part {
    uint32_t frame = 0;
    uint64_t bytes = 0;
    std::string blocks;
    TINYPROF_FIELDS(frame, bytes, blocks);
  };
  Part direct;
  uint64_t indirect_bytes = 0;
  std::vector<Part> through;
  std::vector<uint32_t> callers;
  TINYPROF_FIELDS(direct, indirect_bytes, through, callers);
};

struct Growth {
  uint32_t frame = 0;
  std::string rate;
  uint64_t grown_bytes = 0;
  uint64_t from_ns = 0;
  uint64_t to_ns = 0;
  std::vector<uint64_t> levels;
  TINYPROF_FIELDS(frame, rate, grown_bytes, from_ns, to_ns, levels);
};

struct RetainerRow {
  size_t depth = 0;
  uint64_t bytes = 0;
  std::string text;
  std::optional<uint32_t> frame;
  TINYPROF_FIELDS(depth, bytes, text, frame);
};

struct Answers {
  std::vector<Leak> leaks;
  std::string unjoined;
  std::vector<Growth> growth;
  bool can_judge_growth = false;
  std::vector<RetainerRow> retainers;
  std::string retainers_remark;
  TINYPROF_FIELDS(leaks, unjoined, growth, can_judge_growth, retainers, retainers_remark);
};

struct ResidentView {
  struct Cause {
    std::string name;
    uint64_t bytes = 0;
    TINYPROF_FIELDS(name, bytes);
  };
  struct Part {
    std::string name;
    std::string detail;
    uint64_t bytes = 0;
    std::vector<Cause> causes;
    TINYPROF_FIELDS(name, detail, bytes, causes);
  };
  std::string title;
  std::string argument;
  std::string remark;
  uint64_t rss_bytes = 0;
  std::vector<Part> parts;
  TINYPROF_FIELDS(title, argument, remark, rss_bytes, parts);
};

struct CausalTree {
  uint32_t frame = 0;
  uint64_t example_operation = 0;
  CausalCall root;
  TINYPROF_FIELDS(frame, example_operation, root);
};

// What only a single image has.
struct Pages {
  int32_t pid = 0;
  std::vector<ResidentView> snapshots;
  size_t first_snapshot = 0;
  std::string reason;
  std::vector<CausalTree> causal;
  TINYPROF_FIELDS(pid, snapshots, first_snapshot, reason, causal);
};

struct View {
  Chart chart;
  std::vector<CostColumn> costs;
  std::string first_cost;
  StackColumns stacks;
  Lines groups;
  Answers answers;
  Pages pages;
  Lines left_out;
  TINYPROF_FIELDS(chart, costs, first_cost, stacks, groups, answers, pages, left_out);
};

struct HeapFigures {
  uint64_t calls = 0;
  uint64_t bytes = 0;
  uint64_t peak = 0;
  uint64_t leaked = 0;
  std::optional<uint64_t> lost;
  bool is_partial = false;
  bool estimated = false;
  double bytes_error = 0;
  double peak_error = 0;
  double leaked_error = 0;
  TINYPROF_FIELDS(calls, bytes, peak, leaked, lost, is_partial, estimated, bytes_error, peak_error, leaked_error);
};

struct Totals {
  std::optional<HeapFigures> heap;
  std::optional<uint64_t> peak_rss;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  std::string ending;
  bool was_killed = false;
  std::optional<size_t> view;
  TINYPROF_FIELDS(heap, peak_rss, start_ns, end_ns, ending, was_killed, view);
};

struct ProcessRow {
  std::string id;
  int32_t pid = 0;
  uint32_t depth = 0;
  std::string command;
  std::string label;
  Totals totals;
  TINYPROF_FIELDS(id, pid, depth, command, label, totals);
};

struct Symbols {
  struct Function {
    std::string name;
    std::string whole;
    uint32_t module = 0;
    Language language = Language::native;
    bool is_library = false;
    TINYPROF_FIELDS(name, whole, module, language, is_library);
  };
  std::vector<Function> functions;
  Lines paths;
  Numbers frame_functions;
  Numbers frame_files;
  Numbers frame_lines;
  TINYPROF_FIELDS(functions, paths, frame_functions, frame_files, frame_lines);
};

struct SourceExcerpt {
  uint32_t frame = 0;
  std::string path;
  uint32_t first_line = 0;
  Lines lines;
  TINYPROF_FIELDS(frame, path, first_line, lines);
};

struct Comparison {
  struct Total {
    std::string name;
    std::string before;
    std::string after;
    std::string change;
    std::string remark;
    TINYPROF_FIELDS(name, before, after, change, remark);
  };
  Lines commands;
  std::vector<Total> totals;
  std::vector<uint32_t> changed_frames;
  TINYPROF_FIELDS(commands, totals, changed_frames);
};

// The strings that are `packed` are such JSON too, compressed.
struct PageData {
  std::string version = TINYPROF_VERSION;
  std::string command;
  Lines endings;
  bool complete = false;
  Lines reasons;
  Lines warnings;
  Lines remarks;
  Lines left_out;
  size_t recordings = 1;
  Totals totals;
  std::optional<Comparison> comparison;
  std::vector<SourceExcerpt> sources;
  std::string packed_symbols;
  std::string packed_processes;
  Lines packed_views;
  TINYPROF_FIELDS(version, command, endings, complete, reasons, warnings, remarks, left_out, recordings, totals,
                  comparison, sources, packed_symbols, packed_processes, packed_views);
};

// JSON with no `<`, so that nothing in it can end the script element that holds it.
std::string embeddable_json(const PageData& page);
// JSON, as gzip, as base64.
std::string packed(const View& view);
std::string packed(const Symbols& symbols);
std::string packed(const std::vector<ProcessRow>& processes);

// The program's text as one line to show, of at most about `limit` bytes.
std::string shown(const std::string& text, size_t limit = 300);

}  // namespace tinyprof::analyzer::html
