#include "runner/scan/glibc_threads.h"

#include <fmt/core.h>

#include <algorithm>

#include "shared/arch/arch.h"
#include "shared/proc/remote_module.h"

namespace tinyprof::runner {
namespace {

constexpr size_t max_threads = 1 << 22;  // The kernel's limit on ids. A list that is being changed may be a loop.

struct DtvEntry {
  uint64_t storage;  // In the entry before the one that a thread points at, the number of modules.
  uint64_t to_free;
};

struct ListLinks {
  uint64_t next;
  uint64_t previous;
};

// The debuggers' symbols do not say where the block's address and size are. They are the two neighbouring words that
// describe a range with the descriptor at its top.
Span stack_block_in(const std::vector<uint64_t>& words, uint64_t descriptor) {
  const uint64_t end = descriptor + words.size() * sizeof(uint64_t);
  for (size_t index = 0; index + 1 < words.size(); ++index) {
    const Span block{words[index], words[index] + words[index + 1]};
    if (block.start != 0 && block.start < descriptor && words[index + 1] < block.start &&
        block.end - end < arch::page_size) {
      return block;
    }
  }
  return {};
}

}  // namespace

std::vector<GlibcThread> glibc_threads(const proc::RemoteMemory& memory, uint64_t libc) {
  const auto module = proc::RemoteModule::at(memory, libc);
  if (!module || memory.get<bool>(module->find("__libc_single_threaded").start).value_or(true)) return {};

  // Each of these symbols describes a field as its bits, its number of elements and its offset.
  const auto offset_of = [&](std::string_view field) {
    const Span descriptor = module->find(fmt::format("_thread_db_{}", field));
    return memory.get<uint32_t>(descriptor.start + 2 * sizeof(uint32_t));
  };
  const uint64_t loader_state = memory.word(module->find("__nptl_rtld_global").start);
  const auto bytes = memory.get<uint32_t>(module->find("_thread_db_sizeof_pthread").start);
  const auto link = offset_of("pthread_list");
  const auto id = offset_of("pthread_tid");
  const auto dtv = offset_of("pthread_dtvp");
  const auto used = offset_of("rtld_global__dl_stack_used");
  const auto user = offset_of("rtld_global__dl_stack_user");
  if (loader_state == 0 || !bytes || !link || !id || !dtv || !used || !user) return {};

  std::vector<GlibcThread> threads;
  const uint64_t cache = *user + sizeof(ListLinks);
  for (const uint64_t list : {uint64_t{*used}, uint64_t{*user}, cache}) {
    const uint64_t head = loader_state + list;
    uint64_t previous = head;
    for (uint64_t entry = memory.word(head); entry != head && threads.size() < max_threads;) {
      const auto links = memory.get<ListLinks>(entry);
      if (!links || links->previous != previous) break;
      GlibcThread& thread = threads.emplace_back();
      thread.descriptor = entry - *link;
      thread.stack_block =
          stack_block_in(memory.array<uint64_t>(thread.descriptor, *bytes / sizeof(uint64_t)), thread.descriptor);
      thread.dtv_slot = thread.descriptor + *dtv;
      thread.dtv_block = memory.word(thread.dtv_slot) - sizeof(DtvEntry);
      // The kernel clears the id when the thread ends, and a join then makes it -1.
      const pid_t thread_id = memory.get<pid_t>(thread.descriptor + *id).value_or(1);
      if (thread_id <= 0 && list == cache) thread.state = GlibcThread::State::cached;
      if (thread_id == 0 && list != cache) thread.state = GlibcThread::State::unjoined;
      previous = std::exchange(entry, links->next);
    }
  }
  return threads;
}

uint64_t end_of_frames(const proc::RemoteMemory& memory, const GlibcThread& thread) {
  uint64_t end = thread.descriptor;
  for (const DtvEntry& entry :
       memory.array<DtvEntry>(thread.dtv_block + 2 * sizeof(DtvEntry), memory.word(thread.dtv_block))) {
    if (thread.stack_block.contains(entry.storage)) end = std::min(end, entry.storage);
  }
  return end;
}

std::vector<uint64_t> blocks_of_unjoined_threads(const std::vector<GlibcThread>& threads) {
  std::vector<uint64_t> blocks;
  for (const GlibcThread& thread : threads) {
    if (thread.state == GlibcThread::State::unjoined) blocks.push_back(thread.dtv_block);
  }
  std::ranges::sort(blocks);
  blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
  return blocks;
}

}  // namespace tinyprof::runner
