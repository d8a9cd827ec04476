#include "runner/scan/roots.h"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "runner/ptrace/arch.h"
#include "shared/base/text.h"
#include "shared/proc/process.h"
#include "shared/proc/remote_module.h"

namespace tinyprof::runner {
namespace {

using ledger::RootKind;

class RootFinder {
 public:
  RootFinder(ProcessMemory& memory, const RootFacts& facts) : memory_(memory), facts_(facts) {}

  // Each step overrides those before it.
  std::vector<Root> find() {
    add_mappings();
    add_modules();
    for (const Span span : facts_.agent_memory) exclude(span);
    for (const GlibcThread& thread : facts_.glibc_threads) add_ended_thread(thread);
    for (const StillThread& thread : facts_.threads) add_thread(thread);
    for (const StillThread& thread : facts_.threads) exclude_dead_frames(thread);
    roots_[root(RootKind::kernel, "epoll data")].words = facts_.kernel.epoll_data;
    roots_[root(RootKind::kernel, "a timer's value")].words = facts_.kernel.timer_values;
    roots_[root(RootKind::kernel, "data in a pipe")].words = facts_.kernel.pipe_words;
    for (const auto& [start, range] : ranges_.ranges()) append(roots_[range.value].spans, {start, range.end});
    return std::move(roots_);
  }

 private:
  uint32_t root(RootKind kind, const std::string& name) {
    const auto [entry, added] = numbers_.try_emplace({kind, name}, roots_.size());
    if (added) roots_.push_back({kind, name});
    return entry->second;
  }
  void assign(Span span, uint32_t root) { ranges_.assign(span.start, span.size(), root); }
  void exclude(Span span) { ranges_.erase(span.start, span.size()); }

  void add_mappings() {
    const uint32_t anonymous = root(RootKind::mapping, "anonymous mapping");
    const uint32_t unknown =
        facts_.origin == Origin::exec
            ? anonymous
            : root(RootKind::earlier_heap, fmt::format("memory from before the {}", name_of(facts_.origin)));
    const auto add_allocators = [&](Span piece) { assign(piece, root(RootKind::mapping, "the allocator's pages")); };
    for (const proc::Mapping& mapping : memory_.mappings()) {
      const Span span{mapping.start, mapping.end};
      // The kernel gives anonymous memory from the pool of huge pages a file, as with glibc.malloc.hugetlb=2.
      if (mapping.inode != 0 && mapping.path != "/anon_hugepage") {
        assign(span, mapping.path == "/dev/zero" ? anonymous : root(RootKind::mapping, mapping.path));
        continue;
      }
      assign(span, unknown);
      each_within(facts_.pages.programs, span, [&](Span piece) { assign(piece, anonymous); });
      each_within(facts_.pages.allocators, span,
                  [&](Span piece) { facts_.has_unknown_blocks ? add_allocators(piece) : exclude(piece); });
      if (facts_.glibc_has_unknown_blocks) each_within(facts_.pages.glibcs, span, add_allocators);
    }
  }

  // Those of its file, and its zero-filled data. A gap between its segments may hold any other mapping.
  [[nodiscard]] std::vector<const proc::Mapping*> parts_of(Span extent) const {
    std::vector<const proc::Mapping*> parts;
    const proc::Mapping* const first = memory_.mapping_at(extent.start);
    if (first == nullptr) return parts;
    for (const proc::Mapping& part : std::span(first, std::to_address(memory_.mappings().end()))) {
      if (part.start >= extent.end) break;
      if (part.inode == first->inode || (part.inode == 0 && parts.back()->end == part.start)) parts.push_back(&part);
    }
    return parts;
  }

