// The analyzer's heap is mimalloc. Its own `operator new` aborts without a word when memory runs
// out. These take its place; `operator delete` and the nothrow forms stay mimalloc's.
#include <mimalloc.h>
#include <sys/mman.h>

#include <new>

#include "shared/arch/arch.h"
#include "shared/base/out_of_memory.h"

namespace {

// With many stacks, a third of a report's time would go on the page faults of its tables.
void* checked(void* block, size_t size) {
  using namespace tinyprof::arch;
  if (block == nullptr) tinyprof::exit_out_of_memory();
  if (size >= 2 * huge_page_size) [[unlikely]] {
    madvise(reinterpret_cast<void*>(page_floor(reinterpret_cast<uint64_t>(block))), size, MADV_HUGEPAGE);
  }
  return block;
}

}  // namespace

void* operator new(size_t size) { return checked(mi_malloc(size), size); }
void* operator new[](size_t size) { return checked(mi_malloc(size), size); }
void* operator new(size_t size, std::align_val_t alignment) {
  return checked(mi_malloc_aligned(size, static_cast<size_t>(alignment)), size);
}
void* operator new[](size_t size, std::align_val_t alignment) { return operator new(size, alignment); }
