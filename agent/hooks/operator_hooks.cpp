// Every operator new and delete. Exceptions pass through these frames, which hold nothing that needs undoing.
#include "agent/hooks/heap_call.h"

namespace tinyprof::agent {
namespace {

// The operators' further arguments are sizes, alignments and references: all one word.
using Word = uintptr_t;

enum OperatorForm : uint8_t { plain = 0, aligned = 1, nothrow = 2, array = 4 };

// The function that the C++ library would call.
template <class Signature>
[[gnu::always_inline]] inline Signature* under_operators(Hook hook) {
  const uint64_t built_in = real.under_operators[static_cast<unsigned>(hook)];
  return built_in != 0 ? reinterpret_cast<Signature*>(built_in) : next<Signature>(hook);
}

[[gnu::always_inline]] inline void* allocate_as_library(size_t size, size_t alignment) {
  if (size == 0) size = 1;
  if (alignment == 0) return under_operators<void*(size_t)>(Hook::malloc)(size);
  alignment = alignment < sizeof(void*) ? sizeof(void*) : alignment;
  const size_t whole = (size + alignment - 1) & ~(alignment - 1);
  return under_operators<void*(size_t, size_t)>(Hook::aligned_alloc)(alignment, whole < size ? size : whole);
}

template <class Signature>
[[gnu::always_inline]] inline Signature* next_operator(Hook hook) {
  if (next<Signature>(hook) == nullptr) [[unlikely]]
    find_late_operator(hook);
  return next<Signature>(hook);
}

constexpr Call call_of_new(unsigned form) {
  return (form & array) != 0 ? Call::operator_new_array : Call::operator_new;
}

template <Hook hook, unsigned form>
[[gnu::noinline]] void* whole_new(size_t size, Word second, Word third) {
  constexpr Call call = call_of_new(form);
  const size_t alignment = (form & aligned) != 0 ? second : 0;
  const auto forward = [=] { return next_operator<void*(size_t, Word, Word)>(hook)(size, second, third); };
  if (started_mode() == Mode::forward || real.operators == Operators::replaced) return forward();
  if (real.operators == Operators::foreign) return allocate(call, 0, size, alignment, forward);
  for (;;) {
    void* block =
        allocate(call, protocol::wraps, size, alignment, [=] { return allocate_as_library(size, alignment); });
    if (block != nullptr) [[likely]]
      return block;
    using Handler = void();
    Handler* handler = reinterpret_cast<Handler* (*)()>(real.get_new_handler)();
    if (handler == nullptr && (form & nothrow) != 0) return nullptr;
    // Only the library can throw, or catch what a handler throws.
    if (handler == nullptr || (form & nothrow) != 0) return forward();
    handler();
  }
}

template <Hook hook, Call call>
[[gnu::noinline]] void whole_delete(void* block, Word second, Word third) {
  const auto forward = [=] { next_operator<void(void*, Word, Word)>(hook)(block, second, third); };
  if (started_mode() == Mode::forward || real.operators == Operators::replaced) return forward();
  if (real.operators == Operators::foreign) return deallocate(call, 0, block, forward);
  deallocate(call, protocol::wraps, block, [=] { under_operators<void(void*)>(Hook::free)(block); });
}

template <Hook hook, unsigned form>
[[gnu::always_inline]] inline void* operator_new(size_t size, Word second, Word third) {
  if ((form & (aligned | nothrow)) != 0 || real.operators != Operators::standard || !allocates_unsampled(size))
    return whole_new<hook, form>(size, second, third);
  void* block =
      allocate_unsampled(call_of_new(form), protocol::wraps, size, [=] { return allocate_as_library(size, 0); });
  return block != nullptr ? block : whole_new<hook, form>(size, 0, 0);
}

template <Hook hook, Call call>
[[gnu::always_inline]] inline void operator_delete(void* block, Word second, Word third) {
  if (!frees_unsampled(block) || real.operators != Operators::standard)
    return whole_delete<hook, call>(block, second, third);
  deallocate_unsampled(call, protocol::wraps, block, [=] { under_operators<void(void*)>(Hook::free)(block); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): it takes the return type for a product.
#define TINYPROF_NEW(id, form)                                       \
  extern "C" void* hook_##id(size_t size, Word second, Word third) { \
    return operator_new<Hook::id, (form)>(size, second, third);      \
  }
// NOLINTEND(bugprone-macro-parentheses)
TINYPROF_NEW(new_plain, plain)
TINYPROF_NEW(new_nothrow, nothrow)
TINYPROF_NEW(new_aligned, aligned)
TINYPROF_NEW(new_aligned_nothrow, aligned | nothrow)
TINYPROF_NEW(new_array, array)
TINYPROF_NEW(new_array_nothrow, array | nothrow)
TINYPROF_NEW(new_array_aligned, array | aligned)
TINYPROF_NEW(new_array_aligned_nothrow, array | aligned | nothrow)

#define TINYPROF_DELETE(id, call)                                   \
  extern "C" void hook_##id(void* block, Word second, Word third) { \
    operator_delete<Hook::id, Call::call>(block, second, third);    \
  }
TINYPROF_DELETE(delete_plain, operator_delete)
TINYPROF_DELETE(delete_sized, operator_delete)
TINYPROF_DELETE(delete_nothrow, operator_delete)
TINYPROF_DELETE(delete_aligned, operator_delete)
TINYPROF_DELETE(delete_sized_aligned, operator_delete)
TINYPROF_DELETE(delete_aligned_nothrow, operator_delete)
TINYPROF_DELETE(delete_array, operator_delete_array)
TINYPROF_DELETE(delete_array_sized, operator_delete_array)
TINYPROF_DELETE(delete_array_nothrow, operator_delete_array)
TINYPROF_DELETE(delete_array_aligned, operator_delete_array)
TINYPROF_DELETE(delete_array_sized_aligned, operator_delete_array)
TINYPROF_DELETE(delete_array_aligned_nothrow, operator_delete_array)

TINYPROF_OPERATOR_HOOKS(TINYPROF_EXPORT)

}  // namespace tinyprof::agent
