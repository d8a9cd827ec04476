// CPython's allocator for objects. The hooks wrap it through PyMem_SetAllocator, as tracemalloc does: an optimised
// build has copies of it inlined, which a jump at its entry would miss.
//
// A block that it passes on to malloc is recorded there, and not here.
#include <utility>

#include "agent/hooks/heap_call.h"
#include "agent/runtimes/python.h"

namespace tinyprof::agent {
namespace {

using protocol::Head;
using protocol::Type;

enum Domain : int { raw_domain, mem_domain, object_domain };

// A hook passes on the context that it is given, and that stays the real allocator's. So a thread may read the context
// before a change and the function after it.
PythonAllocator real_allocators[3];
bool is_hooked[3];

// Another heap call may seem to enclose this one, if an exception has left it.
[[gnu::always_inline]] inline bool is_to_record() {
  return process.mode.load(std::memory_order_acquire) == Mode::record && !is_pymalloc(self.enclosing.call);
}

[[gnu::always_inline]] inline bool came_from_malloc(void* block) {
  const uint64_t allocated = std::exchange(self.passed_to_malloc.allocated, 0);
  return allocated != 0 && PassedToMalloc::is_inside(reinterpret_cast<uint64_t>(block), allocated);
}

[[gnu::always_inline]] inline bool went_to_free() { return std::exchange(self.passed_to_malloc.freeing, 0) == 0; }

[[gnu::always_inline]] inline bool may_be_recorded(uint64_t address) {
  return !process.sampling || sampled_blocks.may_have(address);
}

// Python turns to malloc when it is refused an arena. That page operation needs its parent, which failed.
[[gnu::always_inline]] inline void finish_passed_on(Head head, size_t size, const HookFrame* hook) {
  if ((head.flags & protocol::has_children) != 0) record_allocate(head, nullptr, size, hook);
}

[[gnu::always_inline]] inline void finish_free(Head head, uint64_t address, uint64_t stamp, const HookFrame* hook) {
  if (process.sampling && !(sampled_blocks.may_have(address) && sampled_blocks.take(address))) {
    if ((head.flags & protocol::has_children) == 0) return;
    head.flags |= protocol::unsampled;
  }
  record_free(head, address, stamp, hook);
}

template <class Real>
[[gnu::always_inline]] inline void* allocate_object(size_t size, Real real_call,
                                                    const HookFrame* hook = TINYPROF_HOOK_FRAME()) {
  if (!is_to_record()) return real_call();
  Head head{Type::allocate, Call::pymalloc, 0, 0, 0, 0};
  void* block = as_parent<Path::any>(head, size, real_call);
  // Only malloc refuses a block, and its hook has recorded that.
  if (came_from_malloc(block) || block == nullptr) [[unlikely]] {
    finish_passed_on(head, size, hook);
  } else {
    finish_allocate(head, block, size, hook);
  }
  keep_frame();
  return block;
}

template <Domain domain>
void* hook_pymalloc_malloc(void* context, size_t size) {
  return allocate_object(size, [=] { return real_allocators[domain].malloc(context, size); });
}

template <Domain domain>
void* hook_pymalloc_calloc(void* context, size_t count, size_t size) {
  return allocate_object(size_of_array(count, size),
                         [=] { return real_allocators[domain].calloc(context, count, size); });
}

template <Domain domain>
void hook_pymalloc_free(void* context, void* block) {
  const HookFrame* const hook = TINYPROF_HOOK_FRAME();
  const auto address = reinterpret_cast<uint64_t>(block);
  if (block == nullptr || !is_to_record()) return real_allocators[domain].free(context, block);
  Head head{Type::free, Call::pymalloc_free, 0, 0, 0, 0};
  const uint64_t stamp = may_be_recorded(address) ? stamps.next() : 0;
  self.passed_to_malloc.freeing = address;
  as_parent<Path::any>(head, 0, [=] { return real_allocators[domain].free(context, block), 0; });
  self.passed_to_malloc.allocated = 0;
  if (!went_to_free()) finish_free(head, address, stamp, hook);
  keep_frame();
}

template <Domain domain>
void* hook_pymalloc_realloc(void* context, void* old_block, size_t size) {
  const HookFrame* const hook = TINYPROF_HOOK_FRAME();
  const auto real_call = [=] { return real_allocators[domain].realloc(context, old_block, size); };
  if (old_block == nullptr) return allocate_object(size, real_call, hook);
  if (!is_to_record()) return real_call();
  const auto old_address = reinterpret_cast<uint64_t>(old_block);
  const MoveUnderWay move;
  Head head{Type::allocate, Call::pymalloc_realloc, 0, 0, 0, 0};
  const uint64_t stamp = may_be_recorded(old_address) ? stamps.next() : 0;
  self.passed_to_malloc.freeing = old_address;
  void* const block = as_parent<Path::any>(head, size, real_call);
  const bool was_mallocs = went_to_free();
  const bool is_mallocs = came_from_malloc(block);
  if (was_mallocs || block == nullptr) {
    finish_passed_on(head, size, hook);
  } else if (is_mallocs) {
    finish_free({Type::free, Call::pymalloc_free, head.flags, 0, 0, 0}, old_address, stamp, hook);
  } else if (process.sampling) {
    // The old and the new block are sampled independently, as for realloc.
    finish_free({Type::free, Call::pymalloc_free, 0, 0, 0, 0}, old_address, stamp, hook);
    finish_allocate(head, block, size, hook);
  } else {
    head.type = Type::reallocate;
    record_reallocate(head, {reinterpret_cast<uint64_t>(block), size, old_address, stamp}, hook);
  }
  keep_frame();
  return block;
}

template <Domain domain>
constexpr PythonAllocator hooks_for{nullptr, hook_pymalloc_malloc<domain>, hook_pymalloc_calloc<domain>,
                                    hook_pymalloc_realloc<domain>, hook_pymalloc_free<domain>};

// The allocators that are in use. When tracemalloc stops, it puts back those that it found, so while it runs, these
// are the ones to change. Each of its contexts points to one of them, in the order mem, raw, object.
class AllocatorTable {
 public:
  AllocatorTable() {
    for (const Domain domain : {raw_domain, mem_domain, object_domain})
      python.symbols.get_allocator(domain, &top_[domain]);
    const auto context = [this](Domain domain) { return reinterpret_cast<uint64_t>(top_[domain].context); };
    is_traced_ = context(raw_domain) - context(mem_domain) == sizeof(PythonAllocator) &&
                 context(object_domain) - context(raw_domain) == sizeof(PythonAllocator);
  }

