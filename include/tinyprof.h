/* Tells tinyprof about a program's phases and its own allocators. For C and C++.
 *
 * There is nothing to link. Without the agent each call costs one branch; with TINYPROF_DISABLE defined, or on a
 * platform that tinyprof does not run on, it costs nothing. Every call may be made from any thread. */
#ifndef TINYPROF_H
#define TINYPROF_H

#include <stddef.h>

#ifdef __cplusplus
#define TINYPROF_NULL_ nullptr
extern "C" {
#else
#define TINYPROF_NULL_ NULL
#endif

/* NOLINTBEGIN(modernize-use-using) */
typedef enum tinyprof_kind { TINYPROF_ARENA, TINYPROF_POOL, TINYPROF_BUMP, TINYPROF_CUSTOM } tinyprof_kind;

/* One allocator. Keep it beside the allocator's own state, and initialise it with TINYPROF_ALLOCATOR. */
typedef struct tinyprof_allocator {
  const char* name; /* Must live as long as the allocator. */
  tinyprof_kind kind;
  unsigned agent_state[2];
} tinyprof_allocator;

/* clang-format off */
#define TINYPROF_ALLOCATOR(name, kind) {(name), (kind), {0, 0}}
/* clang-format on */

/* The agent's entry point. These values are fixed for all releases. */
enum tinyprof_request_ {
  TINYPROF_SCOPE_ENTER_ = 1,
  TINYPROF_SCOPE_EXIT_,
  TINYPROF_MARK_,
  TINYPROF_BEGIN_,
  TINYPROF_ALLOCATED_,
  TINYPROF_FREED_,
  TINYPROF_RESET_,
  TINYPROF_DESTROYED_
};
typedef void (*tinyprof_entry_)(int request, tinyprof_allocator* allocator, const void* pointer, size_t size,
                                size_t alignment);
/* NOLINTEND(modernize-use-using) */

#if defined(__GNUC__) && defined(__linux__) && defined(__x86_64__) && defined(__LP64__) && !defined(TINYPROF_DISABLE)
#define TINYPROF_INLINE_ static __inline__ __attribute__((always_inline, unused))
TINYPROF_INLINE_ void tinyprof_call_(int request, tinyprof_allocator* allocator, const void* pointer, size_t size,
                                     size_t alignment) {
  /* A weak reference through the global offset table, which the loader fills if the agent is there. Written in C, it
   * would become a constant 0 in an executable that is not position independent. */
  tinyprof_entry_ entry;
  __asm__ __volatile__(
      ".weak tinyprof_annotate_v1\n"
      "{movq tinyprof_annotate_v1@GOTPCREL(%%rip), %0|mov %0, QWORD PTR [rip+tinyprof_annotate_v1@GOTPCREL]}"
      : "=r"(entry));
  if (__builtin_expect(entry != TINYPROF_NULL_, 0)) {
    entry(request, allocator, pointer, size, alignment);
    __asm__ __volatile__(""); /* No tail call: the caller's frame is the site. */
  }
}
#else
#define TINYPROF_INLINE_ static inline
TINYPROF_INLINE_ void tinyprof_call_(int request, tinyprof_allocator* allocator, const void* pointer, size_t size,
                                     size_t alignment) {
  (void)request, (void)allocator, (void)pointer, (void)size, (void)alignment;
}
#endif

/* Scopes nest, for each thread: "parse" inside "load" is root/load/parse. The label is copied. */
TINYPROF_INLINE_ void tinyprof_scope_enter(const char* label) {
  tinyprof_call_(TINYPROF_SCOPE_ENTER_, TINYPROF_NULL_, label, 0, 0);
}
TINYPROF_INLINE_ void tinyprof_scope_exit(void) {
  tinyprof_call_(TINYPROF_SCOPE_EXIT_, TINYPROF_NULL_, TINYPROF_NULL_, 0, 0);
}

/* Names this moment, for --since, --until and `resident --at`. The thread pauses while its memory is looked at. */
TINYPROF_INLINE_ void tinyprof_mark(const char* name) { tinyprof_call_(TINYPROF_MARK_, TINYPROF_NULL_, name, 0, 0); }

/* The allocator starts on a request. The malloc, new and mmap calls that this thread makes until the next of the four
 * reports below become that report's children. A request that makes no such call needs no begin. */
TINYPROF_INLINE_ void tinyprof_begin(tinyprof_allocator* allocator) {
  tinyprof_call_(TINYPROF_BEGIN_, allocator, TINYPROF_NULL_, 0, 0);
}
/* A null block is a failed request. The alignment may be 0. */
TINYPROF_INLINE_ void tinyprof_allocated(tinyprof_allocator* allocator, const void* block, size_t size,
                                         size_t alignment) {
  tinyprof_call_(TINYPROF_ALLOCATED_, allocator, block, size, alignment);
}
/* Where threads share the allocator, call this or tinyprof_begin before another thread can be given the block. */
TINYPROF_INLINE_ void tinyprof_freed(tinyprof_allocator* allocator, const void* block) {
  tinyprof_call_(TINYPROF_FREED_, allocator, block, 0, 0);
}
/* All of the allocator's blocks have ended, and it goes on. */
TINYPROF_INLINE_ void tinyprof_reset(tinyprof_allocator* allocator) {
  tinyprof_call_(TINYPROF_RESET_, allocator, TINYPROF_NULL_, 0, 0);
}
/* All of its blocks have ended, and so has the allocator. */
TINYPROF_INLINE_ void tinyprof_destroyed(tinyprof_allocator* allocator) {
  tinyprof_call_(TINYPROF_DESTROYED_, allocator, TINYPROF_NULL_, 0, 0);
}

#ifdef __cplusplus
} /* extern "C" */

