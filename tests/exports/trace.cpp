#include "tests/exports/trace.h"

#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <sstream>

namespace tinyprof::test {
namespace {

using nlohmann::json;

json scalar(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  if (text.front() == '"') {
    std::string bytes;
    EXPECT_TRUE(absl::CUnescape(text.substr(1, text.size() - 2), &bytes));
    return bytes;
  }
  return std::isupper(text.front()) != 0 ? json(text) : json(std::stoll(text));
}

// protoc's text form, with every field as a list of its values.
json parse_message(std::istream& text) {
  json message = json::object();
  for (std::string name, rest; text >> name && name != "}" && std::getline(text, rest);) {
    EXPECT_EQ(std::isdigit(name.front()), 0) << "field " << name << " is not in the schema";
    if (name.back() == ':') {
      message[name.substr(0, name.size() - 1)].push_back(scalar(rest.substr(1)));
    } else {
      message[name].push_back(parse_message(text));
    }
  }
  return message;
}

const json& all(const json& message, const std::string& field) {
  static const json none = json::array();
  return message.contains(field) ? message[field] : none;
}

// Throws if the field is missing.
const json& one(const json& message, const std::string& field) { return message.at(field).at(0); }

class Importer {
 public:
  Trace import(const json& packets) {
    check_extension(one(packets.at(0), "extension_descriptor"));
    for (const json& packet : packets) read_packet(packet);
    for (const auto& [id, track] : tracks_) EXPECT_TRUE(track.open.empty()) << "a slice never ends on " << track.name;
    for (const auto& [id, sequence] : sequences_) EXPECT_FALSE(sequence.continued) << "a dump is never committed";
    return std::move(trace_);
  }

 private:
  struct Sequence {
    std::map<std::string, std::map<int64_t, json>> tables;
    std::set<json> frame_lists;
    std::map<int64_t, json> last_samples;
    std::set<json> heaps;
    int64_t next_index = 0;
    bool continued = false;

    // Throws unless it was interned before.
    [[nodiscard]] const json& entry(const std::string& table, const json& iid) const {
      return tables.at(table).at(iid);
    }
    [[nodiscard]] std::string text(const std::string& table, const json& iid) const {
      return one(entry(table, iid), "text");
    }
  };
  struct Track {
    std::string name;
    bool counter = false;
    uint64_t last_slice_time = 0;
    std::vector<size_t> open;
  };

  void check_extension(const json& descriptor) {
    const json& types = one(one(descriptor, "extension_set"), "file").at("message_type");
    for (const json& field : types.at(0).at("field")) described_.insert(one(field, "name").get<std::string>());
    const json& extension = one(types.at(1), "extension");
    EXPECT_EQ(one(extension, "number"), 9900);
    EXPECT_EQ(one(extension, "extendee"), ".perfetto.protos.TrackEvent");
  }

  void read_packet(const json& packet) {
    const int64_t id = one(packet, "trusted_packet_sequence_id");
    EXPECT_NE(id, 0);
    const bool cleared = (one(packet, "sequence_flags").get<int>() & 1) != 0;
    EXPECT_EQ(cleared, !sequences_.contains(id));
    Sequence& sequence = sequences_[id];
    for (const json& data : all(packet, "interned_data")) intern(sequence, data);
    for (const json& snapshot : all(packet, "clock_snapshot")) {
      for (const json& clock : snapshot.at("clocks")) clocks_[one(clock, "clock_id")] = one(clock, "timestamp");
    }
    for (const json& attributes : all(packet, "trace_attributes")) {
      for (const json& attribute : attributes.at("attribute")) {
        const std::string key = one(attribute, "key");
        trace_.attributes[key] = one(attribute, attribute.contains("long_value") ? "long_value" : "string_value");
      }
    }
    for (const json& descriptor : all(packet, "track_descriptor")) {
      for (const json& parent : all(descriptor, "parent_uuid")) EXPECT_TRUE(tracks_.contains(parent));
      Track& track = tracks_[one(descriptor, "uuid")];
      for (const json& name : all(descriptor, "name")) track.name = name;
      for (const json& thread : all(descriptor, "thread"))
        trace_.threads[one(descriptor, "uuid")] = one(thread, "thread_name");
      track.counter = descriptor.contains("counter");
    }
    for (const json& event : all(packet, "track_event")) read_event(sequence, one(packet, "timestamp"), event);
    for (const json& profile : all(packet, "profile_packet")) read_profile(sequence, profile);
  }

  void intern(Sequence& sequence, const json& data) {
    for (const auto& [table, entries] : data.items()) {
      for (const json& entry : entries) {
        EXPECT_GT(one(entry, "iid"), 0);
        EXPECT_TRUE(sequence.tables[table].emplace(one(entry, "iid"), entry).second) << table << " repeats an id";
      }
    }
    for (const json& callstack : all(data, "callstacks")) {
      EXPECT_TRUE(sequence.frame_lists.insert(callstack.at("frame_ids")).second) << "one frame list has two ids";
    }
    for (const json& frame : all(data, "frames")) {
      EXPECT_TRUE(frame.contains("rel_pc"));
      EXPECT_TRUE(sequence.entry("mappings", one(frame, "mapping_id")).contains("build_id"));
    }
    for (const json& mapping : all(data, "mappings")) {
      std::string& path = trace_.mappings.emplace_back();
      for (const json& piece : mapping.at("path_string_ids")) path += "/" + sequence.text("mapping_paths", piece);
    }
  }

