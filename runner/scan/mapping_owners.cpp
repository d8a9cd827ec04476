#include "runner/scan/mapping_owners.h"

#include "shared/attribution/allocator_symbols.h"
#include "shared/base/spans.h"

namespace tinyprof::runner {

constexpr uint64_t time_to_settle_ns = 200'000'000;

MappingOwners::MappingOwners(const ledger::ProcessNote& process, uint64_t start_ns, const CodeMap& code,
                             const StackTree& stacks, BuiltInAllocators& built_in)
    : code_(code),
      stacks_(stacks),
      built_in_(built_in),
      settled_ns_(process.origin == Origin::attach ? start_ns + time_to_settle_ns : 0) {}

bool MappingOwners::is_allocator_library(const CodeMap::Place& place) const {
  return place.role == CodeMap::Role::library && is_allocator_file(code_.path_of(place.module));
}

// Any allocator may move the break through libc's sbrk.
CodeMap::Place MappingOwners::caller_of(const Mapping& mapping) const {
  const ledger::FrameNode& frame = stacks_.frame(mapping.node);
  const CodeMap::Place place = code_.place_of(frame.address);
  const bool is_sbrk = mapping.by_brk && place.role == CodeMap::Role::libc;
  return is_sbrk ? code_.place_of(stacks_.frame(frame.caller).address) : place;
}

bool MappingOwners::passes_page_mapper(uint32_t node) const {
  for (size_t depth = 0; depth < frames_to_page_mapper && node != 0; ++depth, node = stacks_.frame(node).caller) {
    if (built_in_.is_in(&BuiltInAllocators::Symbols::page_mappers, stacks_.frame(node).address)) return true;
  }
  return false;
}

MappingOwners::Owner MappingOwners::owner_inside_heap_call(const StackPath& path) const {
  Owner owner = Owner::allocator;
  // An allocator with no unwind information ends the stack before the hook.
  const uint32_t caller = path.hook_caller() == path.leaf() ? stacks_.frame(path.leaf()).caller : path.hook_caller();
  for (uint32_t node = path.leaf(); node != caller && node != 0; node = stacks_.frame(node).caller) {
    const CodeMap::Place place = code_.place_of(stacks_.frame(node).address);
    if (place.role == CodeMap::Role::libc || is_allocator_library(place)) continue;
    if (!built_in_.has_known_family(place)) return Owner::program;
    // The frame may be the program's, such as a new_handler or a signal handler.
    owner = Owner::allocator_if_it_holds_blocks;
  }
  return owner;
}

// An allocator also maps pages in its constructor, on threads of its own and when it is asked to reserve some. But
// tcmalloc stands in for mmap and sbrk as well, so a frame of its library alone proves nothing.
MappingOwners::Owner MappingOwners::owner_outside_heap_call(const StackPath& path, uint64_t address) const {
  bool is_in_allocator = false;
  CodeMap::Place place;
  for (uint32_t node = path.leaf(); node != 0; node = stacks_.frame(node).caller) {
    place = code_.place_of(stacks_.frame(node).address);
    if (place.role != CodeMap::Role::libc && !is_allocator_library(place)) break;
    is_in_allocator |= place.role != CodeMap::Role::libc;
  }
  // Its module may not be known to have an allocator yet.
  if (!is_in_allocator) return Owner::allocator_if_its_symbols_say;
  const auto before = owners_.first_ending_after(address);
  const bool replaces_its_pages =
      before != owners_.ranges().end() && before->first <= address && before->second.value.owner == Owner::allocator;
  const bool is_constructor = place.role == CodeMap::Role::loader;
  return replaces_its_pages || is_constructor ? Owner::allocator : Owner::allocator_if_it_holds_blocks;
}

void MappingOwners::add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path) {
  if (!event.succeeded) return;
  if (event.kind == ledger::Kind::unmap) owners_.erase(event.address, event.len);
  if (event.kind == ledger::Kind::remap) owners_.erase(event.old_address, event.old_len);
  if (event.kind != ledger::Kind::map && event.kind != ledger::Kind::remap) return;
  Mapping mapping{(record.head.flags & protocol::child) != 0 ? owner_inside_heap_call(path)
                                                             : owner_outside_heap_call(path, event.address),
                  path.leaf(), event.call == Call::brk};
  // So that the symbols are ready by the time of a scan.
  if (const CodeMap::Place caller = caller_of(mapping); built_in_.has_known_family(caller))
    built_in_.request(caller.module);
  if (event.time_ns < settled_ns_ && mapping.owner != Owner::program) {
    mapping.owner = mapping.owner == Owner::allocator_if_its_symbols_say ? Owner::program : Owner::early_allocator;
  }
  owners_.assign(event.address, event.len, mapping);
}

MappingOwners::Pages MappingOwners::pages(const SortedBlocks& blocks) const {
  Pages pages;
  for (const auto& [start, range] : owners_.ranges()) {
    const Span span{start, range.end};
    const Owner owner = range.value.owner;
    if (owner == Owner::early_allocator) continue;
    if (owner != Owner::allocator) append(pages.programs, span);
    if (owner == Owner::program) continue;
    const BlockNumber first = blocks.first_from(start);
    const bool holds_block = first < blocks.count() && blocks.span(first).start < range.end;
    const bool is_allocators = owner == Owner::allocator ||
                               (owner == Owner::allocator_if_it_holds_blocks && holds_block) ||
                               passes_page_mapper(range.value.node);
    if (!is_allocators) continue;
    append(pages.allocators, span);
    const CodeMap::Place caller = caller_of(range.value);
    if (caller.role == CodeMap::Role::no_module) continue;
    if (caller.role == CodeMap::Role::libc) append(pages.glibcs, span);
    if (code_.built_in_allocator(caller.module) == ledger::AllocatorFamily::jemalloc ||
        code_.path_of(caller.module).find("/libjemalloc") != std::string::npos) {
      append(pages.jemallocs, span);
    }
  }
  return pages;
}

}  // namespace tinyprof::runner
