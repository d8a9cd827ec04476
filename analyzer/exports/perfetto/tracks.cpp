#include "analyzer/exports/perfetto/tracks.h"

#include "analyzer/exports/images.h"

namespace tinyprof::analyzer::perfetto {

Tracks::Tracks(Sequence& sequence) : sequence_(sequence), root_(track(0, 0, "Build")) {}

TrackId Tracks::track(TrackId parent, int32_t pid, const std::string& name, const Describe& describe) {
  return ids_.of(std::tuple(parent, pid, name), [&](TrackId id) {
    sequence_.packet([&](Message<Packet>& packet) {
      Message<Track> track(packet, Packet::track_descriptor);
      track.add_uint64(Track::uuid, id);
      if (parent != 0) track.add_uint64(Track::parent_uuid, parent);
      if (!name.empty()) add_text(track, Track::name, name);
      if (describe) describe(track);
    });
  });
}

TrackId Tracks::merged(int32_t pid, const std::string& name, const char* key) {
  return track(root_, pid, name, [&](Message<Track>& track) {
    constexpr int by_key = 3;
    track.add_enum(Track::sibling_merge_behavior, by_key);
    track.add_string(Track::sibling_merge_key, key);
  });
}

TrackId Tracks::images(int32_t pid) { return merged(pid, "Processes", "tinyprof.processes"); }

TrackId Tracks::files(int32_t pid) { return merged(pid, "File opens", "tinyprof.files"); }

TrackId Tracks::compiler(int32_t pid, const std::string& backend, uint32_t thread) {
  return track(root_, pid, fmt::format("{} compiler [pid {}] · thread {}", backend, pid, thread));
}

TrackId Tracks::process(int32_t pid) {
  return groups_[pid] = track(0, pid, "", [&](Message<Track>& track) {
           Message<ProcessTrack>(track, Track::process).add_int32(ProcessTrack::pid, pid);
         });
}

TrackId Tracks::in_process(int32_t pid, const std::string& name) { return track(process(pid), pid, name); }

TrackId Tracks::bytes_counter(int32_t pid, const std::string& name) {
  return track(process(pid), pid, name, [](Message<Track>& track) {
    constexpr int bytes = 3;
    Message<CounterTrack> counter(track, Track::counter);
    counter.add_enum(CounterTrack::unit, bytes);
    counter.add_string(CounterTrack::y_axis_share_key, "tinyprof.memory");
  });
}

TrackId Tracks::begin_thread(int32_t pid, uint32_t id) {
  const uint64_t number = static_cast<int32_t>(id) == pid ? 0 : ++threads_;
  return ids_.of(std::tuple(process(pid), pid, fmt::format("thread {}", number)), [](TrackId) {});
}

void Tracks::name_thread(TrackId track, int32_t pid, uint32_t id, const std::string& name) {
  sequence_.packet([&](Message<Packet>& packet) {
    Message<Track> descriptor(packet, Packet::track_descriptor);
    descriptor.add_uint64(Track::uuid, track);
    Message<ThreadTrack> thread(descriptor, Track::thread);
    thread.add_int32(ThreadTrack::pid, pid);
    thread.add_int32(ThreadTrack::tid, static_cast<int32_t>(id));
    add_text(thread, ThreadTrack::thread_name, name);
  });
}

void Tracks::name_process(const Receipt::Process& process) {
  const auto group = groups_.find(process.pid);
  if (group == groups_.end()) return;
  sequence_.packet([&](Message<Packet>& packet) {
    Message<Track> track(packet, Packet::track_descriptor);
    track.add_uint64(Track::uuid, group->second);
    Message<ProcessTrack> described(track, Track::process);
    described.add_int32(ProcessTrack::pid, process.pid);
    add_text(described, ProcessTrack::process_name, image_name(process));
    for (const std::string& argument : process.argv) add_text(described, ProcessTrack::cmdline, argument);
  });
}

void Tracks::event(TrackId track, EventType type, uint64_t time_ns,
                   const std::function<void(Message<TrackEvent>&)>& fill) {
  sequence_.packet([&](Message<Packet>& packet) {
    packet.add_uint64(Packet::timestamp, time_ns);
    Message<TrackEvent> event(packet, Packet::track_event);
    event.add_enum(TrackEvent::type, static_cast<int>(type));
    event.add_uint64(TrackEvent::track_uuid, track);
    fill(event);
  });
}

void Tracks::labelled(TrackId track, EventType type, const Labelled& labelled) {
  event(track, type, labelled.time_ns, [&](Message<TrackEvent>& event) {
    const std::string category = "tinyprof." + labelled.category;
    event.add_uint64(TrackEvent::category_iids, sequence_.intern(Interned::event_categories, category));
    event.add_uint64(TrackEvent::name_iid, sequence_.intern(Interned::event_names, labelled.name));
    if (!labelled.detail.empty()) {
      Message<DebugAnnotation> detail(event, TrackEvent::debug_annotations);
      detail.add_uint64(DebugAnnotation::name_iid, sequence_.intern(Interned::annotation_names, "detail"));
      detail.add_uint64(DebugAnnotation::string_value_iid,
                        sequence_.intern(Interned::annotation_values, labelled.detail));
    }
    if (labelled.arguments) {
      Message<Argument> arguments(event, TrackEvent::arguments);
      labelled.arguments(arguments);
    }
  });
}

void Tracks::end(TrackId track, uint64_t time_ns) {
  event(track, EventType::slice_end, time_ns, [](Message<TrackEvent>&) {});
}

void Tracks::count(TrackId track, uint64_t time_ns, uint64_t value) {
  event(track, EventType::counter, time_ns, [&](Message<TrackEvent>& event) {
    event.add_int64(TrackEvent::counter_value, static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX)));
  });
}

}  // namespace tinyprof::analyzer::perfetto
