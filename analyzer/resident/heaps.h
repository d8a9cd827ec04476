// The allocators of one image, and which of them a range of pages belongs to.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "analyzer/replay/result.h"
#include "analyzer/resident/allocator_model.h"
#include "analyzer/resident/page_owners.h"
#include "shared/ledger/model/allocator_note.h"

namespace tinyprof::analyzer {

class Heaps {
 public:
  void learn(const ledger::ProcessNote& process);
  void learn(const ledger::ModuleNote& module);
  void learn(const ledger::BuiltInAllocatorNote& note);

  [[nodiscard]] Allocator of_malloc() const { return of_malloc_; }
  [[nodiscard]] bool has_second() const { return second_.has_value(); }
  // For pages that hold blocks, if the ledger did not see them mapped and they are in none of glibc's arenas.
  [[nodiscard]] Allocator of_unseen_pages() const;
  // The executable has an operator new of its own, which may take its memory from malloc.
  [[nodiscard]] bool has_own_new() const { return has_own_new_; }
  // Where an allocator of the executable's own may have a static array for its blocks. Empty if there is none.
  [[nodiscard]] Span possible_static_heap() const { return possible_static_heap_; }

  [[nodiscard]] PageCaller caller_of(const ledger::Event& page_operation, const ReplayResult& ledger);

  // These two need the names, which are ready at the ledger's end. The first assumes that the pages are a heap's.
  [[nodiscard]] Allocator allocator_of(const PageOwner& owner, const ReplayResult& ledger) const;
  // An allocator also maps pages outside the calls that are hooked: as it starts, or on a thread of its own.
  [[nodiscard]] bool is_allocators_own(const PageOwner& owner, const ReplayResult& ledger) const;

 private:
  void add(const std::string& module, Allocator allocator);

  std::string executable_;
  Span executable_extent_;
  std::string malloc_module_;
  Allocator of_malloc_ = Allocator::other;
  std::optional<Allocator> second_;  // `other` if there are several.
  std::map<std::string, Allocator, std::less<>> by_module_;
  bool has_own_new_ = false;
  Span possible_static_heap_;
  absl::flat_hash_map<StackIndex, PageCaller> callers_;
  mutable absl::flat_hash_map<StackIndex, bool> passes_page_mapper_;
};

}  // namespace tinyprof::analyzer
