#include "runner/processes/unjoined_threads.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "shared/proc/process.h"
#include "shared/proc/remote_module.h"

namespace tinyprof::runner {

std::vector<uint64_t> blocks_of_unjoined_threads(pid_t pid, uint64_t libc) {
  constexpr size_t max_threads = 1 << 22;   // The kernel's limit on ids. A list that is being changed may be a loop.
  constexpr uint64_t dtv_entry_bytes = 16;  // A thread points at the second.

  const proc::RemoteMemory memory(proc::open(pid, "mem"));
  const auto module = proc::RemoteModule::at(memory, libc);
  if (!module || memory.get<bool>(module->find("__libc_single_threaded").start).value_or(true)) return {};

  // Each of these symbols describes a field as its bits, its number of elements and its offset.
  const auto offset_of = [&](std::string_view field) {
    const Span descriptor = module->find(fmt::format("_thread_db_{}", field));
    return memory.get<uint32_t>(descriptor.start + 2 * sizeof(uint32_t));
  };
  const uint64_t loader_state = memory.word(module->find("__nptl_rtld_global").start);
  const auto link = offset_of("pthread_list");
  const auto id = offset_of("pthread_tid");
  const auto dtv = offset_of("pthread_dtvp");
  std::vector<uint64_t> blocks;
  for (const auto list : {offset_of("rtld_global__dl_stack_used"), offset_of("rtld_global__dl_stack_user")}) {
    if (loader_state == 0 || !list || !link || !id || !dtv) break;
    const uint64_t head = loader_state + *list;
    uint64_t entry = memory.word(head);
    for (size_t count = 0; entry != 0 && entry != head && count < max_threads; ++count, entry = memory.word(entry)) {
      // The kernel clears the id when the thread ends.
      const uint64_t thread = entry - *link;
      if (memory.get<pid_t>(thread + *id) == 0) blocks.push_back(memory.word(thread + *dtv) - dtv_entry_bytes);
    }
  }
  std::ranges::sort(blocks);
  blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
  return blocks;
}

}  // namespace tinyprof::runner
