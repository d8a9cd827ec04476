#include "shared/ledger/resident_notes.h"

#include <fmt/core.h>

#include <array>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "shared/ledger/spans.h"
#include "shared/support/error.h"
#include "shared/support/text.h"

namespace tinyprof::ledger {
namespace {

using nlohmann::json;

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

[[noreturn]] void refuse(std::string_view topic, std::string_view cause) {
  throw Error("InvalidNote", fmt::format("a {} note is malformed: {}", topic, cause));
}

template <class Read>
auto parse(const Note& note, Read read) {
  try {
    return read(json::parse(note.json));
  } catch (const json::exception& error) {
    refuse(note.topic, error.what());
  }
}

uint64_t bytes_of(const json& pages, uint64_t most, std::string_view topic = Snapshot::topic) {
  if (!pages.is_number_unsigned() || pages.get<uint64_t>() > most / page_bytes) {
    refuse(topic, "a count of pages is out of range");
  }
  return pages.get<uint64_t>() * page_bytes;
}

Span span_after(uint64_t end, const json& item) {
  constexpr uint64_t limit = max_pages * page_bytes;
  const uint64_t start = end + bytes_of(item.at(0), limit - end);
  return {start, start + bytes_of(item.at(1), limit - start)};
}

template <class Item>
Span next_span(const std::vector<Item>& items, const json& item) {
  return span_after(items.empty() ? 0 : items.back().span.end, item);
}

const json& list(const json& object, const char* key) {
  static const json none = json::array();
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

MappedFile parse_mapped_file(const json& item) {
  const uint64_t start = bytes_of(item.at(1), max_pages * page_bytes, SampleNote::topic);
  const uint64_t size = bytes_of(item.at(2), max_pages * page_bytes, SampleNote::topic);
  return {item.at(0), start, start + size, bytes_of(item.at(3), size, SampleNote::topic)};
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

Note note_of(const LastSeenNote& last_seen) {
  return {std::string(LastSeenNote::topic), fmt::format(R"({{"time_ns":{}}})", last_seen.time_ns)};
}

Note note_of(const RefusalNote& refusal) {
  return {std::string(RefusalNote::topic), json{{"file", refusal.file}, {"cause", valid_utf8(refusal.cause)}}.dump()};
}

std::vector<Note> notes_of(const Snapshot& snapshot) {
  std::string text = fmt::format(R"("cause":"{}","waiter":{},)", snapshot.cause, snapshot.waiter);
  if (const auto& sharing = snapshot.sharing) {
    text += fmt::format(R"("shared_anonymous":{},"lazy_free":{},"huge":{},)", sharing->shared_anonymous,
                        sharing->lazy_free, sharing->huge);
  }
  Pieces pieces(text);
  pieces.begin_list("regions");
  for (const Snapshot::Region& region : snapshot.regions) {
    text = fmt::format(R"(,{},"{}","{}",)", region.resident / page_bytes, region.permissions, region.kind);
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
    pieces.span_item(heap.span, fmt::format(",{},{}", heap.arena, heap.newest));
  }
  pieces.begin_list("threads");
  for (const uint32_t thread : snapshot.threads) pieces.item("{}", thread);
  return pieces.finish();
}

SampleNote parse_sample(const Note& note) {
  return parse(note, [](const json& object) {
    SampleNote sample;
    for (const auto& [key, member] : sample_keys) sample.*member = object.at(key);
    for (const auto& [key, member] : optional_sample_keys) {
      if (object.contains(key)) sample.*member = object.at(key).get<uint64_t>();
    }
    if (object.contains("profiler_mapped")) {
      sample.profiler = {object.at("profiler_anonymous"), object.at("profiler_mapped")};
    }
    for (const json& item : list(object, "files")) {
      if (sample.files.size() < max_mapped_files) sample.files.push_back(parse_mapped_file(item));
    }
    return sample;
  });
}

LastSeenNote parse_last_seen(const Note& note) {
  return parse(note, [](const json& object) { return LastSeenNote{object.at("time_ns")}; });
}

RefusalNote parse_refusal(const Note& note) {
  return parse(note, [](const json& object) { return RefusalNote{object.at("file"), object.at("cause")}; });
}

bool add_piece(Snapshot& snapshot, const Note& note) {
  return parse(note, [&](const json& object) {
    if (object.contains("cause")) {
      snapshot = {};
      snapshot.cause = object.at("cause");
      snapshot.waiter = object.at("waiter");
    }
    if (object.contains("huge")) {
      snapshot.sharing = {object.at("shared_anonymous"), object.at("lazy_free"), object.at("huge")};
    }
    for (const json& item : list(object, "regions")) {
      const Span span = next_span(snapshot.regions, item);
      snapshot.regions.push_back({span, item.at(3), item.at(4), item.at(5), bytes_of(item.at(2), span.size())});
      if (Snapshot::Region& region = snapshot.regions.back(); item.size() > 6) {
        region.written = bytes_of(item.at(6), region.resident);
        region.shared = bytes_of(item.at(7), region.resident);
      }
    }
    for (const auto& [key, member] : span_keys) {
      std::vector<Span>& spans = snapshot.*member;
      for (const json& item : list(object, key))
        spans.push_back(span_after(spans.empty() ? 0 : spans.back().end, item));
    }
    for (const json& item : list(object, "arena_heaps")) {
      snapshot.arena_heaps.push_back({next_span(snapshot.arena_heaps, item), item.at(2), item.at(3)});
    }
    for (const json& item : list(object, "threads")) snapshot.threads.push_back(item);
    return !object.at("more").get<bool>();
  });
}

}  // namespace tinyprof::ledger
