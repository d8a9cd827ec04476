#include "shared/ledger/model/resident_notes.h"

#include <fmt/core.h>

#include <array>
#include <iterator>
#include <utility>

#include "shared/base/text.h"
#include "shared/ledger/model/note_json.h"

namespace tinyprof::ledger {
namespace {

using Json = simdjson::dom::element;
using Field = simdjson::simdjson_result<Json>;

constexpr size_t piece_bytes = 24 << 10;    // Leaves room for one more item with the longest of paths.
constexpr uint64_t max_pages = 1ULL << 45;  // All that five levels of page tables can address.

template <class Owner, class Value>
using Key = std::pair<const char*, Value Owner::*>;

constexpr auto sample_keys = std::to_array<Key<SampleNote, uint64_t>>({{"rss", &SampleNote::rss},
                                                                       {"peak_rss", &SampleNote::peak_rss},
                                                                       {"anonymous", &SampleNote::anonymous},
                                                                       {"file", &SampleNote::file},
                                                                       {"shared", &SampleNote::shared},
                                                                       {"swap", &SampleNote::swap},
                                                                       {"threads", &SampleNote::threads}});
constexpr auto optional_sample_keys =
    std::to_array<Key<SampleNote, std::optional<uint64_t>>>({{"descriptors", &SampleNote::descriptors},
                                                             {"pss", &SampleNote::pss},
                                                             {"sampling_ns", &SampleNote::sampling_ns},
                                                             {"shared_anonymous", &SampleNote::shared_anonymous},
                                                             {"most_copied", &SampleNote::most_copied}});
constexpr auto span_keys = std::to_array<Key<Snapshot, std::vector<Span>>>({{"present", &Snapshot::present},
                                                                            {"statics", &Snapshot::statics},
                                                                            {"stacks", &Snapshot::stacks},
                                                                            {"initial", &Snapshot::initial},
                                                                            {"touched", &Snapshot::touched},
                                                                            {"profiler", &Snapshot::profiler}});

// Writes a snapshot's lists, and begins a new note whenever one is full. This is on the path of every process's
// exit, so it builds no document.
class Pieces {
 public:
  explicit Pieces(std::string head) : text_(std::move(head)) {}

  void begin_list(std::string_view key) {
    close_list();
    key_ = key;
    end_ = 0;
  }

