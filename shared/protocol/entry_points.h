// The public functions of jemalloc, tcmalloc, mimalloc and TBB's allocator, as data. The agent looks them up in an
// allocator's library, and the runner in any module that has one built in. One hook serves them all.
#pragma once

#include <cstdint>
#include <span>

#include "shared/protocol/call.h"

namespace tinyprof::protocol {

enum class Effect : uint8_t {
  allocates,
  allocates_into,  // Returns 0, and stores the block through its first argument.
  frees,
  reallocates,
  reallocates_or_frees,  // The old block is freed even if the call fails.
  reallocates_into,      // Returns 0, and its first argument points to the block.
  expands,               // In place. Returns the block or null.
  resizes,               // jemalloc's xallocx.
  copies_string,         // Returns a new string or null.
  copies_string_into,    // Returns 0, and stores one or null through its first argument.
  resolves_path,         // Returns a new string only if the argument `p` is null.
  internal,              // What it allocates and frees is the allocator's own.
  destroys_heap,         // Frees blocks that it does not name.
  controls,              // jemalloc's mallctl, which may do the same.
  // Those of a pool, whose blocks are kept apart from the heap's.
  pool_allocates,
  pool_frees,
  pool_frees_list,  // The argument after the block is the offset of each block's pointer to the next.
};

constexpr bool is_pools(Effect effect) { return effect >= Effect::pool_allocates; }

// What a function does, and which of its arguments, from 0, mean what.
struct EntryKind {
  static constexpr uint8_t absent = 0xff;

  Effect effect{};
  Call call{};  // The standard function that it is recorded as.
  uint8_t block = absent;
  uint8_t size = absent;
  uint8_t count = absent;
  uint8_t alignment = absent;
};

struct EntryPoints {
  // `arguments` has a letter for each: `p` the block, `n` a factor of the size, `a` the alignment, `-` another.
  consteval EntryPoints(Effect effect, Call call, const char* arguments, const char* names)
      : symbols(names), kind{effect, call} {
    for (uint8_t index = 0; arguments[index] != '\0'; ++index) {
      if (arguments[index] == 'p') kind.block = index;
      if (arguments[index] == 'a') kind.alignment = index;
      if (arguments[index] == 'n') (kind.size == EntryKind::absent ? kind.size : kind.count) = index;
    }
  }

