// The analyzer's heap is mimalloc. Its own `operator new` aborts without a word when memory runs
// out. These take its place; `operator delete` and the nothrow forms stay mimalloc's.
#include <mimalloc.h>

#include <new>

#include "shared/base/out_of_memory.h"

namespace {

void* or_exit(void* block) {
  if (block == nullptr) tinyprof::exit_out_of_memory();
  return block;
}

}  // namespace

void* operator new(size_t size) { return or_exit(mi_malloc(size)); }
void* operator new[](size_t size) { return or_exit(mi_malloc(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return or_exit(mi_malloc_aligned(size, static_cast<size_t>(alignment)));
}
void* operator new[](size_t size, std::align_val_t alignment) { return operator new(size, alignment); }
