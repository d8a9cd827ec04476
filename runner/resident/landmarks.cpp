#include "runner/resident/landmarks.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <set>

#include "runner/proc/fields.h"
#include "runner/proc/process.h"
#include "shared/channel/layout.h"

namespace tinyprof::runner {
namespace {

using ledger::page_bytes;
using ledger::Span;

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
         header.size % page_bytes == 0 && header.size <= header.writable_size && header.writable_size <= heap_alignment;
}

bool is_private_anonymous(const proc::Mapping& mapping) {
  return mapping.inode == 0 && mapping.permissions.starts_with("rw");
}

}  // namespace

AnonymousMemoryClassifier::AnonymousMemoryClassifier(pid_t pid, std::span<const proc::Mapping> mappings)
    : pid_(pid), mappings_(mappings), memory_(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC)) {}

template <class Value>
bool AnonymousMemoryClassifier::read(uint64_t address, std::span<Value> values) const {
  return pread(memory_.get(), values.data(), values.size_bytes(), static_cast<off_t>(address)) ==
         static_cast<ssize_t>(values.size_bytes());
}

uint64_t AnonymousMemoryClassifier::end_of_module(uint64_t header_address) const {
  Elf64_Ehdr header;
  std::array<Elf64_Phdr, 64> storage;
  if (!read<Elf64_Ehdr>(header_address, {&header, 1}) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > storage.size()) {
    return 0;
  }
  const std::span segments(storage.data(), header.e_phnum);
  if (!read(header_address + header.e_phoff, segments)) return 0;
  Span extent{UINT64_MAX, 0};
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    extent = {std::min(extent.start, ledger::page_floor(segment.p_vaddr)),
              std::max(extent.end, ledger::page_ceil(segment.p_vaddr + segment.p_memsz))};
  }
  return extent.start < extent.end ? header_address + extent.size() : 0;
}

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
    const uint64_t end = end_of_module(first->start);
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
        if (!read<HeapHeader>(address, {&header, 1}) || !is_heap(header, address)) continue;
        heaps.push_back({{address, address + header.writable_size}, header.arena / heap_alignment * heap_alignment});
        superseded.insert(header.previous);
      }
    });
  }
  for (auto& heap : heaps) heap.newest = !superseded.contains(heap.span.start);
  return heaps;
}

std::vector<Span> AnonymousMemoryClassifier::stacks(std::span<const uint32_t> threads) const {
  std::vector<Span> stacks;
  for (const uint32_t thread : threads) {
    // The line ends with the stack pointer and the program counter.
    const std::string text = proc::read(pid_, fmt::format("task/{}/syscall", thread)).value_or("");
    const std::string_view line = std::string_view(text).substr(0, text.rfind(' '));
    const size_t word = line.rfind(" 0x");
    if (word == std::string_view::npos) continue;
    const uint64_t pointer = proc::number(line.substr(word + 3), 16);

    const auto mapping = std::ranges::upper_bound(mappings_, pointer, {}, &proc::Mapping::end);
    if (mapping == mappings_.begin() || mapping == mappings_.end() || !is_private_anonymous(*mapping)) continue;
    const proc::Mapping& guard = *std::prev(mapping);
    if (guard.end == mapping->start && guard.permissions == "---p" && guard.end - guard.start <= max_guard_bytes) {
      // The kernel may have joined the stack to a mapping above it.
      stacks.push_back({mapping->start, std::min(mapping->end, ledger::page_ceil(pointer) + max_guard_bytes)});
    }
  }
  return ledger::united(std::move(stacks));
}

std::optional<Span> AnonymousMemoryClassifier::thread_state(const proc::Mapping& rings) const {
  using channel::RingHeader;
  static_assert(offsetof(RingHeader, writer_bytes) == offsetof(RingHeader, writer_address) + sizeof(uint64_t));
  std::array<uint64_t, 2> address_and_bytes;
  if (rings.offset < channel::slot_offset(0) ||
      !read<uint64_t>(rings.start + offsetof(RingHeader, writer_address), address_and_bytes)) {
    return std::nullopt;
  }
  return thread_state_at(address_and_bytes[0], address_and_bytes[1]);
}

std::optional<Span> thread_state_at(uint64_t start, uint64_t bytes) {
  if (start >= 1ULL << 47 || bytes == 0 || bytes > max_thread_state_bytes) return std::nullopt;
  return Span{ledger::page_floor(start), ledger::page_ceil(start + bytes)};
}

}  // namespace tinyprof::runner
