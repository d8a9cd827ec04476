// What the agent takes from libc and the loader, where some of them lack it.
//
// A static or Go parent hands LD_PRELOAD to any child, and a child that cannot resolve a symbol of ours does not
// start. So the agent asks for no symbol version (see CMakeLists.txt), and these references are weak: their address is
// null in an older glibc or in musl. Before glibc 2.34, dlopen is in libdl, which few programs load.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include <cstdint>

extern "C" {
// Where the kernel put argc, argv and the environment. Unlike `environ`, it is set before any constructor runs.
[[gnu::weak]] extern void* __libc_stack_end;
[[gnu::weak]] extern r_debug* _dl_debug_addr;  // musl's way to _r_debug.
[[gnu::weak]] int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* library);
[[gnu::weak]] void* __libc_dlopen_mode(const char* name, int flags);  // Until glibc 2.33.
}

#pragma weak _r_debug
#pragma weak _dl_find_object
#pragma weak dlopen
#pragma weak getauxval
#pragma weak pthread_self
#pragma weak pthread_setcanceltype

namespace tinyprof::agent {

// Hides the address from the compiler, which may assume that no function lies at 0.
inline bool is_linked(auto* symbol) {
  asm("" : "+r"(symbol));
  return symbol != nullptr;
}

inline bool is_glibc() { return is_linked(&__libc_stack_end); }

inline const r_debug& loader_state() { return is_linked(&_r_debug) ? _r_debug : *_dl_debug_addr; }

inline uint64_t auxiliary_value(uint64_t type) { return is_linked(getauxval) ? getauxval(type) : 0; }

}  // namespace tinyprof::agent
