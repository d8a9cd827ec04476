#include "runner/scan/scanner.h"

#include <memory>

#include "runner/base/messages.h"
#include "runner/scan/class_names.h"
#include "runner/scan/lost_structures.h"
#include "runner/scan/retainers.h"
#include "shared/arch/arch.h"
#include "shared/attribution/glibc_files.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"

namespace tinyprof::runner {
namespace {

// Each thread may have a free under way, and its signal handlers too.
constexpr size_t overlaps_for_each_thread = 8;

// Their own use of these functions says nothing of the program.
bool is_programs(const CodeMap::Loaded& module, const CodeMap& code) {
  return module.role != CodeMap::Role::libc && module.role != CodeMap::Role::loader &&
         !is_allocator_file(module.path) && !code.is_agent(module.extent.start);
}

// An object lives while its count of references says so, and Python drops its last pointer to many that it has made
// immortal. So no small object is ever called lost, nor anything that one points to.
void add_python_objects(const BlockIndex& blocks, std::vector<Root>& roots) {
  Root root{ledger::RootKind::mapping, "Python's small objects"};
  blocks.for_each([&](const HeapBlock& block) {
    if (block.maker == HeapBlock::pymalloc) root.words.push_back(block.address);
  });
  if (!root.words.empty()) roots.push_back(std::move(root));
}

// From glibc 2.43, the main thread keeps its id when it ends.
void notice_ended_main_thread(std::vector<GlibcThread>& known, const std::vector<StillThread>& living) {
  for (GlibcThread& thread : known) {
    if (thread.state == GlibcThread::State::running && thread.stack_block.size() == 0 &&
        std::ranges::count(living, thread.descriptor, &StillThread::thread_pointer) == 0) {
      thread.state = GlibcThread::State::unjoined;
    }
  }
}

struct OtherHeaps {
  bool has_built_in = false;
  unsigned allocator_libraries = 0;
  // What an allocator takes from malloc during a call is part of that call, and no recorded block. An unknown one may
  // carve anything from it. One that is loaded late may make pthread_setspecific allocate the table for 32 keys.
  bool may_call_malloc = false;
};

OtherHeaps other_heaps_in(const CodeMap& code) {
  OtherHeaps heaps;
  for (const CodeMap::Loaded& module : code.loaded()) {
    if (module.role == CodeMap::Role::library && is_allocator_file(module.path)) ++heaps.allocator_libraries;
    const auto family = code.built_in_allocator(module.number);
    if (!family) continue;
    heaps.has_built_in = true;
    heaps.may_call_malloc |= family == ledger::AllocatorFamily::other || module.role != CodeMap::Role::executable;
  }
  return heaps;
}

SlackByAddress slack_of(const std::string& allocator, const OtherHeaps& others, const MappingOwners::Pages& pages) {
  if (!others.has_built_in) {
    if (others.allocator_libraries == 0 && is_libc(allocator)) return {Slack::glibc};
    if (others.allocator_libraries == 1 && allocator.find("libjemalloc") != std::string::npos) return {Slack::jemalloc};
  }
  return {Slack::unknown, pages.glibcs, pages.jemallocs};
}

}  // namespace

std::vector<GlibcThread> glibc_threads_of(const proc::RemoteMemory& memory, const CodeMap& code) {
  // Only a glibc before 2.34 needs more than the first.
  std::vector<uint64_t> modules{code.libc_start()};
  for (const CodeMap::Loaded& module : code.loaded()) modules.push_back(arch::page_floor(module.extent.start));
  return glibc_threads(memory, find_thread_lists(memory, modules));
}

struct Scanner::Findings {
  ledger::ScanNote note;
  ledger::LostBlocks lost;
  std::unique_ptr<ProcessMemory> memory;
  std::shared_ptr<HeapGraph> graph;
  bool kernel_hides_pointers = false;
};

Scanner::Scanner(const ledger::ProcessNote& process, uint64_t start_ns, EventStream& events, const CodeMap& code,
                 const StackTree& stacks, HeapEvents& heap, ImageSymbolizer& names)
    : process_(process),
      events_(events),
      code_(code),
      stacks_(stacks),
      heap_(heap),
      names_(names),
      built_in_(code, names),
      owners_(process, start_ns, code, stacks, built_in_) {}

// What an allocator allocates for itself, it keeps in memory that is no root.
void Scanner::add_allocators_own_blocks(const SortedBlocks& blocks, std::vector<Root>& roots) const {
  for (const CodeMap::Loaded& module : code_.loaded()) {
    std::vector<bool> through_allocator;
    if (module.role == CodeMap::Role::library && is_allocator_file(module.path)) {
      through_allocator =
          stacks_.stacks_through({module.extent.start + module.shift, module.extent.end + module.shift});
    } else if (built_in_.has_known_family({module.role, module.number})) {
      through_allocator.resize(stacks_.count() + 1);
      for (uint32_t stack = 1; stack <= stacks_.count(); ++stack)
        through_allocator[stack] =
            built_in_.is_in(&BuiltInAllocators::Symbols::functions, stacks_.leaf_of(stack).address);
    } else {
      continue;
    }
    Root& root = roots.emplace_back(Root{ledger::RootKind::mapping, std::string(module.path)});
    for (BlockNumber block = 0; block < blocks.count(); ++block) {
      if (through_allocator[blocks.stack(block)]) root.words.push_back(blocks.span(block).start);
    }
  }
}

void Scanner::read_process(const ScanRequest& request, const std::vector<StillThread>& threads, Findings& findings) {
  request.check_ledger();
  findings.memory = std::make_unique<ProcessMemory>(threads.front().id);
  ProcessMemory& memory = *findings.memory;
  SortedBlocks blocks(heap_.blocks(), heap_.cookie_stacks());
  if (blocks.overlapped().size() > overlaps_for_each_thread * threads.size()) {
    throw Error("NotScanned", "blocks were freed by calls that were not seen");
  }

  std::vector<GlibcThread> known_threads = glibc_threads_of(memory.remote(), code_);
  for (const auto& [stack, live] : heap_.live_at(blocks_of_unjoined_threads(known_threads))) {
    findings.note.unjoined.push_back({stack, live.bytes, live.blocks});
  }
  for (const GlibcThread& thread : known_threads) {
    if (thread.state == GlibcThread::State::unjoined) findings.note.unjoined_stack_bytes += thread.stack_block.size();
  }

  notice_ended_main_thread(known_threads, threads);

  const OtherHeaps others = other_heaps_in(code_);
  const MappingOwners::Pages pages = owners_.pages(blocks);
  // A module imports nothing of an allocator that is built into it.
  symbols::MemoryHabits habits{.asks_usable_size = others.has_built_in};
  for (const CodeMap::Loaded& module : code_.loaded()) {
    if (is_programs(module, code_)) habits |= names_.habits_of(module.number);
  }
  const bool is_moving = std::ranges::any_of(threads, [](auto& thread) { return thread.facts.moves_under_way != 0; });
  const KernelPointers kernel = kernel_pointers_of(memory.reader());
  findings.kernel_hides_pointers = kernel.some_are_hidden;
  std::vector<Root> roots =
      find_roots(memory, {.code = code_,
                          .pages = pages,
                          .built_in = built_in_,
                          .blocks = blocks,
                          .threads = threads,
                          .glibc_threads = known_threads,
                          .kernel = kernel,
                          .agent_memory = request.agent_memory(memory.reader(), memory.mappings()),
                          .origin = process_.origin,
                          .has_unknown_blocks = is_moving ||
                                                (process_.origin == Origin::exec && heap_.has_freed_unknown_block()) ||
                                                (others.may_call_malloc && !is_libc(process_.allocator)),
                          .glibc_has_unknown_blocks = others.may_call_malloc,
                          .uses_fibers = habits.uses_fibers});
  add_allocators_own_blocks(blocks, roots);
  if (has_python_) add_python_objects(heap_.blocks(), roots);

  const SlackByAddress slack = habits.asks_usable_size ? slack_of(process_.allocator, others, pages) : SlackByAddress{};
  findings.graph = std::make_shared<HeapGraph>(std::move(blocks), std::move(roots), memory, code_, slack);
  memory.check_still_there();
}

void Scanner::judge(const ScanRequest& request, Findings& findings) {
  HeapGraph& graph = *findings.graph;
  ledger::ScanNote& note = findings.note;
  const std::vector<bool> reachable = find_reachable(graph);
  for (BlockNumber block = 0; block < graph.blocks.count(); ++block) {
    (reachable[block] ? note.reachable_bytes : note.lost_bytes) += graph.blocks.span(block).size();
    ++(reachable[block] ? note.reachable_blocks : note.lost_blocks);
  }
  if (note.lost_blocks != 0 && findings.kernel_hides_pointers) {
    throw Error("NotScanned", "it has io_uring requests under way, and the kernel does not show what they point to");
  }
  note.number = scans_ + 1;
  note.cause = request.cause;
  note.with_retainers = request.mode == ScanMode::retainers;
  if (note.lost_blocks == 0 && !note.with_retainers) return;

  ClassNames classes(graph, note.with_retainers ? nullptr : &reachable, findings.memory->remote(), code_);
  if (note.lost_blocks != 0) findings.lost = group_lost_blocks(graph, reachable);
  if (classes.empty() && !note.with_retainers) return;
  names_.add_notes([classes = std::move(classes), number = note.number,
                    kept = note.with_retainers ? std::move(findings.graph)
                                               : nullptr](const ImageSymbolizer::VariableAt& variable_at) mutable {
    ledger::ScanNames names{classes.names(variable_at), {}, {}};
    try {
      if (const std::shared_ptr<HeapGraph> last_use = std::move(kept)) add_retainers(*last_use, variable_at, names);
    } catch (const std::bad_alloc&) {
      complain("OutOfMemory: the scan's retainers could not be found; its other figures are not affected");
      return std::vector<ledger::Note>();
    }
    return notes_of(number, names);
  });
}

ledger::ScanNote Scanner::scan(const ScanRequest& request) {
  Findings findings;
  // The ledger's own errors, such as a full disk, are no reason for a missing scan: they end the recording.
  std::exception_ptr ledger_failure;
  ProcessToHold process = request.process;
  process.catch_up = [&] {
    try {
      return request.process.catch_up();
    } catch (const std::exception&) {
      ledger_failure = std::current_exception();
      throw;
    }
  };
  built_in_.wait();
  try {
    const uint64_t start_ns = monotonic_ns();
    // After `exit` has run the destructors, the other threads should not get more time than they have without us.
    const bool goes_on = request.cause != ledger::ScanCause::exit;
    with_still_threads(process, [&](const auto& threads) {
      read_process(request, threads, findings);
      if (!goes_on) judge(request, findings);
    });
    findings.note.pause_ns = monotonic_ns() - start_ns;
    if (goes_on) judge(request, findings);
  } catch (const std::exception& error) {
    if (ledger_failure) std::rethrow_exception(ledger_failure);
    const auto* named = dynamic_cast<const Error*>(&error);
    throw Error("NotScanned", named != nullptr ? named->cause() : "tinyprof-run had no memory for the scan");
  }
  ++scans_;
  for (ledger::Note& note : notes_of(findings.note, findings.lost)) events_.add_note(std::move(note));
  return findings.note;
}

}  // namespace tinyprof::runner