  void read_event(const Sequence& sequence, uint64_t time, const json& event) {
    enum { begin = 1, end, instant, counter };
    Track& track = tracks_.at(one(event, "track_uuid"));
    const int type = one(event, "type");
    ASSERT_EQ(track.counter, type == counter);
    if (type == counter) return trace_.counters[track.name].push_back(one(event, "counter_value"));
    if (type != instant) {
      EXPECT_GE(time, std::exchange(track.last_slice_time, time)) << "slices cross on " << track.name;
    }
    if (type == end) {
      ASSERT_FALSE(track.open.empty());
      trace_.slices[track.open.back()].end = time;
      return track.open.pop_back();
    }
    json arguments = json::object();
    for (const json& extension : all(event, "debug")) {
      for (const auto& [name, values] : extension.items()) {
        EXPECT_TRUE(described_.contains(name)) << name;
        arguments[name] = values.at(0);
      }
    }
    for (const json& annotation : all(event, "debug_annotations")) {
      arguments[sequence.text("debug_annotation_names", one(annotation, "name_iid"))] =
          sequence.text("debug_annotation_string_values", one(annotation, "string_value_iid"));
    }
    trace_.slices.push_back({track.name, sequence.text("event_categories", one(event, "category_iids")),
                             sequence.text("event_names", one(event, "name_iid")), time, time, track.open.size(),
                             arguments});
    if (type == begin) track.open.push_back(trace_.slices.size() - 1);
  }

  void read_profile(Sequence& sequence, const json& profile) {
    EXPECT_EQ(clocks_.at(4), clocks_.at(6)) << "a dump's clock is not tied to the trace's";
    EXPECT_EQ(one(profile, "index"), sequence.next_index++);
    const json& dump = one(profile, "process_dumps");
    EXPECT_EQ(one(dump, "heap_name"), "libc.malloc");
    sequence.heaps.insert(one(dump, "pid"));
    EXPECT_EQ(sequence.heaps.size(), 1U) << "heaps share a sequence";
    if (!sequence.continued) trace_.dumps.push_back({one(dump, "pid"), one(dump, "timestamp"), {}});
    sequence.continued = one(profile, "continued");
    for (const json& sample : all(dump, "samples")) read_sample(sequence, sample);
  }

  void read_sample(Sequence& sequence, const json& sample) {
    EXPECT_FALSE(sample.contains("self_max")) << "it would replace the totals";
    json& last = sequence.last_samples[one(sample, "callstack_id")];
    for (const char* total : {"self_allocated", "self_freed", "alloc_count", "free_count"}) {
      EXPECT_TRUE(last.is_null() || one(sample, total) >= one(last, total)) << total << " falls";
    }
    last = sample;
    std::string stack;
    for (const json& frame : sequence.entry("callstacks", one(sample, "callstack_id")).at("frame_ids")) {
      if (!stack.empty()) stack += ";";
      stack += sequence.text("function_names", one(sequence.entry("frames", frame), "function_name_id"));
    }
    Trace::Totals& totals = trace_.dumps.back().stacks[stack];
    totals.allocated += one(sample, "self_allocated").get<uint64_t>();
    totals.freed += one(sample, "self_freed").get<uint64_t>();
    totals.allocations += one(sample, "alloc_count").get<uint64_t>();
  }

  Trace trace_;
  std::set<std::string> described_;
  std::map<int64_t, uint64_t> clocks_;
  std::map<int64_t, Sequence> sequences_;
  std::map<int64_t, Track> tracks_;
};

}  // namespace

uint64_t Trace::Dump::live(const std::string& function) const {
  uint64_t bytes = 0;
  for (const auto& [stack, totals] : stacks) {
    if (stack.find(function) != std::string::npos) bytes += totals.allocated - totals.freed;
  }
  return bytes;
}

std::vector<Trace::Slice> Trace::of(const std::string& category) const {
  std::vector<Slice> found;
  std::copy_if(slices.begin(), slices.end(), std::back_inserter(found),
               [&](const Slice& slice) { return slice.category == "tinyprof." + category; });
  return found;
}

Trace export_trace(const Sandbox& box, const std::string& recording) {
  // protoc reads packed numbers as well as plain ones, but writes plain ones: only then do the lengths agree.
  const Outcome decoded =
      box.run("set -e; tinyprof-analyze export " + recording + R"sh( --to perfetto -o trace.zst 2>err
    zstd -dqf trace.zst
    proto() { protoc -I "$SOURCE/tests/exports" "--$1=perfetto.protos.Trace" perfetto.proto; }
    proto decode <trace | tee trace.txt
    test "$(proto encode <trace.txt | wc -c)" = "$(wc -c <trace)"
  )sh");
  EXPECT_EQ(decoded.status, 0) << box.read("err");
  EXPECT_EQ(decoded.err, "");
  std::istringstream text(decoded.out);
  return Importer().import(parse_message(text).at("packet"));
}

}  // namespace tinyprof::test
