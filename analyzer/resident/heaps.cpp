#include "analyzer/resident/heaps.h"

#include <algorithm>

#include "shared/attribution/allocator_symbols.h"
#include "shared/attribution/glibc_files.h"

namespace tinyprof::analyzer {
namespace {

Allocator model_of(ledger::AllocatorFamily family) {
  switch (family) {
    case ledger::AllocatorFamily::jemalloc: return Allocator::jemalloc;
    case ledger::AllocatorFamily::tcmalloc: return Allocator::tcmalloc;
    case ledger::AllocatorFamily::mimalloc: return Allocator::mimalloc;
    default: return Allocator::other;
  }
}

}  // namespace

void Heaps::learn(const ledger::ProcessNote& process) {
  executable_ = process.executable;
  malloc_module_ = process.allocator;
  of_malloc_ = allocator_in(process.allocator);
}

void Heaps::learn(const ledger::ModuleNote& module) {
  // The first module is the executable.
  if (executable_extent_.size() == 0) {
    executable_extent_ = {module.start, module.end};
    if (malloc_module_ == executable_) malloc_module_ = module.path;
    executable_ = module.path;
  }
  // The loader's name for a library and that of its file may differ, so the library of malloc is known by its kind.
  const Allocator allocator = allocator_in(module.path);
  if (allocator == Allocator::glibc || allocator == Allocator::other) return;
  if (allocator == of_malloc_ && malloc_module_ != executable_) malloc_module_ = module.path;
  add(module.path, allocator);
}

void Heaps::learn(const ledger::BuiltInAllocatorNote& note) {
  const Allocator allocator = model_of(note.family);
  add(note.module, allocator);
  if (note.module != executable_ || allocator != Allocator::other) return;
  possible_static_heap_ = executable_extent_;
  has_own_new_ = note.module != malloc_module_;
}

void Heaps::add(const std::string& module, Allocator allocator) {
  by_module_[module] = allocator;
  if (module == malloc_module_) {
    of_malloc_ = allocator;
  } else {
    second_ = second_.value_or(allocator) == allocator ? allocator : Allocator::other;
  }
}

Allocator Heaps::of_unseen_pages() const {
  return of_malloc_ == Allocator::glibc ? second_.value_or(of_malloc_) : of_malloc_;
}

PageCaller Heaps::caller_of(const ledger::Event& page_operation, const ReplayResult& ledger) {
  const StackIndex stack = ledger.stacks.find(page_operation.stack_id);
  const auto [entry, added] = callers_.try_emplace(stack, PageCaller{.stack = stack});
  PageCaller& caller = entry->second;
  if (!added || ledger.stacks[stack].leaf == 0) return caller;
  const auto is_in_libc = [&](uint64_t address) { return is_libc(ledger.names.module_identity(address)); };
  caller.address = ledger.stacks.site(stack);
  // Any allocator may move the break through libc's sbrk.
  if (page_operation.call == Call::brk && is_in_libc(caller.address))
    caller.address = ledger.stacks.tree()[ledger.stacks.caller_node(stack)].address;
  caller.is_libc = is_in_libc(caller.address);
  return caller;
}

Allocator Heaps::allocator_of(const PageOwner& owner, const ReplayResult& ledger) const {
  if (owner.caller.is_libc) return Allocator::glibc;
  const ledger::ModuleNote* module = ledger.names.module(owner.caller.address);
  if (module == nullptr) return of_malloc_;
  if (const auto known = by_module_.find(module->path); known != by_module_.end()) return known->second;
  // The others let a program supply their pages. glibc does not, so these are some library's own operator new's.
  return of_malloc_ == Allocator::glibc && owner.use == PageOwner::Use::heap ? Allocator::other : of_malloc_;
}

bool Heaps::is_allocators_own(const PageOwner& owner, const ReplayResult& ledger) const {
  if (by_module_.empty() || owner.use != PageOwner::Use::mapping) return false;
  const auto [entry, added] = passes_page_mapper_.try_emplace(owner.caller.stack, false);
  if (!added) return entry->second;
  std::vector<uint64_t> frames = ledger.stacks.frames(owner.caller.stack);
  frames.resize(std::min(frames.size(), frames_to_page_mapper));
  entry->second = std::ranges::any_of(frames, [&](uint64_t address) {
    return by_module_.contains(ledger.names.module_path(address)) &&
           std::ranges::any_of(ledger.names.known_frames(address), is_page_mapper, &ledger::SourceFrame::function);
  });
  return entry->second;
}

}  // namespace tinyprof::analyzer
