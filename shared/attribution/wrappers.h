// Tells allocator wrappers and library code, which only pass an allocation on, from the program code that wanted it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shared/ledger/model/notes.h"

namespace tinyprof {

enum class Role : uint8_t {
  program,
  allocator,  // xmalloc and its like.
  library,    // The language's own library: containers, strings, stdio, the loader.
  entry,      // Starts a process or a thread, so no frame beyond it is the program's.
  declared,   // By --alloc-fn. Whatever it calls is part of it.
};

class Wrappers {
 public:
  // Each is a function's name, with or without its parameters, in which `*` stands for any characters.
  explicit Wrappers(std::vector<std::string> declared = {}) : declared_(std::move(declared)) {}

  // `module` is the ModuleNote::identity() of the frame's file, or empty.
  [[nodiscard]] Role role(const ledger::SourceFrame& frame, std::string_view module) const;
  [[nodiscard]] bool any_declared() const { return !declared_.empty(); }

 private:
  std::vector<std::string> declared_;
};

// Whether this is malloc, new or another function of a heap allocator, so that all that it calls is the allocator's
// too.
bool is_heap_allocator(std::string_view function);
// One of the inlined functions of tinyprof.h.
inline bool is_annotation(std::string_view function) { return function.starts_with("tinyprof_"); }

// GLib's slices are recorded without being asked for.
inline constexpr std::string_view glib_pool = "g_slice_alloc";
// Whether the module is that of the containers and objects which are built on the pool.
bool is_library_of_pool(std::string_view pool, std::string_view module);

}  // namespace tinyprof