  template <class... Args>
  void item(fmt::format_string<Args...> format, Args&&... args) {
    if (text_.size() > piece_bytes) close_note(true);
    text_ += std::exchange(in_list_, true) ? "," : fmt::format("\"{}\":[", key_);
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  // An item that opens with a span: the pages since the end of the one before, and its own.
  void span_item(Span span, std::string_view rest = {}) {
    item("[{},{}{}]", (span.start - end_) / page_bytes, span.size() / page_bytes, rest);
    end_ = span.end;
  }

  std::vector<Note> finish() {
    close_note(false);
    return std::move(notes_);
  }

 private:
  void close_list() {
    if (std::exchange(in_list_, false)) text_ += "],";
  }

  void close_note(bool more) {
    close_list();
    notes_.push_back({std::string(Snapshot::topic), fmt::format("{{{}\"more\":{}}}", text_, more)});
    text_.clear();
  }

  std::vector<Note> notes_;
  std::string text_;
  std::string_view key_;
  uint64_t end_ = 0;
  bool in_list_ = false;
};

uint64_t number_in(Field json) { return json.get_uint64(); }
std::string text_in(Field json) { return scalar_of<std::string>(json.value()); }
bool has(Json object, const char* key) { return object[key].error() != simdjson::NO_SUCH_FIELD; }

// From a count of pages.
uint64_t bytes_of(Field pages, uint64_t most) {
  if (number_in(pages) > most / page_bytes) throw simdjson::simdjson_error(simdjson::NUMBER_OUT_OF_RANGE);
  return number_in(pages) * page_bytes;
}

Span span_after(uint64_t end, Json item) {
  constexpr uint64_t limit = max_pages * page_bytes;
  const uint64_t start = end + bytes_of(item.at(0), limit - end);
  return {start, start + bytes_of(item.at(1), limit - start)};
}

template <class Item>
Span next_span(const std::vector<Item>& items, Json item) {
  return span_after(items.empty() ? 0 : items.back().span.end, item);
}

// A list that is missing is empty.
void each_item(Json object, const char* key, auto visit) {
  if (!has(object, key)) return;
  for (const Json item : object[key].get_array()) visit(item);
}

MappedFile parse_mapped_file(Json item) {
  const uint64_t start = bytes_of(item.at(1), max_pages * page_bytes);
  const uint64_t size = bytes_of(item.at(2), max_pages * page_bytes);
  return {number_in(item.at(0)), start, start + size, bytes_of(item.at(3), size)};
}

}  // namespace

uint64_t resident_bytes_of(std::span<const MappedFile> files) {
  uint64_t bytes = 0;
  for (const MappedFile& file : files) bytes += file.resident;
  return bytes;
}

ProfilerBytes profiler_bytes_of(const Snapshot& snapshot) {
  ProfilerBytes bytes;
  for (const Span span : snapshot.profiler) bytes.anonymous += bytes_within(snapshot.present, span);
  for (const Snapshot::Region& region : snapshot.regions) {
    if (region.is_anonymous() || !contains(snapshot.profiler, region.span.start)) continue;
    bytes.anonymous += region.written;
    bytes.mapped += region.resident - region.written;
  }
  return bytes;
}

Note note_of(const SampleNote& sample) {
  std::string text;
  for (const auto& [key, member] : sample_keys) text += fmt::format(",\"{}\":{}", key, sample.*member);
  for (const auto& [key, member] : optional_sample_keys) {
    if (const auto& value = sample.*member) text += fmt::format(",\"{}\":{}", key, *value);
  }
  if (const auto& profiler = sample.profiler) {
    text += fmt::format(R"(,"profiler_anonymous":{},"profiler_mapped":{})", profiler->anonymous, profiler->mapped);
  }
  for (const MappedFile& file : sample.files) {
    text += fmt::format("{}[{},{},{},{}]", &file == &sample.files.front() ? R"(,"files":[)" : ",", file.id,
                        file.start / page_bytes, (file.end - file.start) / page_bytes, file.resident / page_bytes);
  }
  if (!sample.files.empty()) text += ']';
  text.front() = '{';
  return {std::string(SampleNote::topic), text + '}'};
}

std::vector<Note> notes_of(const Snapshot& snapshot) {
  std::string text = fmt::format(R"("cause":"{}","waiter":{},)", name_of(snapshot.cause), snapshot.waiter);
  if (const auto& sharing = snapshot.sharing) {
    text += fmt::format(R"("shared_anonymous":{},"lazy_free":{},"huge":{},)", sharing->shared_anonymous,
                        sharing->lazy_free, sharing->huge);
  }
  Pieces pieces(text);
  pieces.begin_list("regions");
  for (const Snapshot::Region& region : snapshot.regions) {
    text = fmt::format(R"(,{},"{}","{}",)", region.resident / page_bytes, region.permissions, name_of(region.kind));
    append_json_string(text, region.path);
    if (region.written + region.shared != 0) {
      text += fmt::format(",{},{}", region.written / page_bytes, region.shared / page_bytes);
    }
    pieces.span_item(region.span, text);
  }
  for (const auto& [key, member] : span_keys) {
    pieces.begin_list(key);
    for (const Span span : snapshot.*member) pieces.span_item(span);
  }
  pieces.begin_list("arena_heaps");
  for (const Snapshot::ArenaHeap& heap : snapshot.arena_heaps) {
    text = fmt::format(",{},{}", heap.arena, heap.newest);
    if (heap.top != 0) text += fmt::format(",{}", heap.top);
    pieces.span_item(heap.span, text);
  }
  pieces.begin_list("threads");
  for (const uint32_t thread : snapshot.threads) pieces.item("{}", thread);
  return pieces.finish();
}

SampleNote parse_sample(const Note& note) {
  return parse_note(note, [](Json object) {
    SampleNote sample;
    for (const auto& [key, member] : sample_keys) sample.*member = number_in(object[key]);
    for (const auto& [key, member] : optional_sample_keys) {
      if (has(object, key)) sample.*member = number_in(object[key]);
    }
    if (has(object, "profiler_mapped"))
      sample.profiler = {number_in(object["profiler_anonymous"]), number_in(object["profiler_mapped"])};
    each_item(object, "files", [&](Json item) {
      if (sample.files.size() < max_mapped_files) sample.files.push_back(parse_mapped_file(item));
    });
    return sample;
  });
}

bool add_piece(Snapshot& snapshot, const Note& note) {
  return parse_note(note, [&](Json object) {
    if (has(object, "cause")) {
      snapshot = {};
      snapshot.cause = scalar_of<SnapshotCause>(object["cause"]);
      snapshot.waiter = scalar_of<uint32_t>(object["waiter"]);
    }
    if (has(object, "huge"))
      snapshot.sharing = {number_in(object["shared_anonymous"]), number_in(object["lazy_free"]),
                          number_in(object["huge"])};
    each_item(object, "regions", [&](Json item) {
      const Span span = next_span(snapshot.regions, item);
      snapshot.regions.push_back({span, text_in(item.at(3)), scalar_of<MappingKind>(item.at(4)), text_in(item.at(5)),
                                  bytes_of(item.at(2), span.size())});
      if (Snapshot::Region& region = snapshot.regions.back(); item.get_array().size() > 6) {
        region.written = bytes_of(item.at(6), region.resident);
        region.shared = bytes_of(item.at(7), region.resident);
      }
    });
    for (const auto& [key, member] : span_keys) {
      std::vector<Span>& spans = snapshot.*member;
      each_item(object, key,
                [&](Json item) { spans.push_back(span_after(spans.empty() ? 0 : spans.back().end, item)); });
    }
    each_item(object, "arena_heaps", [&](Json item) {
      snapshot.arena_heaps.push_back(
          {next_span(snapshot.arena_heaps, item), number_in(item.at(2)), scalar_of<bool>(item.at(3))});
      if (item.get_array().size() > 4) snapshot.arena_heaps.back().top = number_in(item.at(4));
    });
    each_item(object, "threads", [&](Json item) { snapshot.threads.push_back(scalar_of<uint32_t>(item)); });
    return !scalar_of<bool>(object["more"]);
  });
}

}  // namespace tinyprof::ledger
