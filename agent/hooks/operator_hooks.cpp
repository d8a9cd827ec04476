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

template <unsigned form>
[[gnu::always_inline]] inline void* operator_new(Hook hook, size_t size, Word second, Word third) {
  constexpr Call call = (form & array) != 0 ? Call::operator_new_array : Call::operator_new;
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

template <Call call>
[[gnu::always_inline]] inline void operator_delete(Hook hook, void* block, Word second, Word third) {
  const auto forward = [=] { next_operator<void(void*, Word, Word)>(hook)(block, second, third); };
  if (started_mode() == Mode::forward || real.operators == Operators::replaced) return forward();
  if (real.operators == Operators::foreign) return deallocate(call, 0, block, forward);
  deallocate(call, protocol::wraps, block, [=] { under_operators<void(void*)>(Hook::free)(block); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): it takes the return type for a product.
#define TINYPROF_NEW(id, form)                                       \
  extern "C" void* hook_##id(size_t size, Word second, Word third) { \
    return operator_new<(form)>(Hook::id, size, second, third);      \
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
    operator_delete<Call::call>(Hook::id, block, second, third);    \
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
