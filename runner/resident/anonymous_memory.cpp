#include "runner/resident/anonymous_memory.h"

#include <array>
#include <cstddef>
#include <set>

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
constexpr uint64_t heap_alignment = 64 << 20;
constexpr uint64_t max_header_bytes = 128;
constexpr uint64_t max_thread_state_bytes = 64 << 20;
constexpr uint64_t max_guard_bytes = 1 << 20;

bool is_heap(const HeapHeader& header, uint64_t address) {
  const uint64_t offset = header.arena % heap_alignment;
  return offset >= sizeof header && offset <= max_header_bytes && header.previous % heap_alignment == 0 &&
         (header.previous == 0) == (header.arena - offset == address) && header.size != 0 &&
         header.size % arch::page_size == 0 && header.size <= header.writable_size &&
         header.writable_size <= heap_alignment;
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
      const uint64_t first = (run.start + heap_alignment - 1) / heap_alignment * heap_alignment;
      for (uint64_t address = first; address < run.end; address += heap_alignment) {
        HeapHeader header;
        if (!memory_.read(address, header) || !is_heap(header, address)) continue;
        heaps.push_back({{address, address + header.writable_size}, header.arena / heap_alignment * heap_alignment});
        superseded.insert(header.previous);
      }
    });
  }
  for (auto& heap : heaps) heap.newest = !superseded.contains(heap.span.start);
  return heaps;
}

std::vector<Span> AnonymousMemoryClassifier::stacks(std::span<const pid_t> threads) const {
  std::vector<Span> stacks;
  for (const pid_t thread : threads) {
    const auto call = proc::blocked_call_of(pid_, thread);
    if (!call) continue;
    const uint64_t pointer = call->stack_pointer;

    const auto mapping = std::ranges::upper_bound(mappings_, pointer, {}, &proc::Mapping::end);
    if (mapping == mappings_.begin() || mapping == mappings_.end() || !is_private_anonymous(*mapping)) continue;
    const proc::Mapping& guard = *std::prev(mapping);
    if (guard.end == mapping->start && guard.permissions == "---p" && guard.end - guard.start <= max_guard_bytes) {
      // The kernel may have joined the stack to a mapping above it.
      stacks.push_back({mapping->start, std::min(mapping->end, arch::page_ceil(pointer) + max_guard_bytes)});
    }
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
