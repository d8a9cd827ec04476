// Finds CPython in the process, and follows its life: loaded, running, finalizing, unloaded.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/elf/elf_image.h"
#include "agent/runtimes/python_layout.h"
#include "shared/protocol/python.h"

namespace tinyprof::agent {

// PyMemAllocatorEx.
struct PythonAllocator {
  void* context;
  void* (*malloc)(void*, size_t);
  void* (*calloc)(void*, size_t, size_t);
  void* (*realloc)(void*, void*, size_t);
  void (*free)(void*, void*);
};

struct Python {
  // What its symbols give. None of these functions allocates, or needs the GIL.
  struct Symbols {
    Span evaluator;
    const char* (*version_text)();
    const uint32_t* version;
    uint64_t (*this_thread)();
    uint64_t (*main_interpreter)();
    int (*is_finalizing)();
    void (*get_allocator)(int domain, PythonAllocator*);
    void (*set_allocator)(int domain, const PythonAllocator*);
    uint64_t code_type;
    uint64_t type_type;
    uint64_t runtime;
  };

  const link_map* map;
  Range module;
  Symbols symbols;

  // A library is found before it is relocated. So the rest waits for the first call that comes from it.
  enum class Examined : uint8_t { no, under_way, yes };
  std::atomic<Examined> examined;
  uint32_t version;
  protocol::PythonSupport support;
  PythonLayout layout;
  Span cold_evaluator;

  std::atomic<uint32_t> announced_in;  // The generation of the last image whose collector was told.
  std::atomic<bool> running;           // It has an interpreter, is not finalizing, and is of a known version.
};
extern constinit Python python;

// Among the modules that are loaded. No other thread may be running.
void find_python();
void find_python_in(const ElfImage& module);
void forget_python(const link_map* map);

// For a call that comes from Python's module. Puts the hooks in place when an interpreter has started.
void follow_python_life();

// For an attach and a detach, while all threads are stopped.
void join_python();
void leave_python();

// These two are defined in hooks/pymalloc_hooks.cpp.
void hook_pymalloc();
void unhook_pymalloc(bool is_loaded);

}  // namespace tinyprof::agent
