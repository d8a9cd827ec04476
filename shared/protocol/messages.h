// The messages of a ring: everything that is rare and has no stack.
//
// A message is one of the structs below, padded to the size of Message, and then strings that each end in a NUL: its
// `Texts` and, for some, a list. An agent stays loaded after a detach, so a change here needs a new attach_version.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "shared/protocol/blind_spot.h"
#include "shared/protocol/origin.h"

namespace tinyprof::protocol {

enum class Topic : uint32_t {
  image,
  thread,
  module,
  unload,
  blind_spot,
  exec,
  exec_failed,
  exit,
  child_ended,
  scope_enter,
  scope_exit,
  mark,
  allocator,
  releasing,
  file,
  python,  // These two are in python.h.
  python_code,
  thread_name,     // See thread_names.h.
  detour_request,  // These two are in detours.h.
  detour_set,
};
// The kinds of Topic::file, for --files and --compiler-traces.
enum class FileEvent : uint32_t { open, rename, compiler_trace, untraced };

// Any message, for finding out which it is.
struct alignas(8) Message {
  Topic topic;
  FileEvent file_event;
  uint8_t rest[32];
};

// The first of an image. Its list is the command line, except after a fork.
struct ImageMessage {
  Topic topic = Topic::image;
  Origin origin : 8;
  BlindSpot blind_spot : 24;
  alignas(8) pid_t pid;
  alignas(8) pid_t parent_pid;
  alignas(8) uint32_t parent_key;  // Of a fork.
  uint64_t pid_namespace;          // 0 if unknown.
  struct Texts {
    const char *executable, *cwd, *allocator;
  };
};

// The ring now belongs to this thread.
struct ThreadMessage {
  Topic topic = Topic::thread;
  uint32_t nested = 0;  // 1 on a ring for the signal handlers of a known thread.
  uint32_t id;
};

struct ModuleMessage {
  Topic topic = Topic::module;
  uint64_t start, end, bias;
  uint8_t is_agent;
  struct Texts {
    const char *build_id, *path, *soname;
  };
};

struct UnloadMessage {
  Topic topic = Topic::unload;
  uint64_t start;
};

struct BlindSpotMessage {
  Topic topic = Topic::blind_spot;
  alignas(8) BlindSpot blind_spot;
};

// Comes before the call. Its list is the command line. The pid is a vfork child's if one makes the call.
struct ExecMessage {
  Topic topic = Topic::exec;
  alignas(8) pid_t pid;
  alignas(8) pid_t parent_pid;
  alignas(8) BlindSpot blind_spot;
  struct Texts {
    const char *path, *cwd;
  };
};

// For Topic::exec_failed, Topic::exit and Topic::child_ended.
struct StatusMessage {
  Topic topic;
  alignas(8) pid_t pid;
  alignas(8) int exit_code = 0;
  alignas(8) int signal = 0;
  uint64_t exit_frame = 0;  // The address of an ExitFrame, if the process waits to be scanned.
};

// For Topic::scope_enter, Topic::scope_exit and Topic::mark.
struct LabelMessage {
  Topic topic;
  struct Texts {
    const char* label;
  };
};

// Declares an allocator of tinyprof.h.
struct AllocatorMessage {
  Topic topic = Topic::allocator;
  alignas(8) uint32_t number;
  uint64_t kind;
  struct Texts {
    const char* name;
  };
};

// Up to this much is about to go back to the kernel.
struct ReleasingMessage {
  Topic topic = Topic::releasing;
  uint64_t bytes;
};

// In the next three, a `folder` is what the path before it is relative to, and is empty for an absolute path.
struct FileCall {
  uint64_t monotonic_ns;  // When the call began.
  pid_t vfork_child;      // 0 unless one made the call.
};

struct OpenMessage {
  Topic topic = Topic::file;
  FileEvent event = FileEvent::open;
  FileCall call;
  uint32_t flags;
  alignas(8) int fd;
  struct Texts {
    const char *path, *folder;
  };
};

struct RenameMessage {
  Topic topic = Topic::file;
  FileEvent event = FileEvent::rename;
  FileCall call;
  struct Texts {
    const char *from, *from_folder, *to, *to_folder;
  };
};

struct CompilerTraceMessage {
  Topic topic = Topic::file;
  FileEvent event = FileEvent::compiler_trace;
  struct Texts {
    const char *backend, *path, *folder;
  };
};

// A compiler was not asked for its phases.
struct UntracedMessage {
  Topic topic = Topic::file;
  FileEvent event = FileEvent::untraced;
  struct Texts {
    const char* cause;
  };
};

template <class Typed>
inline constexpr unsigned text_count = sizeof(typename Typed::Texts) / sizeof(const char*);

}  // namespace tinyprof::protocol
