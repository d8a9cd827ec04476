// Classifies anonymous memory, which the kernel's list does not: .bss, glibc's arenas, thread stacks and the agent's
// state. It reads a few words of the process's memory for this.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runner/glibc/thread_lists.h"
#include "shared/base/spans.h"
#include "shared/ledger/model/resident_notes.h"
#include "shared/proc/memory.h"
#include "shared/proc/page_map.h"
#include "shared/proc/remote_memory.h"

namespace tinyprof::runner {

// The pages of a group of ThreadWriters. None if the numbers, which come from the process, are implausible.
std::optional<Span> thread_state_at(uint64_t start, uint64_t bytes);

// The process may change or forge all that is read here, so each finding is checked against its mappings.
class AnonymousMemoryClassifier {
 public:
  AnonymousMemoryClassifier(pid_t pid, std::span<const proc::Mapping> mappings);

  // False if /proc/PID/mem was refused; errno then says why.
  explicit operator bool() const { return static_cast<bool>(memory_); }

  // The zero-filled data that follows each program and library, as far as its ELF header says.
  [[nodiscard]] std::vector<Span> statics() const;
  // Reads only pages that are in `present`.
  [[nodiscard]] std::vector<ledger::Snapshot::ArenaHeap> arena_heaps(std::span<const Span> present) const;
  // Looks into each module, so the result is worth keeping.
  [[nodiscard]] std::optional<ThreadLists> thread_lists() const;
  // Those in glibc's lists, and any other memory above a guard that holds the stack pointer of one of these threads.
  // A running thread shows no stack pointer.
  [[nodiscard]] std::vector<Span> stacks(const std::optional<ThreadLists>& lists, std::span<const pid_t> threads,
                                         const proc::PageMap& page_map) const;

  // The agent's private memory for the threads that write to the slot at this address, as its first header says.
  [[nodiscard]] std::optional<Span> thread_state(uint64_t slot) const;

 private:
  [[nodiscard]] Span guarded_stack_at(uint64_t pointer, const proc::PageMap& page_map) const;

  pid_t pid_;
  std::span<const proc::Mapping> mappings_;
  proc::RemoteMemory memory_;
};

}  // namespace tinyprof::runner