  void add_modules() {
    for (const CodeMap::Loaded& module : facts_.code.loaded()) {
      const std::vector<const proc::Mapping*> parts = parts_of(module.extent);
      std::vector<Span> own;
      for (const proc::Mapping* part : parts)
        append(own, {part->start, std::min(part->end, arch::page_ceil(module.extent.end))});
      // An allocator's variables point to blocks that were freed, and to the start of its runs of blocks.
      const bool is_allocator = module.role == CodeMap::Role::library && is_allocator_file(module.path);
      if (is_allocator && !facts_.glibc_threads.empty()) note_allocators_storage(arch::page_floor(module.extent.start));
      if (is_allocator || facts_.code.is_agent(module.extent.start)) {
        for (const Span span : own) exclude(span);
        continue;
      }
      roots_.push_back({RootKind::module_data, std::filesystem::path(module.path).filename(), {}, {}, module.shift});
      const auto number = static_cast<uint32_t>(roots_.size() - 1);
      for (const Span span : own) assign(span, number);
      exclude_built_in_caches(module, own);
      for (const proc::Mapping* part : parts) {
        const bool is_data = part->inode != 0 && part->permissions.starts_with("rw");
        if (module.role == CodeMap::Role::libc && is_data) exclude_main_arena({part->start, part->end});
      }
    }
  }

  // Its relocations give the offset of its thread-local storage from a thread pointer.
  void note_allocators_storage(uint64_t start) {
    const auto module = proc::RemoteModule::at(memory_.remote(), start);
    const Elf64_Phdr* storage = module ? module->segment(PT_TLS) : nullptr;
    if (!module || storage == nullptr) return;
    for (const Elf64_Rela& relocation : module->relocations()) {
      if (relocation.r_info != attach::tls_offset_relocation) continue;
      const uint64_t offset = memory_.remote().word(module->bias() + relocation.r_offset) - relocation.r_addend;
      allocators_storage_.push_back({offset, offset + storage->p_memsz});
    }
  }

  // The rest of the module's variables and thread-local storage may be the program's.
  void exclude_built_in_caches(const CodeMap::Loaded& module, std::span<const Span> own) {
    const BuiltInAllocators::Symbols& symbols = facts_.built_in.symbols_of(module.number);
    const uint64_t bias = module.extent.start - facts_.code.place_of(module.extent.start + module.shift).file_address;
    for (const Span cache : symbols.caches)
      each_within(own, {cache.start + bias, cache.end + bias}, [&](Span piece) { exclude(piece); });
    if (symbols.thread_caches.empty() || module.role != CodeMap::Role::executable) return;
    const auto image = proc::RemoteModule::at(memory_.remote(), arch::page_floor(module.extent.start));
    const Elf64_Phdr* storage = image ? image->segment(PT_TLS) : nullptr;
    if (storage == nullptr) return;
    const uint64_t offset = attach::executables_tls_offset(*storage);
    for (const Span cache : symbols.thread_caches)
      allocators_storage_.push_back({offset + cache.start, offset + cache.end});
  }

  // glibc's arena points to the headers of free chunks, and a header is also the last 8 bytes of the block before it.
  // The arena has no exported symbol, but it ends in bins, of which an empty one points to itself twice, and the last
  // is always empty.
  void exclude_main_arena(Span data) {
    constexpr uint64_t word = sizeof(uint64_t);
    constexpr uint64_t bins_and_top = (2 * 127 + 2) * word;
    constexpr uint64_t fast_bins = 10;
    uint64_t end = 0;
    uint64_t previous = 0;
    memory_.each_run(
        data, [] { return 0; },
        [&](uint64_t address, std::span<const uint64_t> words) {
          for (const uint64_t value : words) {
            if (value == std::exchange(previous, value) && value == address - 3 * word) end = address + word;
            address += word;
          }
        });
    if (end == 0) return;
    exclude({end - bins_and_top, end});
    // From 2.43 there are no fast bins, and other variables there.
    uint64_t slot = end - bins_and_top - fast_bins * word;
    for (const uint64_t value : memory_.remote().array<uint64_t>(slot, fast_bins)) {
      const BlockNumber block = facts_.blocks.first_from(value);
      if (block == facts_.blocks.count() || facts_.blocks.span(block).start != value) exclude({slot, slot + word});
      slot += word;
    }
  }

  void add_ended_thread(const GlibcThread& thread) {
    if (thread.state == GlibcThread::State::running) return;
    if (thread.stack_block.size() == 0) return exclude_ended_main_thread(thread);
    // A forked child's cache has the stacks of its parent's threads, whose variables it may go on using.
    if (facts_.origin == Origin::fork && !contains(facts_.pages.programs, thread.stack_block.start)) return;
    const bool is_cached = thread.state == GlibcThread::State::cached;
    exclude(thread.stack_block);
    const Span kept = is_cached ? Span{thread.dtv_slot, thread.dtv_slot + sizeof(uint64_t)}
                                : Span{end_of_frames(memory_.remote(), thread), thread.stack_block.end};
    assign(kept, root(RootKind::thread,
                      is_cached ? "the stacks that glibc keeps for new threads" : "threads that were never joined"));
    // jemalloc leaves pointers to the thread's cache there, whose memory goes to other blocks.
    for (const Span storage : allocators_storage_)
      exclude({thread.descriptor + storage.start, thread.descriptor + storage.end});
  }

