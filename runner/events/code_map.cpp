#include "runner/events/code_map.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "shared/arch/arch.h"
#include "shared/attribution/glibc_files.h"
#include "shared/ledger/model/python_frames.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t generation = arch::address_limit;                     // Above every address of a process.
constexpr uint64_t module_shift_limit = ledger::python_addresses.start;  // Modules are shifted by less.
// Generated code gets the first where a library or other such code has been, and the next each time that it is
// replaced.
constexpr uint64_t first_generated_shift = ledger::python_addresses.end;
constexpr uint64_t last_generated_shift = (1ULL << 63) - generation;

CodeMap::Role role_of_library(std::string_view module) {
  if (is_loader(module)) return CodeMap::Role::loader;
  return is_libc(module) ? CodeMap::Role::libc : CodeMap::Role::library;
}

}  // namespace

struct CodeMap::Wanted : absl::flat_hash_set<uint64_t> {};

CodeMap::CodeMap(EventStream& events, ImageSymbolizer& names)
    : wanted_(std::make_unique<Wanted>()), events_(events), names_(names) {}
CodeMap::~CodeMap() = default;

void CodeMap::load(ledger::ModuleNote module, bool is_agent) {
  const uint64_t start = module.start;
  const uint64_t end = module.end;
  if (start >= end || end > generation || loaded_by_start_.contains(start)) return;
  if (is_agent) {
    agent_start_ = start;
    agent_size_ = end - start;
  }
  // A library that comes back to its place is the same code, if it has a build id to prove it.
  uint64_t shift = 0;
  for (; is_taken(start + shift, end + shift); shift += generation) {
    if (shift + generation == module_shift_limit) return;
    const auto before = by_ledger_start_.find(start + shift);
    if (before == by_ledger_start_.end() || module.build_id.empty()) continue;
    const ledger::ModuleNote& old = modules_[before->second].note;
    if (old.build_id == module.build_id && old.path == module.path && old.end == end + shift) {
      loaded_by_start_[start] = before->second;
      return;
    }
  }
  if (shift != 0) mark_reused(start, end);
  module.start += shift;
  module.end += shift;
  module.bias += shift;
  loaded_by_start_[start] = by_ledger_start_[module.start] = static_cast<uint32_t>(modules_.size());
  names_.add_module(module);
  events_.note(module);
  const Role role = modules_.empty() ? Role::executable : role_of_library(module.identity());
  modules_.push_back({std::move(module), shift, role});
}

void CodeMap::unload(uint64_t start) {
  const auto entry = loaded_by_start_.extract(start);
  if (!entry) return;
  const Module& module = modules_[entry.mapped()];
  mark_reused(start, module.note.end - module.shift);
}

void CodeMap::set_built_in_allocator(uint64_t start, ledger::AllocatorFamily family) {
  const auto loaded = loaded_by_start_.find(start);
  if (loaded == loaded_by_start_.end() || built_in_allocator(loaded->second)) return;
  Module& module = modules_[loaded->second];
  module.built_in_allocator = family;
  events_.note(ledger::BuiltInAllocatorNote{module.note.path, family});
}

void CodeMap::mark_reused(uint64_t start, uint64_t end) {
  if (reused_size_ != 0) {
    end = std::max(end, reused_start_ + reused_size_);
    start = std::min(start, reused_start_);
  }
  reused_start_ = start;
  reused_size_ = end - start;
}

bool CodeMap::is_taken(uint64_t start, uint64_t end) const {
  const auto next = by_ledger_start_.lower_bound(end);
  return next != by_ledger_start_.begin() && modules_[std::prev(next)->second].note.end > start;
}

uint64_t CodeMap::shift_of(uint64_t address) const {
  if (const auto next = loaded_by_start_.upper_bound(address); next != loaded_by_start_.begin()) {
    const Module& module = modules_[std::prev(next)->second];
    if (address + module.shift < module.note.end) return module.shift;
  }
  if (const auto found = generated_shifts_.find(address); found != generated_shifts_.end()) return found->second;
  return is_taken(address, address + 1) ? first_generated_shift : 0;
}

bool CodeMap::notice_replaced_code() {
  const std::vector<uint64_t> replaced = names_.replaced_generated();
  for (const uint64_t old : replaced) {
    const uint64_t address = old % generation;
    generated_shifts_[address] = std::clamp(old - address + generation, first_generated_shift, last_generated_shift);
    mark_reused(address, address + 1);
  }
  return !replaced.empty();
}

uint64_t CodeMap::current_address(uint64_t address) const {
  const auto found = generated_shifts_.find(address % generation);
  return found != generated_shifts_.end() && is_generated(address) ? found->first + found->second : address;
}

bool CodeMap::is_generated(uint64_t address) const {
  return address < generation ? !is_taken(address, address + 1)
                              : address >= first_generated_shift && address >> 63 == 0;
}

CodeMap::Place CodeMap::place_of(uint64_t address) const {
  if (!is_taken(address, address + 1)) return {};
  const uint32_t number = std::prev(by_ledger_start_.upper_bound(address))->second;
  return {modules_[number].role, number, address - modules_[number].note.bias};
}

std::vector<CodeMap::Loaded> CodeMap::loaded() const {
  std::vector<Loaded> loaded;
  loaded.reserve(loaded_by_start_.size());
  for (const auto& [start, number] : loaded_by_start_) {
    const Module& module = modules_[number];
    loaded.push_back({module.role, number, module.note.path, {start, module.note.end - module.shift}, module.shift});
  }
  return loaded;
}

uint64_t CodeMap::libc_start() const {
  const auto libc = std::ranges::find(modules_, Role::libc, &Module::role);
  return libc == modules_.end() ? 0 : libc->note.start - libc->shift;
}

void CodeMap::want_name(uint64_t address) {
  if (!wanted_->insert(address).second) return;
  if (is_taken(address, address + 1)) {
    names_.want(std::prev(by_ledger_start_.upper_bound(address))->second, address);
  } else if (is_generated(address)) {
    names_.want_generated(address);
  }
}

}  // namespace tinyprof::runner
