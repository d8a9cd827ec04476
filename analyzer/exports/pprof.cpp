// A pprof heap profile of every image. Fields may come in any order, so each table's entry is written at its first use.
#include <numeric>
#include <protozero/pbf_builder.hpp>
#include <tuple>

#include "analyzer/attribution/place.h"
#include "analyzer/exports/exports.h"
#include "analyzer/exports/images.h"
#include "analyzer/exports/numbering.h"
#include "analyzer/figures/recording_sum.h"
#include "analyzer/render/compressed_output.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

using protozero::pbf_builder;
using Tag = protozero::pbf_tag_type;

// The field numbers of perftools.profiles.
enum class Top : Tag {
  sample_type = 1,
  sample = 2,
  mapping = 3,
  location = 4,
  function = 5,
  string_table = 6,
  time_nanos = 9,
  duration_nanos = 10,
  period_type = 11,
  period = 12,
  comment = 13,
};
enum class ValueType : Tag { type = 1, unit };
enum class Sample : Tag { location_id = 1, value, label };
enum class Label : Tag { key = 1, str, num };
enum class Mapping : Tag {
  id = 1,
  memory_start,
  memory_limit,
  file_offset,
  filename,
  build_id,
  has_functions,
  has_filenames,
  has_line_numbers,
  has_inline_frames,
};
enum class Location : Tag { id = 1, mapping_id, address, line };
enum class Line : Tag { function_id = 1, line };
enum class Function : Tag { id = 1, name, system_name, filename };

// One sample type.
struct SampleType {
  std::string type;
  Cost cost;
  bool counts_blocks = false;  // That make up the cost, in place of the cost itself.
};

std::vector<SampleType> columns_for(Cost chosen, bool one_cost) {
  if (one_cost) return {{std::string(info(chosen).name), chosen}};
  return {{"alloc_objects", Cost::calls},
          {"alloc_space", Cost::bytes},
          {"inuse_objects", chosen, true},
          {"inuse_space", chosen}};
}

class PprofWriter {
 public:
  PprofWriter(CompressedOutput& out, std::vector<SampleType> columns) : out_(out), columns_(std::move(columns)) {
    write(Top::string_table, "");
    for (const SampleType& column : columns_) {
      value_type(Top::sample_type, column.type,
                 info(column.cost).in_bytes() && !column.counts_blocks ? "bytes" : "count");
    }
    value_type(Top::period_type, "space", "bytes");
  }

  // With `labelled`, each sample names its process, and its `recording` unless that is empty. Readers add up the
  // samples of one stack.
  void add(const ImageProfile& image, std::span<const Cost> charged, bool labelled, const std::string& recording) {
    const ReplayResult& ledger = image.ledger;
    const Receipt::Process process = describe_image(image.image, ledger);
    absl::flat_hash_map<uint64_t, uint32_t> location_at;
    std::vector<uint64_t> values;
    for (const auto& [stack, thread, costs] : image.profile.stacks) {
      values.clear();
      for (const SampleType& column : columns_) {
        const uint64_t value = column.counts_blocks ? costs.blocks(column.cost) : costs[column.cost];
        values.push_back(std::ranges::count(charged, column.cost) != 0 ? value : 0);
        // The field is an int64, which is written as its two's complement.
        if (number_of(column.cost, values.back()) > INT64_MAX) throw_overflow();
      }
      if (std::ranges::max(values) == 0) continue;

      std::vector<uint64_t> locations = ledger.stacks.frames(stack);
      if (locations.empty()) locations.push_back(0);
      for (uint64_t& frame : locations) {
        uint32_t& known = location_at[frame];
        if (known == 0) known = location(ledger, frame);
        frame = known;
      }
      message<Sample>(Top::sample, [&](auto& sample) {
        sample.add_packed_uint64(Sample::location_id, locations.begin(), locations.end());
        sample.add_packed_uint64(Sample::value, values.begin(), values.end());
        if (ledger.threads.has_names())
          label(sample, "thread", Label::str, text(thread_name_label(ledger.threads[thread].name)));
        if (!labelled) return;
        label(sample, "process", Label::str, text(image_name(process)));
        label(sample, "pid", Label::num, process.pid);
        if (!recording.empty()) label(sample, "recording", Label::str, text(recording));
      });
    }
  }

  // Readers take the first mapping for the main program.
  void write_mappings(const std::string& main_executable) {
    std::vector<uint32_t> order(modules_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end(),
                          [&](uint32_t index) { return modules_[index].path == main_executable; });
    for (const uint32_t index : order) {
      message<Mapping>(Top::mapping, [&](auto& mapping) {
        mapping.add_uint64(Mapping::id, index + 1);
        mapping.add_uint64(Mapping::memory_start, modules_[index].start);
        mapping.add_uint64(Mapping::memory_limit, modules_[index].end);
        mapping.add_int64(Mapping::filename, text(modules_[index].path));
        mapping.add_int64(Mapping::build_id, text(modules_[index].build_id));
        for (const Mapping has :
             {Mapping::has_functions, Mapping::has_filenames, Mapping::has_line_numbers, Mapping::has_inline_frames}) {
          mapping.add_bool(has, true);
        }
      });
    }
  }

  void number(Top field, uint64_t value) {
    std::string bytes;
    pbf_builder<Top>(bytes).add_uint64(field, value);
    out_.write(bytes);
  }