namespace tinyprof {

/* A scope that ends with its block. */
class Scope {
 public:
  explicit Scope(const char* label) { tinyprof_scope_enter(label); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { tinyprof_scope_exit(); }
};

} /* namespace tinyprof */

#if __cplusplus >= 201703L && __has_include(<memory_resource>)
#include <memory_resource>
#include <optional>
#include <utility>

namespace tinyprof {

/* Owns a memory resource and reports what it does:
 *   tinyprof::Resource<std::pmr::monotonic_buffer_resource> arena("parser", TINYPROF_ARENA, 4096);
 * The arguments after the kind go to the resource's constructor. */
template <class Inner>
class Resource : public std::pmr::memory_resource {
 public:
  template <class... Arguments>
  Resource(const char* name, tinyprof_kind kind, Arguments&&... arguments)
      : allocator_ TINYPROF_ALLOCATOR(name, kind), inner_(std::in_place, std::forward<Arguments>(arguments)...) {}
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;

  ~Resource() override {
    tinyprof_begin(&allocator_);
    inner_.reset();
    tinyprof_destroyed(&allocator_);
  }

  void release() {
    tinyprof_begin(&allocator_);
    inner().release();
    tinyprof_reset(&allocator_);
  }

  Inner& inner() { return *inner_; }  // NOLINT(bugprone-unchecked-optional-access): set until destruction.

 private:
  void* do_allocate(size_t size, size_t alignment) override {
    /* Reports from a destructor, so that an exception is a failed request. */
    struct Request {
      tinyprof_allocator* allocator;
      size_t size;
      size_t alignment;
      void* block;
      ~Request() { tinyprof_allocated(allocator, block, size, alignment); }
    } request{&allocator_, size, alignment, nullptr};
    tinyprof_begin(&allocator_);
    request.block = inner().allocate(size, alignment);
    return request.block;
  }

  void do_deallocate(void* block, size_t size, size_t alignment) override {
    tinyprof_begin(&allocator_);
    inner().deallocate(block, size, alignment);
    tinyprof_freed(&allocator_, block);
  }

  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override { return this == &other; }

  tinyprof_allocator allocator_;
  std::optional<Inner> inner_;
};

} /* namespace tinyprof */
#endif
#endif

#endif
