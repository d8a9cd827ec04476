#include "runner/scan/mapping_owners.h"

#include "shared/base/spans.h"

namespace tinyprof::runner {

// An allocator also maps pages outside any heap call. But tcmalloc stands in for mmap and sbrk as well, so a frame of
// its library proves nothing unless the loader has called that, as it does a constructor.
bool MappingOwners::is_allocators_own_call(const StackPath& path, bool replaces_its_pages) const {
  bool is_in_allocator = false;
  for (uint32_t node = path.leaf(); node != 0; node = stacks_.frame(node).caller) {
    const CodeMap::Place place = code_.place_of(stacks_.frame(node).address);
    if (place.role == CodeMap::Role::library && is_allocator_file(code_.path_of(place.module))) {
      is_in_allocator = true;
    } else if (place.role != CodeMap::Role::libc) {
      return is_in_allocator && (replaces_its_pages || place.role == CodeMap::Role::loader);
    }
  }
  return is_in_allocator && replaces_its_pages;
}

void MappingOwners::add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path) {
  if (!event.succeeded) return;
  if (event.kind == ledger::Kind::unmap) owners_.erase(event.address, event.len);
  if (event.kind == ledger::Kind::remap) owners_.erase(event.old_address, event.old_len);
  if (event.kind != ledger::Kind::map && event.kind != ledger::Kind::remap) return;
  Owner owner = event.time_ns < settled_ns_ ? Owner::unsettled_allocator : Owner::allocator;
  if ((record.head.flags & protocol::child) == 0) {
    const auto before = owners_.first_ending_after(event.address);
    const bool replaces_its_pages =
        before != owners_.ranges().end() && before->first <= event.address && before->second.value != Owner::program;
    if (!is_allocators_own_call(path, replaces_its_pages)) owner = Owner::program;
  }
  owners_.assign(event.address, event.len, owner);
}

std::vector<Span> MappingOwners::allocators_pages(const SortedBlocks& blocks) const {
  std::vector<Span> spans;
  for (const auto& [start, range] : owners_.ranges()) {
    const BlockNumber first = blocks.first_from(start);
    const bool holds_block = first < blocks.count() && blocks.span(first).start < range.end;
    if (range.value == Owner::allocator || (range.value == Owner::program && holds_block))
      append(spans, {start, range.end});
  }
  return spans;
}

std::vector<Span> MappingOwners::programs_pages() const {
  std::vector<Span> spans;
  for (const auto& [start, range] : owners_.ranges()) {
    if (range.value == Owner::program) append(spans, {start, range.end});
  }
  return spans;
}

}  // namespace tinyprof::runner
