#include "runner/resident/anonymous_memory.h"

#include <array>
#include <cstddef>
#include <set>
#include <utility>

#include "runner/glibc/glibc_threads.h"
#include "shared/proc/process.h"
#include "shared/proc/remote_module.h"
#include "shared/protocol/layout.h"

namespace tinyprof::runner {
namespace {

// glibc's heap_info, which opens each heap of a thread arena. The arena itself follows it in the first heap.
struct HeapHeader {
  uint64_t arena;
  uint64_t previous;
  uint64_t size;
  uint64_t writable_size;
};
// A heap is aligned to the size that it may reach: 64 MiB, or four huge pages with glibc.malloc.hugetlb=2 before 2.42.
constexpr uint64_t least_heap_alignment = 4 * arch::huge_page_size;
constexpr uint64_t max_header_bytes = 128;
// In an arena without fast bins, the pointer to the top chunk follows the lock and the flags. Before 2.43 this is 0
// or 1.
constexpr uint64_t top_offset = 8;
constexpr uint64_t max_thread_state_bytes = 64 << 20;
constexpr uint64_t max_guard_bytes = 1 << 20;
constexpr uint64_t max_bytes_above_pointer = 1 << 20;  // The kernel may have joined a stack to a mapping above it.
constexpr uint64_t max_bytes_to_guard_region = 16 << 20;

bool is_heap(const HeapHeader& header, uint64_t address) {
  const uint64_t offset = header.arena % least_heap_alignment;
  const uint64_t alignment = address & -address;
  return offset >= sizeof header && offset <= max_header_bytes && header.previous % least_heap_alignment == 0 &&
         (header.previous == 0) == (header.arena - offset == address) && header.size != 0 &&
         header.size % arch::page_size == 0 && header.size <= header.writable_size &&
         header.writable_size % arch::page_size == 0 && header.writable_size <= alignment;
}

bool is_private_anonymous(const proc::Mapping& mapping) {
  return mapping.inode == 0 && mapping.permissions.starts_with("rw");
}

}  // namespace

AnonymousMemoryClassifier::AnonymousMemoryClassifier(pid_t pid, std::span<const proc::Mapping> mappings)
    : pid_(pid), mappings_(mappings), memory_(proc::open(pid, "mem")) {}

std::vector<Span> AnonymousMemoryClassifier::statics() const {
  std::vector<Span> statics;
  const proc::Mapping* first = nullptr;  // Of the file that is mapped here.
  for (size_t index = 0; index + 1 < mappings_.size(); ++index) {
    const proc::Mapping& mapping = mappings_[index];
    const proc::Mapping& next = mappings_[index + 1];
    if (mapping.inode == 0) continue;
    if (first == nullptr || first->inode != mapping.inode) first = &mapping;
    // Only a module has code before its data; reading any other file would bring its pages in.
    const bool has_code = std::any_of(
        first, &next, [](const proc::Mapping& part) { return part.permissions.find('x') != std::string::npos; });
    if (next.inode != 0 || first->offset != 0 || !has_code) continue;
    const auto module = proc::RemoteModule::at(memory_, first->start);
    // Other mappings may lie in a gap before the module's data, as they do in an older loader.
    if (module && mapping.end <= module->variables().initialized.start) continue;
    const uint64_t end = module ? module->extent().end : 0;
    for (size_t rest = index + 1; rest < mappings_.size() && mappings_[rest].inode == 0; ++rest) {
      if (mappings_[rest].start >= end) break;
      append(statics, {mappings_[rest].start, std::min(end, mappings_[rest].end)});
    }
    first = nullptr;
  }
  return statics;
}

std::vector<ledger::Snapshot::ArenaHeap> AnonymousMemoryClassifier::arena_heaps(std::span<const Span> present) const {
  std::vector<ledger::Snapshot::ArenaHeap> heaps;
  std::set<uint64_t> superseded;
  for (const proc::Mapping& mapping : mappings_) {
    if (!is_private_anonymous(mapping)) continue;
    each_within(present, {mapping.start, mapping.end}, [&](Span run) {
      const uint64_t first = (run.start + least_heap_alignment - 1) / least_heap_alignment * least_heap_alignment;
      for (uint64_t address = first; address < run.end; address += least_heap_alignment) {
        if (!heaps.empty() && address < heaps.back().span.end) continue;
        HeapHeader header;
        if (!memory_.read(address, header) || !is_heap(header, address)) continue;
        const Span span{address, std::min(address + header.writable_size, arch::address_limit)};
        if (span.start >= span.end) continue;
        const uint64_t top = memory_.word(header.arena + top_offset);
        heaps.push_back({.span = span, .arena = arch::page_floor(header.arena), .top = span.contains(top) ? top : 0});
        superseded.insert(header.previous);
      }
    });
  }
  for (auto& heap : heaps) heap.newest = !superseded.contains(heap.span.start);
  return heaps;
}

std::optional<ThreadLists> AnonymousMemoryClassifier::thread_lists() const {
  std::vector<uint64_t> modules;
  const proc::Mapping* first = nullptr;  // Of the file that is mapped here.
  for (const proc::Mapping& mapping : mappings_) {
    if (mapping.inode == 0) continue;
    if (mapping.offset == 0) first = &mapping;
    // Reading a file that is no module would bring its pages in.
    if (first == nullptr || first->inode != mapping.inode || mapping.permissions.find('x') == std::string::npos)
      continue;
    modules.push_back(std::exchange(first, nullptr)->start);
  }
  return find_thread_lists(memory_, modules);
}

// The guard is an inaccessible mapping of its own or, as glibc makes it from 2.42, a guard region inside the mapping.
// Stacks with such guards that lie side by side are one mapping.
Span AnonymousMemoryClassifier::guarded_stack_at(uint64_t pointer, const proc::PageMap& page_map) const {
  const auto mapping = std::ranges::upper_bound(mappings_, pointer, {}, &proc::Mapping::end);
  if (mapping == mappings_.end() || mapping->start > pointer || !is_private_anonymous(*mapping)) return {};
  const uint64_t page = arch::page_floor(pointer);
  Span stack{mapping->start, std::min(mapping->end, arch::page_ceil(pointer) + max_bytes_above_pointer)};
  bool is_guarded = false;
  if (mapping != mappings_.begin()) {
    const proc::Mapping& below = *std::prev(mapping);
    is_guarded = below.end == stack.start && below.permissions == "---p" && below.end - below.start <= max_guard_bytes;
  }
  const uint64_t lowest = page - std::min(page - stack.start, max_bytes_to_guard_region);
  for (const Span guard : page_map.guards({lowest, stack.end})) {
    if (guard.start > pointer) {
      stack.end = guard.start;
      break;
    }
    stack.start = guard.end;
    is_guarded = true;
  }
  return is_guarded && stack.contains(pointer) ? stack : Span{};
}

std::vector<Span> AnonymousMemoryClassifier::stacks(const std::optional<ThreadLists>& lists,
                                                    std::span<const pid_t> threads,
                                                    const proc::PageMap& page_map) const {
  std::vector<Span> stacks;
  for (const GlibcThread& thread : glibc_threads(memory_, lists)) {
    const Span block{arch::page_ceil(thread.stack_block.start), arch::page_floor(thread.stack_block.end)};
    const auto mapping = std::ranges::upper_bound(mappings_, thread.descriptor, {}, &proc::Mapping::end);
    if (mapping == mappings_.end() || !is_private_anonymous(*mapping) || mapping->path == "[heap]") continue;
    // What the block has below this mapping is its guard.
    const Span stack{std::max(block.start, mapping->start), std::min(block.end, mapping->end)};
    if (stack.start < stack.end) stacks.push_back(stack);
  }
  const std::vector<Span> listed = united(stacks);
  for (const pid_t thread : threads) {
    const auto call = proc::blocked_call_of(pid_, thread);
    if (!call || contains(listed, call->stack_pointer)) continue;
    if (const Span stack = guarded_stack_at(call->stack_pointer, page_map); stack.size() != 0) stacks.push_back(stack);
  }
  return united(std::move(stacks));
}

std::optional<Span> AnonymousMemoryClassifier::thread_state(uint64_t slot) const {
  using protocol::RingHeader;
  static_assert(offsetof(RingHeader, writer_bytes) == offsetof(RingHeader, writer_address) + sizeof(uint64_t));
  std::array<uint64_t, 2> address_and_bytes;
  if (!memory_.read(slot + offsetof(RingHeader, writer_address), address_and_bytes)) return std::nullopt;
  return thread_state_at(address_and_bytes[0], address_and_bytes[1]);
}

std::optional<Span> thread_state_at(uint64_t start, uint64_t bytes) {
  if (start >= arch::address_limit || bytes == 0 || bytes > max_thread_state_bytes) return std::nullopt;
  return Span{arch::page_floor(start), arch::page_ceil(start + bytes)};
}

}  // namespace tinyprof::runner
