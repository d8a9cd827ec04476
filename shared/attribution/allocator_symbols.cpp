#include "shared/attribution/allocator_symbols.h"

#include "shared/attribution/pattern.h"

namespace tinyprof {

bool may_be_allocators(std::string_view symbol) {
  return !symbol.starts_with("_Z") || symbol.find("lloc") != std::string_view::npos;
}

bool is_page_mapper(std::string_view function) {
  // jemalloc's, gperftools', Google's tcmalloc's and mimalloc's. Callers are listed too, in case of inlining.
  return matches_any({"os_pages_map*", "*je_pages_*", "*je_extent_alloc_*", "*je_ehooks_default_*",
                      "*SbrkSysAllocator*Alloc*", "*MmapSysAllocator*Alloc*", "*tcmalloc_internal*MmapAligned*",
                      "*tcmalloc_internal*SystemAlloc*", "mi_unix_mmap*", "_mi_prim_alloc*", "mi_os_*", "_mi_os_*"},
                     function);
}

bool belongs_to_allocator(std::string_view function) {
  return matches_any({"je_*", "_rjem_*", "mi_*", "_mi_*", "_ZN8tcmalloc*", "tcmalloc::*", "_ZN15MallocExtension*",
                      "MallocExtension::*", "*TCMalloc*"},
                     function);
}

bool is_allocators_cache(std::string_view variable) {
  return matches_any({"_ZN8tcmalloc6Static*", "tcmalloc::Static::*", "*je_tsd_tls*"}, variable);
}

}  // namespace tinyprof
