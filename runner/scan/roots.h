// Decides which of a process's memory a scan starts from. Whatever is not known to be dead is a root, since a block
// that is wrongly called lost is the worst error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runner/events/code_map.h"
#include "runner/glibc/glibc_threads.h"
#include "runner/scan/kernel_pointers.h"
#include "runner/scan/mapping_owners.h"
#include "runner/scan/process_memory.h"
#include "runner/scan/still_threads.h"
#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::runner {

struct Root {
  ledger::RootKind kind;
  std::string name;
  std::vector<Span> spans = {};      // Live blocks that lie in them are not part of the root.
  std::vector<uint64_t> words = {};  // Those that are not in the process's memory, such as registers.
  uint64_t ledger_shift = 0;         // For a module: what turns its addresses into the ledger's.
};

struct RootFacts {
  const CodeMap& code;
  const MappingOwners::Pages& pages;
  const BuiltInAllocators& built_in;
  const SortedBlocks& blocks;
  const std::vector<StillThread>& threads;
  const std::vector<GlibcThread>& glibc_threads;
  const KernelPointers& kernel;
  std::vector<Span> agent_memory;
  Origin origin;
  bool has_unknown_blocks;        // They may lie anywhere among the allocator's pages, which are then a root too.
  bool glibc_has_unknown_blocks;  // The same for its pages alone.
  bool uses_fibers;
};

std::vector<Root> find_roots(ProcessMemory& memory, const RootFacts& facts);

}  // namespace tinyprof::runner
