#include "runner/scan/mapping_owners.h"

#include "shared/base/spans.h"

namespace tinyprof::runner {

// An allocator also maps pages outside any heap call: in its constructor, and on threads of its own.
bool MappingOwners::is_called_by_allocator(const StackPath& path) const {
  uint32_t node = path.leaf();
  if (node == 0) return false;
  // One frame of libc's may be sbrk.
  if (code_.place_of(stacks_.frame(node).address).role == CodeMap::Role::libc) node = stacks_.frame(node).caller;
  const CodeMap::Place place = code_.place_of(stacks_.frame(node).address);
  return place.role == CodeMap::Role::library && is_allocator_file(code_.path_of(place.module));
}

void MappingOwners::add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path) {
  if (!event.succeeded) return;
  if (event.kind == ledger::Kind::unmap) owners_.erase(event.address, event.len);
  if (event.kind == ledger::Kind::remap) owners_.erase(event.old_address, event.old_len);
  if (event.kind != ledger::Kind::map && event.kind != ledger::Kind::remap) return;
  Owner owner = event.time_ns < settled_ns_ ? Owner::unsettled_allocator : Owner::allocator;
  if ((record.head.flags & protocol::child) == 0 && !is_called_by_allocator(path)) owner = Owner::program;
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
