#include "agent/unwind/registered_frames.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "agent/base/readable.h"
#include "agent/unwind/rule_cache.h"

namespace tinyprof::agent {
namespace {

struct RegisteredSection {
  std::atomic<uint64_t> start;       // 0: the place is free.
  std::atomic<uint64_t> end;         // Stored before `code_bytes`.
  std::atomic<uint64_t> code_start;  // The same.
  std::atomic<uint64_t> code_bytes;  // 0 until the rest is valid, and again before the place is freed.
  std::atomic<bool> is_in_rule_cache;
};

// A search goes through all of them, but the rule cache keeps its result.
RegisteredSection registered[16384];
std::atomic<uint32_t> registered_used{0};

std::span<RegisteredSection> registered_sections() { return {registered, registered_used.load()}; }

RegisteredSection* section_at(uint64_t start) {
  for (RegisteredSection& section : registered_sections()) {
    if (section.start.load() == start) return &section;
  }
  return nullptr;
}

RegisteredSection* claim_section(uint64_t start) {
  for (uint32_t index = 0; index < std::size(registered); ++index) {
    std::atomic<uint64_t>& place = registered[index].start;
    if (uint64_t free = 0; place.load() != 0 || !place.compare_exchange_strong(free, start)) continue;
    for (uint32_t used = registered_used.load();
         used <= index && !registered_used.compare_exchange_weak(used, index + 1);) {
    }
    return registered + index;
  }
  return nullptr;
}

uint64_t next_entry(uint64_t entry) {
  return entry + sizeof(uint32_t) + ByteReader(entry, {0, ~0ULL}).fixed<uint32_t>();
}

// An older libgcc reads nothing until an exception is thrown, so a section that lacks its end may never have been
// noticed.
uint64_t readable_end_of_section(uint64_t start) {
  uint64_t readable_end = arch::page_floor(start);
  const auto reaches = [&](uint64_t end) {
    while (readable_end < end && is_readable(readable_end)) readable_end += arch::page_size;
    return readable_end >= end;
  };
  uint64_t entry = start;
  while (reaches(entry + sizeof(uint32_t)) && next_entry(entry) != entry + sizeof(uint32_t) &&
         reaches(next_entry(entry)))
    entry = next_entry(entry);
  return entry;
}

// A program may unmap a section that it never deregistered.
bool is_still_mapped(Span section) {
  for (uint64_t page = arch::page_floor(section.start); page < section.end; page += arch::page_size) {
    if (!is_readable(page)) return false;
  }
  return true;
}

}  // namespace

void register_frames(uint64_t start, CfiReader& cfi) {
  if (start == 0 || section_at(start) != nullptr) return;
  const Span bounds{start, readable_end_of_section(start)};
  Span code{~0ULL, 0};
  for (uint64_t entry = start; entry < bounds.end; entry = next_entry(entry)) {
    const Span function = cfi.function_of(entry, bounds);
    if (function.start == 0 || function.start >= function.end) continue;
    code = {std::min(code.start, function.start), std::max(code.end, function.end)};
  }
  RegisteredSection* section = code.start < code.end ? claim_section(start) : nullptr;
  if (section == nullptr) return;
  section->end.store(bounds.end);
  section->code_start.store(code.start);
  section->code_bytes.store(code.size());
}

void deregister_frames(uint64_t start) {
  RegisteredSection* section = start == 0 ? nullptr : section_at(start);
  if (section == nullptr) return;
  const Range code{section->code_start.load(), section->code_bytes.exchange(0)};
  if (section->is_in_rule_cache.exchange(false)) rule_cache.forget(code);
  section->start.store(0);
}

void forget_registered_frames() {
  for (const RegisteredSection& section : registered_sections()) deregister_frames(section.start.load());
  registered_used.store(0);
}

bool find_registered_row(uint64_t address, CfiReader& cfi) {
  for (RegisteredSection& section : registered_sections()) {
    const uint64_t code_bytes = section.code_bytes.load();
    if (!Range{section.code_start.load(), code_bytes}.contains(address)) continue;
    const Span bounds{section.start.load(), section.end.load()};
    if (bounds.start == 0 || !is_still_mapped(bounds)) continue;
    for (uint64_t entry = bounds.start; entry + sizeof(uint32_t) <= bounds.end; entry = next_entry(entry)) {
      if (!cfi.function_of(entry, bounds).contains(address)) continue;
      section.is_in_rule_cache.store(true);
      return cfi.find_in(entry, bounds, address);
    }
  }
  return false;
}

}  // namespace tinyprof::agent