  // Readers print these strings to terminals as they are.
  uint32_t text(const std::string& value) {
    if (value.empty()) return 0;
    return strings_.of(value, [&](uint32_t) { write(Top::string_table, terminal_safe(value)); });
  }

 private:
  void write(Top field, const std::string& content) {
    std::string bytes;
    pbf_builder<Top>(bytes).add_bytes(field, content);
    out_.write(bytes);
  }

  // `fill` may write other messages meanwhile.
  template <class Fields, class Fill>
  void message(Top field, Fill fill) {
    std::string content;
    pbf_builder<Fields> builder(content);
    fill(builder);
    write(field, content);
  }

  void value_type(Top field, const std::string& type, const std::string& unit) {
    message<ValueType>(field, [&](auto& value) {
      value.add_int64(ValueType::type, text(type));
      value.add_int64(ValueType::unit, text(unit));
    });
  }

  void label(pbf_builder<Sample>& sample, const std::string& key, Label field, int64_t value) {
    pbf_builder<Label> label(sample, Sample::label);
    label.add_int64(Label::key, text(key));
    label.add_int64(field, value);
  }

  uint32_t function(const ledger::SourceFrame& frame) {
    const uint32_t name = text(frame.function);
    const uint32_t file = text(frame.file);
    // pprof shortens a name that equals its system name, and would cut `<A as Trait>::f` to `::f`. So there is none.
    return functions_.of(std::pair(name, file), [&](uint32_t id) {
      message<Function>(Top::function, [&](auto& function) {
        function.add_uint64(Function::id, id);
        function.add_int64(Function::name, name);
        function.add_int64(Function::filename, file);
      });
    });
  }

  // A file has one mapping, where the first image had it, so that images share their locations.
  uint32_t location(const ReplayResult& ledger, uint64_t address) {
    uint32_t mapping = 0;
    uint64_t moved = address;
    if (const ledger::ModuleNote* module = ledger.names.module(address)) {
      mapping = mappings_.of(std::tuple(module->path, module->build_id, module->end - module->start),
                             [&](uint32_t) { modules_.push_back(*module); });
      moved = address - module->start + modules_[mapping - 1].start;
    }
    const ledger::SourceFrame no_stack{.function = no_stack_name, .file = {}};
    const auto frames = address == 0 ? std::span(&no_stack, 1) : ledger.names.frames(address);
    // The name is in the key for generated code, whose addresses mean nothing across images.
    return locations_.of(std::tuple(mapping, moved, function(frames.front())), [&](uint32_t id) {
      message<Location>(Top::location, [&](auto& location) {
        location.add_uint64(Location::id, id);
        location.add_uint64(Location::mapping_id, mapping);
        location.add_uint64(Location::address, moved);
        for (const ledger::SourceFrame& frame : frames) {
          pbf_builder<Line> line(location, Location::line);
          line.add_uint64(Line::function_id, function(frame));
          line.add_int64(Line::line, frame.line);
        }
      });
    });
  }

  CompressedOutput& out_;
  std::vector<SampleType> columns_;
  Numbering<std::string> strings_;
  Numbering<std::pair<uint32_t, uint32_t>> functions_;
  Numbering<std::tuple<uint32_t, uint64_t, uint32_t>> locations_;
  Numbering<std::tuple<std::string, std::string, uint64_t>> mappings_;
  std::vector<ledger::ModuleNote> modules_;  // By mapping id, less 1.
};

}  // namespace

void export_pprof(const CostQuery& query, bool one_cost, const std::filesystem::path& file) {
  const std::vector<SampleType> columns = columns_for(query.cost, one_cost);
  CompressedOutput out(file, Compression::gzip);
  PprofWriter writer(out, columns);
  TreeProfiler::Request request{
      .costs = {}, .split = Split::by_stack_and_thread_name, .at = query.at, .split_is_optional = true};
  for (const SampleType& column : columns) {
    if (!column.counts_blocks) request.costs.push_back(column.cost);
  }
  bool is_tree = false;
  std::string recording;
  request.charger = [&](const ImageProfile& image, auto costs) { writer.add(image, costs, is_tree, recording); };
  RecordingSum sum(query, request);
  is_tree = sum.images() > 1;
  uint64_t end_ns = 0;
  for (TreeProfiler& tree : sum.trees()) {
    recording = sum.name_of(tree);
    for (const ImageSummary& image : tree.finish().images) end_ns = std::max(end_ns, image.process.end_ns);
  }
  const ledger::ProcessNote main_process = sum.trees().front().primary().ledger.process.value_or(ledger::ProcessNote{});
  sum.require_heap();
  sum.require_scans(query.cost);

  writer.write_mappings(main_process.executable);
  writer.number(Top::time_nanos, main_process.run_start_unix_ns);
  writer.number(Top::duration_nanos, end_ns);
  writer.number(Top::period, std::max<uint64_t>(sum.sample_bytes(), 1));
  const auto comments_on = [&](const TreeProfiler& tree) {
    std::vector<std::string> comments = caveats(tree.analysis());
    if (needs_scan(query.cost)) std::ranges::move(tree.scans().notices(), std::back_inserter(comments));
    return comments;
  };
  for (const std::string& line : sum.merged_lines(comments_on)) writer.number(Top::comment, writer.text(line));
  out.finish();
  sum.warn(query.cost);
}

}  // namespace tinyprof::analyzer