  const char* symbols;  // With spaces between them.
  EntryKind kind;
};

// A library that defines one of these is an allocator, whether or not it serves the program's malloc.
inline constexpr const char* allocator_signs[] = {"mi_malloc", "tc_malloc", "mallctl", "je_mallctl", "scalable_malloc"};

// Of several names for one function, the first here counts. The standard names are for a module that the agent's
// exported hooks do not forward to. mi_wcsdup is left to its call of mi_malloc, as its characters' width differs by
// version. With an offset, as in mi_malloc_aligned_at, the alignment is not the block's.
// clang-format off
inline constexpr EntryPoints entry_points[] = {
    {Effect::allocates, Call::malloc, "n",
     "malloc __libc_malloc mallocx je_malloc je_mallocx tc_malloc tc_malloc_skip_new_handler scalable_malloc "
     "mi_malloc mi_malloc_small mi_malloc_aligned_at mi_umalloc mi_umalloc_small"},
    {Effect::allocates, Call::malloc, "nn", "mi_mallocn"},
    {Effect::allocates, Call::malloc, "-n",
     "mi_heap_malloc mi_heap_malloc_small mi_heap_malloc_aligned_at mi_theap_malloc mi_theap_malloc_small"},
    {Effect::allocates, Call::malloc, "-nn", "mi_heap_mallocn"},

    {Effect::allocates, Call::calloc, "nn",
     "calloc __libc_calloc je_calloc tc_calloc scalable_calloc mi_calloc mi_calloc_aligned_at mi_ucalloc"},
    {Effect::allocates, Call::calloc, "nna", "mi_calloc_aligned"},
    {Effect::allocates, Call::calloc, "n", "mi_zalloc mi_zalloc_small mi_zalloc_aligned_at mi_uzalloc_small"},
    {Effect::allocates, Call::calloc, "na", "mi_zalloc_aligned mi_uzalloc_aligned"},
    {Effect::allocates, Call::calloc, "-nn", "mi_heap_calloc mi_heap_calloc_aligned_at mi_theap_calloc"},
    {Effect::allocates, Call::calloc, "-nna", "mi_heap_calloc_aligned"},
    {Effect::allocates, Call::calloc, "-n",
     "mi_heap_zalloc mi_heap_zalloc_small mi_heap_zalloc_aligned_at mi_theap_zalloc mi_theap_zalloc_small"},
    {Effect::allocates, Call::calloc, "-na", "mi_heap_zalloc_aligned"},

    {Effect::allocates, Call::memalign, "an", "memalign __libc_memalign je_memalign tc_memalign mi_memalign"},
    {Effect::allocates, Call::aligned_alloc, "an",
     "aligned_alloc __aligned_alloc _aligned_malloc je_aligned_alloc mi_aligned_alloc"},
    {Effect::allocates, Call::aligned_alloc, "na", "mi_malloc_aligned mi_umalloc_aligned scalable_aligned_malloc"},
    {Effect::allocates, Call::aligned_alloc, "-na", "mi_heap_malloc_aligned mi_theap_malloc_aligned"},
    {Effect::allocates_into, Call::posix_memalign, "-an",
     "posix_memalign __posix_memalign je_posix_memalign tc_posix_memalign mi_posix_memalign scalable_posix_memalign"},
    {Effect::allocates, Call::valloc, "n", "valloc __libc_valloc je_valloc tc_valloc mi_valloc"},
    {Effect::allocates, Call::pvalloc, "n", "pvalloc __libc_pvalloc je_pvalloc tc_pvalloc mi_pvalloc"},

    {Effect::allocates, Call::operator_new, "n", "_Znwm _ZnwmRKSt9nothrow_t tc_new tc_new_nothrow mi_new mi_new_nothrow"},
    {Effect::allocates, Call::operator_new, "na",
     "_ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t tc_new_aligned tc_new_aligned_nothrow "
     "mi_new_aligned mi_new_aligned_nothrow"},
    {Effect::allocates, Call::operator_new, "nn", "mi_new_n"},
    {Effect::allocates, Call::operator_new, "-n", "mi_heap_alloc_new mi_heap_try_new"},
    {Effect::allocates, Call::operator_new, "-nn", "mi_heap_alloc_new_n"},
    {Effect::allocates, Call::operator_new_array, "n", "_Znam _ZnamRKSt9nothrow_t tc_newarray tc_newarray_nothrow"},
    {Effect::allocates, Call::operator_new_array, "na",
     "_ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t tc_newarray_aligned tc_newarray_aligned_nothrow"},

    {Effect::frees, Call::free, "p",
     "free cfree vfree __libc_free __libc_cfree free_sized free_aligned_sized dallocx sdallocx "
     "je_free je_free_sized je_free_aligned_sized je_dallocx je_sdallocx "
     "tc_free tc_cfree tc_free_sized tc_free_aligned_sized "
     "scalable_free scalable_aligned_free __TBB_malloc_free_definite_size "
     "mi_free mi_cfree mi_ufree mi_free_small mi_free_size mi_free_aligned mi_free_size_aligned"},
    {Effect::frees, Call::operator_delete, "p",
     "_ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t "
     "_ZdlPvSt11align_val_tRKSt9nothrow_t tc_delete tc_delete_sized tc_delete_nothrow tc_delete_aligned "
     "tc_delete_sized_aligned tc_delete_aligned_nothrow"},
    {Effect::frees, Call::operator_delete_array, "p",
     "_ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t _ZdaPvSt11align_val_t _ZdaPvmSt11align_val_t "
     "_ZdaPvSt11align_val_tRKSt9nothrow_t tc_deletearray tc_deletearray_sized tc_deletearray_nothrow "
     "tc_deletearray_aligned tc_deletearray_sized_aligned tc_deletearray_aligned_nothrow"},

    {Effect::reallocates, Call::realloc, "pn",
     "realloc __libc_realloc rallocx je_realloc je_rallocx tc_realloc scalable_realloc scalable_aligned_realloc "
     "mi_realloc mi_realloc_aligned mi_realloc_aligned_at mi_rezalloc mi_rezalloc_aligned mi_rezalloc_aligned_at "
     "mi_urealloc mi_new_realloc"},
    {Effect::reallocates, Call::reallocarray, "pnn",
     "reallocarray mi_reallocarray mi_reallocn mi_new_reallocn mi_recalloc mi_recalloc_aligned mi_recalloc_aligned_at "
     "mi_aligned_recalloc mi_aligned_offset_recalloc"},
    {Effect::reallocates, Call::realloc, "-pn",
     "mi_heap_realloc mi_heap_realloc_aligned mi_heap_realloc_aligned_at mi_heap_rezalloc mi_heap_rezalloc_aligned "
     "mi_heap_rezalloc_aligned_at mi_theap_realloc"},
    {Effect::reallocates, Call::reallocarray, "-pnn",
     "mi_heap_reallocn mi_heap_recalloc mi_heap_recalloc_aligned mi_heap_recalloc_aligned_at"},
    {Effect::reallocates_or_frees, Call::realloc, "pn", "reallocf mi_reallocf"},
    {Effect::reallocates_or_frees, Call::realloc, "-pn", "mi_heap_reallocf"},
    {Effect::reallocates_into, Call::reallocarray, "-nn", "reallocarr mi_reallocarr"},
    {Effect::expands, Call::realloc, "pn", "mi_expand mi__expand"},
    {Effect::resizes, Call::realloc, "pn", "xallocx je_xallocx"},

    {Effect::copies_string, Call::malloc, "",
     "strdup strndup __strdup __strndup mi_strdup mi_strndup mi_mbsdup mi_heap_strdup mi_heap_strndup"},
    {Effect::copies_string_into, Call::malloc, "", "mi_dupenv_s"},
    {Effect::resolves_path, Call::malloc, "-p", "realpath mi_realpath"},
    {Effect::resolves_path, Call::malloc, "--p", "mi_heap_realpath"},

    {Effect::internal, Call::unknown, "", "mi_heap_new mi_heap_new_ex mi_heap_new_in_arena mi_heap_delete"},
    {Effect::destroys_heap, Call::unknown, "", "mi_heap_destroy mi_subproc_destroy"},
    {Effect::controls, Call::unknown, "", "mallctl je_mallctl"},
};
// clang-format on

// Calls visit(const EntryKind&, const char* name) for each name.
void each_entry_point(auto visit, std::span<const EntryPoints> table = entry_points) {
  constexpr unsigned longest_name = 63;
  char name[longest_name + 1];
  for (const auto& [symbols, kind] : table) {
    for (const char* letter = symbols; *letter != '\0';) {
      unsigned length = 0;
      while (*letter != '\0' && *letter != ' ') name[length++] = *letter++;
      name[length] = '\0';
      if (*letter == ' ') ++letter;
      visit(kind, name);
    }
  }
}

}  // namespace tinyprof::protocol
