#include "runner/glibc/glibc_threads.h"

#include <algorithm>
#include <utility>

#include "shared/arch/arch.h"

namespace tinyprof::runner {
namespace {

constexpr size_t max_threads = 1 << 22;  // The kernel's limit on ids. A list that is being changed may be a loop.

struct DtvEntry {
  uint64_t storage;  // In the entry before the one that a thread points at, the number of modules.
  uint64_t to_free;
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

std::vector<GlibcThread> glibc_threads(const proc::RemoteMemory& memory, const std::optional<ThreadLists>& lists) {
  if (!lists) return {};
  std::vector<GlibcThread> threads;
  const auto add_list = [&](uint64_t head) {
    uint64_t previous = head;
    for (uint64_t entry = memory.word(head); entry != head && threads.size() < max_threads;) {
      const auto links = memory.get<ListLinks>(entry);
      if (!links || links->previous != previous) break;
      GlibcThread& thread = threads.emplace_back();
      thread.descriptor = entry - lists->links_offset;
      thread.stack_block = stack_block_in(
          memory.array<uint64_t>(thread.descriptor, lists->descriptor_bytes / sizeof(uint64_t)), thread.descriptor);
      thread.dtv_slot = thread.descriptor + lists->dtv_offset;
      thread.dtv_block = memory.word(thread.dtv_slot) - sizeof(DtvEntry);
      // The id is cleared when the thread ends. Before 2.43, a join then makes it -1.
      const pid_t thread_id = memory.get<pid_t>(thread.descriptor + lists->id_offset).value_or(1);
      if (thread_id <= 0 && head == lists->cache) thread.state = GlibcThread::State::cached;
      if (thread_id == 0 && head != lists->cache) thread.state = GlibcThread::State::unjoined;
      previous = std::exchange(entry, links->next);
    }
  };
  for (const uint64_t head : lists->in_use) add_list(head);
  add_list(lists->cache);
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
