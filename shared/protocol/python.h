// What the agent tells of CPython: the interpreter, its code objects, and each thread's Python frames.
//
// A ring has a second stack, of Python frames. A record of Type::python_stack changes it as other records change the
// native one: keep the outer `keep` frames, and add those in `extra`. It then holds for each record that
// has_python_stack().
#pragma once

#include <cstdint>

#include "shared/freestanding/span.h"
#include "shared/protocol/records.h"

namespace tinyprof::protocol {

struct PythonFrame {
  uint64_t code;      // The address of its code object. 0: there is no frame to show.
  uint32_t offset;    // Of its current instruction, in bytes.
  uint32_t is_entry;  // 1 if it is the outermost of those that one native call of the evaluator runs.
  bool operator==(const PythonFrame&) const = default;
};
inline constexpr uint32_t words_in_python_frame = sizeof(PythonFrame) / sizeof(uint64_t);

// The frames are not read while memory is given back, as they may be what is being freed.
constexpr bool has_python_stack(Type type, Call call) {
  return type != Type::free && !is_freeing(call) && (type != Type::page || call == Call::mmap || call == Call::mremap);
}

enum class PythonSupport : uint32_t {
  known,
  other_version,
  other_layout,  // Of a known version, as in a free-threaded build.
  no_symbols,
};

// Comes before an image's first code object. Its payload is the Spans of the evaluator's code,
// _PyEval_EvalFrameDefault.
struct PythonMessage {
  Topic topic = Topic::python;
  uint32_t payload_bytes = 0;
  uint32_t version;  // As sys.hexversion, or 0.
  PythonSupport support;
};
constexpr uint32_t minor_version(uint32_t version) { return version >> 16 & 0xff; }
// Until the first release candidate, whose level is 0xc, the layouts may still change.
constexpr bool is_alpha_or_beta(uint32_t version) { return (version & 0xf0) < 0xc0; }

// A code object is sent before the first frame that names it: its parts in this order, each in one or more messages of
// one ring. It replaces any that had its address.
enum class CodePart : uint8_t { function, file, line_table };
struct PythonCodeMessage {
  Topic topic = Topic::python_code;
  uint32_t payload_bytes = 0;
  uint64_t code;
  int32_t first_line;
  CodePart part;
  uint8_t character_bytes;  // 1, 2 or 4. Each character of a name is a code point.
  uint8_t is_first;         // These two are 1 in the first and the last message of the code object.
  uint8_t is_last;
};

}  // namespace tinyprof::protocol