  // Above its frames lie the arguments and the environment.
  void exclude_ended_main_thread(const GlibcThread& thread) {
    const auto stack = std::ranges::find(memory_.mappings(), "[stack]", &proc::Mapping::path);
    const std::vector<CodeMap::Loaded> modules = facts_.code.loaded();
    const auto loader = std::ranges::find(modules, CodeMap::Role::loader, &CodeMap::Loaded::role);
    if (thread.state != GlibcThread::State::unjoined || stack == memory_.mappings().end() || loader == modules.end())
      return;
    const auto module = proc::RemoteModule::at(memory_.remote(), loader->extent.start);
    const uint64_t frames_end = module ? memory_.remote().word(module->find("__libc_stack_end").start) : 0;
    const auto runs_there = [&](const StillThread& other) {
      return memory_.mapping_at(other.lowest_live_address) == &*stack;
    };
    if (memory_.mapping_at(frames_end) == &*stack && std::ranges::none_of(facts_.threads, runs_there)) {
      exclude({stack->start, frames_end});
    }
  }

  // Empty if the thread is on a stack of the program's own making, of which we do not know the bounds.
  [[nodiscard]] Span stack_of(const StillThread& thread) {
    if (stack_blocks_.empty()) {
      for (const GlibcThread& known : facts_.glibc_threads) stack_blocks_[known.descriptor] = known.stack_block;
    }
    if (const auto known = stack_blocks_.find(thread.thread_pointer);
        known != stack_blocks_.end() && known->second.size() != 0) {
      return known->second;
    }
    const proc::Mapping* mapping = memory_.mapping_at(thread.lowest_live_address);
    return mapping != nullptr && mapping->path == "[stack]" ? Span{mapping->start, mapping->end} : Span{};
  }

  void add_thread(const StillThread& thread) {
    const std::string name = proc::read(memory_.reader(), fmt::format("task/{}/comm", thread.id)).value_or("");
    const uint32_t number = root(RootKind::thread, fmt::format("thread {} ({})", thread.id, trim(name)));
    roots_[number].words = thread.registers;
    const Span stack = stack_of(thread);
    assign(stack, number);
    if (stack.contains(thread.thread_pointer)) return;
    // The main thread's thread-local storage is somewhere in this part of a mapping that the loader made.
    const auto range = ranges_.first_ending_after(thread.thread_pointer);
    if (range != ranges_.ranges().end() && range->first <= thread.thread_pointer &&
        roots_[range->second.value].kind != RootKind::module_data) {
      constexpr uint64_t usual_storage_bytes = 16 << 10;
      assign({std::max(range->first, thread.thread_pointer - usual_storage_bytes),
              std::min(range->second.end, arch::page_ceil(thread.thread_pointer))},
             number);
    }
  }

  // The stack of a fiber or of a signal handler may be a variable in the thread's stack, with live frames below it.
  void exclude_dead_frames(const StillThread& thread) {
    const Span stack = stack_of(thread);
    const uint64_t lowest = thread.lowest_live_address;
    if (!stack.contains(lowest) || thread.facts.is_on_signal_stack(lowest) ||
        (facts_.uses_fibers && thread.may_be_on_fiber))
      return;
    exclude({stack.start, lowest});
  }

  ProcessMemory& memory_;
  const RootFacts& facts_;
  std::vector<Root> roots_;
  std::map<std::pair<RootKind, std::string>, uint32_t> numbers_;
  RangeMap<uint32_t> ranges_;
  std::map<uint64_t, Span> stack_blocks_;  // By thread pointer.
  std::vector<Span> allocators_storage_;   // Relative to a thread pointer.
};

}  // namespace

std::vector<Root> find_roots(ProcessMemory& memory, const RootFacts& facts) { return RootFinder(memory, facts).find(); }

}  // namespace tinyprof::runner
