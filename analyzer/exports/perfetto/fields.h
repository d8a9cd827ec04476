// The field numbers of the Perfetto messages that we write, and of our own extension of TrackEvent.
// Repeated numbers are never packed: Perfetto does not read them so.
#pragma once

#include <protozero/pbf_builder.hpp>

namespace tinyprof::analyzer::perfetto {

using Tag = protozero::pbf_tag_type;
template <class Fields>
using Message = protozero::pbf_builder<Fields>;

enum class Trace : Tag { packet = 1 };
enum class Packet : Tag {
  clock_snapshot = 6,
  timestamp = 8,
  sequence_id = 10,
  track_event = 11,
  interned_data = 12,
  sequence_flags = 13,
  profile_packet = 37,
  track_descriptor = 60,
  extension_descriptor = 72,
  first_packet_on_sequence = 87,
  trace_attributes = 126,
};
enum class Interned : Tag {
  event_categories = 1,
  event_names = 2,
  annotation_names = 3,
  function_names = 5,
  frames = 6,
  callstacks = 7,
  build_ids = 16,
  mapping_paths = 17,
  source_paths = 18,
  mappings = 19,
  annotation_values = 29,
};
enum class InternedText : Tag { iid = 1, text = 2 };

enum class Attributes : Tag { attribute = 1 };
enum class Attribute : Tag { key = 1, long_value = 2, string_value = 3 };
enum class ClockSnapshot : Tag { clocks = 1 };
enum class Clock : Tag { id = 1, timestamp = 2 };

enum class Track : Tag {
  uuid = 1,
  name = 2,
  process = 3,
  thread = 4,
  parent_uuid = 5,
  counter = 8,
  sibling_merge_behavior = 15,
  sibling_merge_key = 16,
};
enum class ProcessTrack : Tag { pid = 1, cmdline = 2, process_name = 6 };
enum class ThreadTrack : Tag { pid = 1, tid = 2, thread_name = 5 };
enum class CounterTrack : Tag { unit = 3, y_axis_share_key = 7 };

enum class TrackEvent : Tag {
  category_iids = 3,
  debug_annotations = 4,
  type = 9,
  name_iid = 10,
  track_uuid = 11,
  counter_value = 30,
  arguments = 9900,
};
enum class EventType : uint8_t { slice_begin = 1, slice_end = 2, instant = 3, counter = 4 };
enum class DebugAnnotation : Tag { name_iid = 1, string_value_iid = 17 };

// The message in TrackEvent::arguments. preamble.cpp describes it to readers.
enum class Argument : Tag {
  cmd = 1,
  cwd,
  pid,
  ppid,
  build_ppid,
  execed,
  exit_code,
  path,
  flags,
  fd,
  from,
  to,
  owner_pid,
  backend,
  compiler_category,
};

enum class ProfilePacket : Tag { process_dumps = 5, continued = 6, index = 7 };
enum class HeapDump : Tag {
  pid = 1,
  samples = 2,
  from_startup = 3,
  timestamp = 9,
  heap_name = 11,
  sampling_interval_bytes = 12,
  orig_sampling_interval_bytes = 13,
};
enum class HeapSample : Tag { callstack_id = 1, self_allocated = 2, self_freed = 3, alloc_count = 5, free_count = 6 };
enum class Callstack : Tag { iid = 1, frame_ids = 2 };
enum class Frame : Tag { iid = 1, function_name_id, mapping_id, rel_pc, source_path_iid, line_number };
enum class MappingField : Tag { iid = 1, build_id = 2, start = 4, end = 5, path_string_ids = 7 };

}  // namespace tinyprof::analyzer::perfetto
