// Where each version of CPython keeps what the agent reads, as offsets in bytes. The names are those of its headers.
#pragma once

#include <cstdint>

namespace tinyprof::agent {

struct PythonLayout {
  static constexpr uint16_t none = 0xffff;

  // PyThreadState. In 3.11 and 3.12 it points to a _PyCFrame, and `current_frame` is in that.
  uint16_t cframe;
  uint16_t current_frame;

  // PyFrameObject up to 3.10, and then _PyInterpreterFrame.
  uint16_t previous;
  uint16_t code;
  uint16_t instruction;  // f_lasti, a number; then a pointer into the code object.
  uint16_t owner;
  uint16_t is_entry;  // Only in 3.11. Before that every frame is one, and later a frame of its own marks the place.

  // PyCodeObject.
  uint16_t code_bytes;  // From 3.11 on, its instructions follow.
  uint16_t first_line;
  uint16_t file;
  uint16_t function;  // co_name, and from 3.11 on co_qualname.
  uint16_t line_table;
  uint16_t first_traceable;

  // The sizes of PyASCIIObject and PyCompactUnicodeObject.
  uint16_t ascii_bytes;
  uint16_t compact_bytes;

  // From 3.13 on, _PyRuntime opens with a table of offsets for debuggers. These are the places in it of
  // `current_frame`, and of `previous`, which `code`, `instruction`, one more and `owner` follow.
  uint16_t published_thread;
  uint16_t published_frame;
};

inline constexpr uint32_t oldest_python = 9;  // The minor version.
inline constexpr PythonLayout python_layouts[] = {
// clang-format off
#define NONE PythonLayout::none
    // thread   frame                    code                           str     published
    {NONE, 24,  24, 32, 104, NONE, NONE, 176, 40, 104, 112, 120, NONE,  48, 72, NONE, NONE},  // 3.9
    {NONE, 24,  24, 32,  96, NONE, NONE, 176, 40, 104, 112, 120, NONE,  48, 72, NONE, NONE},  // 3.10
    {56,    8,  48, 32,  56,   69,   68, 184, 72, 112, 128, 136,  168,  48, 72, NONE, NONE},  // 3.11
    {56,    0,   8,  0,  56,   70, NONE, 192, 68, 112, 128, 136,  176,  40, 56, NONE, NONE},  // 3.12
    {NONE, 72,   8,  0,  56,   70, NONE, 200, 68, 112, 128, 136,  184,  40, 56,  184,  232},  // 3.13
    {NONE, 72,   8,  0,  56,   74, NONE, 208, 68, 112, 128, 136,  192,  40, 56,  208,  256},  // 3.14
#undef NONE
    // clang-format on
};

// The same in every version.
namespace python_offset {
inline constexpr uint16_t references = 0;  // PyObject
inline constexpr uint16_t type = 8;
inline constexpr uint16_t length = 16;  // Of a str or a bytes.
inline constexpr uint16_t str_state = 32;
inline constexpr uint16_t bytes_data = 32;
inline constexpr uint16_t basic_size = 32;  // PyTypeObject
inline constexpr uint16_t dealloc = 48;
}  // namespace python_offset

// A frame's `owner`.
inline constexpr uint8_t owned_by_generator = 1;
inline constexpr uint8_t owned_by_evaluator = 3;  // It is on the native stack, and runs no code of the program's.

template <class Value = uint64_t>
[[gnu::always_inline]] inline Value& field(uint64_t object, uint16_t offset) {
  return *reinterpret_cast<Value*>(object + offset);
}

}  // namespace tinyprof::agent
