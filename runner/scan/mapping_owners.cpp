#include "runner/scan/mapping_owners.h"

#include "shared/base/spans.h"

namespace tinyprof::runner {

constexpr uint64_t time_to_settle_ns = 200'000'000;

MappingOwners::MappingOwners(const ledger::ProcessNote& process, uint64_t start_ns, const CodeMap& code,
                             const StackTree& stacks)
    : code_(code),
      stacks_(stacks),
      allocator_is_linked_in_(process.allocator == process.executable),
      settled_ns_(process.origin == Origin::attach ? start_ns + time_to_settle_ns : 0) {}

bool MappingOwners::is_allocators_code(const CodeMap::Place& place) const {
  if (place.role == CodeMap::Role::executable) return allocator_is_linked_in_;
  return place.role == CodeMap::Role::library && is_allocator_file(code_.path_of(place.module));
}

MappingOwners::Owner MappingOwners::owner_inside_heap_call(const StackPath& path) const {
  // An allocator with no unwind information ends the stack before the hook.
  const uint32_t caller = path.hook_caller() == path.leaf() ? stacks_.frame(path.leaf()).caller : path.hook_caller();
  for (uint32_t node = path.leaf(); node != caller && node != 0; node = stacks_.frame(node).caller) {
    const CodeMap::Place place = code_.place_of(stacks_.frame(node).address);
    if (place.role != CodeMap::Role::libc && !is_allocators_code(place)) return Owner::program;
  }
  return Owner::allocator;
}

// An allocator also maps pages in its constructor, on threads of its own and when it is asked to reserve some. But
// tcmalloc stands in for mmap and sbrk as well, so a frame of its library alone proves nothing.
MappingOwners::Owner MappingOwners::owner_outside_heap_call(const StackPath& path, uint64_t address) const {
  bool is_in_allocator = false;
  CodeMap::Place place;
  for (uint32_t node = path.leaf(); node != 0; node = stacks_.frame(node).caller) {
    place = code_.place_of(stacks_.frame(node).address);
    if (place.role != CodeMap::Role::libc && !is_allocators_code(place)) break;
    is_in_allocator |= place.role != CodeMap::Role::libc;
  }
  if (!is_in_allocator) return Owner::program;
  const auto before = owners_.first_ending_after(address);
  const bool replaces_its_pages =
      before != owners_.ranges().end() && before->first <= address && before->second.value == Owner::allocator;
  const bool is_constructor = place.role == CodeMap::Role::loader && !allocator_is_linked_in_;
  return replaces_its_pages || is_constructor ? Owner::allocator : Owner::allocator_if_it_holds_blocks;
}

void MappingOwners::add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path) {
  if (!event.succeeded) return;
  if (event.kind == ledger::Kind::unmap) owners_.erase(event.address, event.len);
  if (event.kind == ledger::Kind::remap) owners_.erase(event.old_address, event.old_len);
  if (event.kind != ledger::Kind::map && event.kind != ledger::Kind::remap) return;
  const Owner owner = (record.head.flags & protocol::child) != 0 ? owner_inside_heap_call(path)
                                                                 : owner_outside_heap_call(path, event.address);
  owners_.assign(event.address, event.len,
                 owner != Owner::program && event.time_ns < settled_ns_ ? Owner::early_allocator : owner);
}

std::vector<Span> MappingOwners::allocators_pages(const SortedBlocks& blocks) const {
  std::vector<Span> spans;
  for (const auto& [start, range] : owners_.ranges()) {
    const BlockNumber first = blocks.first_from(start);
    const bool holds_block = first < blocks.count() && blocks.span(first).start < range.end;
    if (range.value == Owner::allocator || (range.value == Owner::allocator_if_it_holds_blocks && holds_block))
      append(spans, {start, range.end});
  }
  return spans;
}

std::vector<Span> MappingOwners::programs_pages() const {
  std::vector<Span> spans;
  for (const auto& [start, range] : owners_.ranges()) {
    if (range.value == Owner::program || range.value == Owner::allocator_if_it_holds_blocks)
      append(spans, {start, range.end});
  }
  return spans;
}

}  // namespace tinyprof::runner
