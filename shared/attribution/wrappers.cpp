#include "shared/attribution/wrappers.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "shared/attribution/function_names.h"
#include "shared/attribution/glibc_files.h"
#include "shared/attribution/pattern.h"

namespace tinyprof {
namespace {

// clang-format off
// Patterns for the last part of a name, in lower case and with no digits or underscores. A plain "*alloc" would be too
// wide: av_frame_alloc and its like are constructors.
constexpr auto allocator_words = std::to_array<std::string_view>({
    "*malloc", "*calloc", "*realloc", "*zalloc", "*xalloc", "*mallocz", "*mallocn", "*reallocn", "*mallocarray",
    "*reallocarray", "*mallocusable*", "*callocusable*", "*reallocusable*", "*mallocaligned", "*alignedalloc",
    "*memalign", "*memalloc", "*strdup", "*strndup", "*wcsdup", "*memdup", "*memdupz", "x*alloc", "xmmap",
    "*mallocorfail", "*mallocordie", "*reallocordie", "operator new*"});

// What may follow such a word in the name of one of its variants: zcalloc_num, __wt_realloc_noclear.
constexpr auto variant_words = std::to_array<std::string_view>({
    "internal", "impl", "func", "num", "noclear", "cachealigned", "aligned", "zeroed", "nothrow"});

// Patterns for the whole qualified name.
constexpr auto allocator_names = std::to_array<std::string_view>({
    "*llocator*::allocate*", "*llocator*::*Allocate*", "*llocator*::reallocate", "*::do_allocate",
    "__rust_*alloc*", "__rdl_*", "__rg_*", "__rustc::*", "alloc::alloc::*", "alloc::raw_vec::*", "__cxa_allocate_*", "__wrap_*alloc",
    "_obstack_*", "call_chunkfun", "do_xmalloc*", "do_xmallocz", "xrealloc*", "xcalloc*", "xmalloc*",
    "g_slice_alloc*", "g_aligned_alloc*", "g_strdup_*printf", "g_vasprintf",
    "g_slice_copy", "g_list_*", "g_slist_*", "g_queue_*", "g_node_*", "g_type_create_instance", "g_object_new*",
    "jv_mem_*", "ztry*alloc*", "extend_to_usable", "sdsnewlen", "_sdsnewlen", "sdsMakeRoomFor*", "_sdsMakeRoomFor",
    "sqlite3*Malloc*", "sqlite3*Realloc*", "sqlite3DbStr*Dup", "dbMallocRawFinish", "dbReallocFinish", "mallocWithAlarm",
    "PyMem_*", "_PyMem_*", "_PyObject_*New*", "_PyObject_GC_Resize", "PyType_GenericAlloc", "_PyType_AllocNoTrack",
    "gc_alloc", "Perl_safesys*", "ruby_x*alloc*", "objspace_x*alloc*", "l_alloc", "luaM_*",
    "ngx_alloc", "ngx_p*alloc*", "apr_p*alloc", "palloc*", "repalloc", "MemoryContextAlloc*", "AllocSetAlloc",
    "__wt_buf_grow*", "__wt_scr_alloc*", "mongo::BasicBufBuilder::*", "mongo::SharedBuffer::*", "rustc_arena::*", "bumpalo::*",
    "llvm::allocate_buffer", "llvm::SmallVector*", "llvm::BumpPtrAllocator*", "QArrayData::*allocate*",
    "Eigen::internal::*aligned_*", "AllocateHeap", "ReallocateHeap", "uv__*alloc*", "xasprintf", "xvasprintf", "x2*alloc", "sdsnew", "sdsdup", "sdsempty", "Perl_savepv*", "_emalloc*", "_erealloc*"});

// The entry points of heap allocators, and the functions that those reach by a tail call.
constexpr auto heap_allocator_names = std::to_array<std::string_view>({
    "malloc", "calloc", "realloc", "reallocarray", "posix_memalign", "aligned_alloc", "memalign", "valloc", "pvalloc",
    "mallocx", "rallocx", "xallocx", "operator new", "operator new[]",
    "je_*", "_rjem_*", "malloc_default", "imalloc*", "malloc_init_hard*",
    "jemalloc_constructor", "background_thread_entry", "newImpl", "fallback_impl", "fallbackNewImpl",
    "tc_*alloc*", "tc_new*", "tc_*memalign", "tcmalloc::*", "TCMalloc*",
    "mi_*alloc", "mi_*alloc_*", "mi_new*", "_mi_*alloc*", "mi_process_*", "_mi_process_*"});

constexpr auto library_names = std::to_array<std::string_view>({
    "std::*", "__gnu_cxx::*", "__cxxabiv1::*", "absl::*container_internal::*", "boost::container::*",
    "boost::unordered::*", "__rust_try", "asprintf", "vasprintf", "getline", "getdelim",
    // tcmalloc has its own.
    "mmap", "mmap64", "mremap", "sbrk", "do_mmap64",
    // Go's way into C.
    "runtime.*", "*._Cfunc_*", "*._C2func_*", "*._cgo_*", "_cgo_*", "x_cgo_*", "crosscall*"});
constexpr auto rust_library_names = std::to_array<std::string_view>({
    "alloc::*", "core::*", "hashbrown::*", "indexmap::*", "smallvec::*", "thin_vec::*"});
constexpr auto library_files = std::to_array<std::string_view>({
    "*/include/c++/*", "/usr/include/*", "/usr/local/include/*", "/rustc/*", "/rust/deps/*", "*/rustlib/src/*", "/usr/src/rustc-*",
    "*/zig/std/*.zig", "*/lib/std/*.zig"});
constexpr auto library_modules = std::to_array<std::string_view>({
    "libc.so*", "libm.so*", "libpthread.so*", "libdl.so*", "libstdc++.so*", "libc++.so*", "libc++abi.so*",
    "libgcc_s.so*", "libstd-*.so"});
constexpr auto allocator_modules = std::to_array<std::string_view>({
    "libjemalloc*", "libtcmalloc*", "libmimalloc*", "libtinyprof.so"});

constexpr auto entry_names = std::to_array<std::string_view>({
    "_start", "__libc_start_main", "__libc_start_call_main", "start_thread", "std::rt::lang_start_internal"});
// clang-format on

bool is_allocator(std::string_view bare) {
  std::string word;
  for (const unsigned char c : after_last(bare, ':')) {
    if (c != '_' && std::isdigit(c) == 0) word += static_cast<char>(std::tolower(c));
  }
  if (matches_any(allocator_names, bare)) return true;
  if (word.starts_with("test")) return false;
  while (!matches_any(allocator_words, word)) {
    const auto* variant =
        std::ranges::find_if(variant_words, [&](std::string_view end) { return word.ends_with(end); });
    if (variant == variant_words.end()) return false;
    word.resize(word.size() - variant->size());
  }
  return true;
}

// The bare name of a Rust method has lost its trait.
bool names_heap_allocator(std::string_view function, std::string_view bare) {
  return matches_any(heap_allocator_names, bare) || matches_whole("*GlobalAlloc>::*", function) ||
         matches_whole("*GlobalAlloc for *>::*", function);
}

// A C++ program may have a namespace `core` of its own.
bool is_rust(const ledger::SourceFrame& frame) {
  if (!frame.file.empty()) return frame.file.ends_with(".rs");
  return !frame.function.ends_with(')') && !frame.function.ends_with(" const");
}

}  // namespace

Role Wrappers::role(const ledger::SourceFrame& frame, std::string_view module) const {
  const std::string bare = bare_name(frame.function);
  for (const std::string& pattern : declared_) {
    const bool unqualified = pattern == after_last(bare, ':');
    if (unqualified || matches_whole(pattern, bare) || matches_whole(pattern, frame.function)) return Role::declared;
  }
  if (!module.empty() && module == frame.file) return Role::program;  // It is Python's, and the names below are C's.
  if (matches_any(entry_names, bare)) return Role::entry;
  const std::string_view module_name = after_last(module, '/');
  if (is_allocator(bare) || names_heap_allocator(frame.function, bare) || matches_any(allocator_modules, module_name))
    return Role::allocator;
  const bool library = is_loader(module) || matches_any(library_modules, module_name) ||
                       matches_any(library_names, bare) || matches_any(library_files, frame.file) ||
                       (is_rust(frame) && matches_any(rust_library_names, bare));
  return library ? Role::library : Role::program;
}

bool is_heap_allocator(std::string_view function) { return names_heap_allocator(function, bare_name(function)); }

bool is_library_of_pool(std::string_view pool, std::string_view module) {
  const std::string_view name = after_last(module, '/');
  return pool == glib_pool && (name.starts_with("libglib-2.0.") || name.starts_with("libgobject-2.0."));
}

}  // namespace tinyprof
