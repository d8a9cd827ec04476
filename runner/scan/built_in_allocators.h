// Which code and variables are a built-in allocator's, in a module that has the program's too. Only its symbols tell.
// What they do not show to be the allocator's is the program's, which may hide a leak but never makes one up.
#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <vector>

#include "runner/events/code_map.h"
#include "shared/freestanding/span.h"

namespace tinyprof::runner {

class BuiltInAllocators {
 public:
  // With the addresses of the module's file.
  struct Symbols {
    std::vector<Span> page_mappers;
    std::vector<Span> functions;
    std::vector<Span> caches;
    std::vector<Span> thread_caches;  // Offsets in the module's thread-local storage.
  };

  BuiltInAllocators(const CodeMap& code, ImageSymbolizer& names) : code_(code), names_(names) {}

  // Whether the module has jemalloc, tcmalloc or mimalloc. Any other may have more entry points than the hooked ones.
  [[nodiscard]] bool has_known_family(const CodeMap::Place& place) const;

  // Has the symbolizer's thread read the module's symbols, unless that has been asked for.
  void request(uint32_t module);
  // Asks for those of every such module, and waits a bounded time for them.
  void wait();

  // Empty until wait() has them.
  [[nodiscard]] const Symbols& symbols_of(uint32_t module) const;
  // Of a ledger address.
  [[nodiscard]] bool is_in(std::vector<Span> Symbols::* kind, uint64_t address) const;

 private:
  struct Entry {
    std::future<Symbols> pending;
    Symbols symbols;
  };

  const CodeMap& code_;
  ImageSymbolizer& names_;
  std::map<uint32_t, Entry> by_module_;
};

}  // namespace tinyprof::runner
