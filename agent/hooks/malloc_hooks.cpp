// The malloc family, and the extensions of jemalloc and C23.

#include "agent/hooks/heap_call.h"

namespace tinyprof::agent {
namespace {

[[gnu::always_inline]] inline void* allocate_aligned(Hook hook, Call call, size_t alignment, size_t size) {
  return allocate(call, 0, size, alignment, [=] { return next<void*(size_t, size_t)>(hook)(alignment, size); });
}

// Passes on every argument that a kind of free may have.
[[gnu::always_inline]] inline void free_with(Hook hook, void* block, size_t second, size_t third) {
  deallocate(Call::free, 0, block, [=] { next<void(void*, size_t, size_t)>(hook)(block, second, third); });
}

[[gnu::always_inline]] inline void* real_malloc(size_t size) { return next<void*(size_t)>(Hook::malloc)(size); }
[[gnu::always_inline]] inline void real_free(void* block) { next<void(void*)>(Hook::free)(block); }

[[gnu::noinline]] void* whole_malloc(size_t size) {
  return allocate(Call::malloc, 0, size, 0, [=] { return real_malloc(size); });
}

[[gnu::noinline]] void whole_free(void* block) {
  deallocate(Call::free, 0, block, [=] { real_free(block); });
}

}  // namespace

extern "C" {

void* hook_malloc(size_t size) {
  if (!allocates_unsampled(size)) return whole_malloc(size);
  return allocate_unsampled(Call::malloc, 0, size, [=] { return real_malloc(size); });
}

void hook_free(void* block) {
  if (!frees_unsampled(block)) return whole_free(block);
  deallocate_unsampled(Call::free, 0, block, [=] { real_free(block); });
}

void* hook_calloc(size_t count, size_t size) {
  return allocate(
      Call::calloc, 0, size_of_array(count, size), 0,
      [=] { return next<void*(size_t, size_t)>(Hook::calloc)(count, size); }, may_be_library_record(count, size));
}

void* hook_realloc(void* block, size_t size) {
  return reallocate(Call::realloc, block, size, [=] { return next<void*(void*, size_t)>(Hook::realloc)(block, size); });
}

// libc's reallocarray calls `realloc`, which would enter a second hook. So this calls the real realloc itself.
void* hook_reallocarray(void* block, size_t count, size_t size) {
  started_mode();
  if (real.own_malloc) return next<void*(void*, size_t, size_t)>(Hook::reallocarray)(block, count, size);
  const size_t bytes = size_of_array(count, size);
  return reallocate(Call::reallocarray, block, bytes,
                    [=] { return next<void*(void*, size_t)>(Hook::realloc)(block, bytes); });
}

void* hook_memalign(size_t alignment, size_t size) {
  return allocate_aligned(Hook::memalign, Call::memalign, alignment, size);
}

void* hook_aligned_alloc(size_t alignment, size_t size) {
  return allocate_aligned(Hook::aligned_alloc, Call::aligned_alloc, alignment, size);
}

int hook_posix_memalign(void** block, size_t alignment, size_t size) {
  int error = 0;
  allocate(Call::posix_memalign, 0, size, alignment, [&] {
    error = next<int(void**, size_t, size_t)>(Hook::posix_memalign)(block, alignment, size);
    return error == 0 ? *block : nullptr;
  });
  return error;
}

void* hook_valloc(size_t size) {
  return allocate(Call::valloc, 0, size, arch::page_size, [=] { return next<void*(size_t)>(Hook::valloc)(size); });
}

// The caller owns the whole pages.
void* hook_pvalloc(size_t size) {
  return allocate(Call::pvalloc, 0, size_in_whole_pages(size), arch::page_size,
                  [=] { return next<void*(size_t)>(Hook::pvalloc)(size); });
}

void* hook_mallocx(size_t size, int flags) {
  return allocate(Call::malloc, 0, size, 0, [=] { return next<void*(size_t, int)>(Hook::mallocx)(size, flags); });
}

void* hook_rallocx(void* block, size_t size, int flags) {
  return reallocate(Call::realloc, block, size,
                    [=] { return next<void*(void*, size_t, int)>(Hook::rallocx)(block, size, flags); });
}

void hook_dallocx(void* block, size_t flags) { free_with(Hook::dallocx, block, flags, 0); }
void hook_sdallocx(void* block, size_t size, size_t flags) { free_with(Hook::sdallocx, block, size, flags); }
void hook_free_sized(void* block, size_t size) { free_with(Hook::free_sized, block, size, 0); }
void hook_free_aligned_sized(void* block, size_t alignment, size_t size) {
  free_with(Hook::free_aligned_sized, block, alignment, size);
}

}  // extern "C"

TINYPROF_MALLOC_HOOKS(TINYPROF_EXPORT)

}  // namespace tinyprof::agent
