// The tracks of a trace and the events on them. A track is described when it is first asked for.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <tuple>

#include "analyzer/exports/perfetto/sequence.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::analyzer::perfetto {

using TrackId = uint64_t;

// A slice's beginning, or an instant.
struct Labelled {
  uint64_t time_ns = 0;
  std::string category;  // Is given the prefix `tinyprof.`.
  std::string name;
  std::function<void(Message<Argument>&)> arguments = {};
  std::string detail = {};
};

class Tracks {
 public:
  explicit Tracks(Sequence& sequence);

  // Under the root. The viewer packs the first two of all processes into as few rows as they need.
  TrackId images(int32_t pid);
  TrackId files(int32_t pid);
  TrackId compiler(int32_t pid, const std::string& backend, uint32_t thread);

  // Under the process's own group, beside its heap profiles.
  TrackId in_process(int32_t pid, const std::string& name);
  TrackId bytes_counter(int32_t pid, const std::string& name);
  // A new thread's, even if its id has been used before. The main thread's lasts through an exec.
  TrackId begin_thread(int32_t pid, uint32_t id);
  void name_thread(TrackId track, int32_t pid, uint32_t id, const std::string& name);
  TrackId in_thread(TrackId thread, int32_t pid, const std::string& name) { return track(thread, pid, name); }
  // Names the group after this image, if the process has one.
  void name_process(const Receipt::Process& process);

  void begin(TrackId track, const Labelled& event) { labelled(track, EventType::slice_begin, event); }
  void instant(TrackId track, const Labelled& event) { labelled(track, EventType::instant, event); }
  void end(TrackId track, uint64_t time_ns);
  void count(TrackId track, uint64_t time_ns, uint64_t value);

 private:
  using Describe = std::function<void(Message<Track>&)>;

  TrackId track(TrackId parent, int32_t pid, const std::string& name, const Describe& describe = {});
  TrackId merged(int32_t pid, const std::string& name, const char* key);
  TrackId process(int32_t pid);
  void event(TrackId track, EventType type, uint64_t time_ns, const std::function<void(Message<TrackEvent>&)>& fill);
  void labelled(TrackId track, EventType type, const Labelled& event);

  Sequence& sequence_;
  Numbering<std::tuple<TrackId, int32_t, std::string>> ids_;
  absl::flat_hash_map<int32_t, TrackId> groups_;
  uint64_t threads_ = 0;
  TrackId root_;
};

}  // namespace tinyprof::analyzer::perfetto