  PythonAllocator& operator[](Domain domain) {
    return is_traced_ ? *static_cast<PythonAllocator*>(top_[domain].context) : top_[domain];
  }

  void set_functions(Domain domain, PythonAllocator allocator) {
    allocator.context = (*this)[domain].context;
    (*this)[domain] = allocator;
    if (!is_traced_) python.symbols.set_allocator(domain, &allocator);
  }

 private:
  PythonAllocator top_[3];
  bool is_traced_;
};

const PythonAllocator& hooks_of(Domain domain) {
  return domain == mem_domain ? hooks_for<mem_domain> : hooks_for<object_domain>;
}

}  // namespace

void hook_pymalloc() {
  AllocatorTable table;
  for (const Domain domain : {mem_domain, object_domain}) {
    const PythonAllocator current = table[domain];
    // Python may go back to its first allocator when it is started again. Any other is the hook, or wraps it.
    if (is_hooked[domain] && current.malloc != real_allocators[domain].malloc) continue;
    if (current.malloc == table[raw_domain].malloc && current.context == nullptr) continue;  // PYTHONMALLOC=malloc
    real_allocators[domain] = current;
    is_hooked[domain] = true;
    table.set_functions(domain, hooks_of(domain));
  }
}

// A hook that another tool has wrapped meanwhile stays, and only forwards.
void unhook_pymalloc(bool is_loaded) {
  for (const Domain domain : {mem_domain, object_domain}) {
    if (is_loaded) {
      AllocatorTable table;
      if (table[domain].malloc != hooks_of(domain).malloc) continue;
      table.set_functions(domain, real_allocators[domain]);
    }
    is_hooked[domain] = false;
  }
}

}  // namespace tinyprof::agent
