#include "runner/glibc/thread_lists.h"

#include <fmt/core.h>

#include "shared/proc/remote_module.h"

namespace tinyprof::runner {
namespace {

// From 2.34, libc exports what a debugger needs.
std::optional<ThreadLists> lists_of_libc(const proc::RemoteMemory& memory, const proc::RemoteModule& libc) {
  if (memory.get<bool>(libc.find("__libc_single_threaded").start).value_or(true)) return std::nullopt;

  // Each of these symbols describes a field as its bits, its number of elements and its offset.
  const auto offset_of = [&](std::string_view field) {
    const Span descriptor = libc.find(fmt::format("_thread_db_{}", field));
    return memory.get<uint32_t>(descriptor.start + 2 * sizeof(uint32_t));
  };
  const uint64_t loader_state = memory.word(libc.find("__nptl_rtld_global").start);
  const auto bytes = memory.get<uint32_t>(libc.find("_thread_db_sizeof_pthread").start);
  const auto links = offset_of("pthread_list");
  const auto id = offset_of("pthread_tid");
  const auto dtv = offset_of("pthread_dtvp");
  const auto used = offset_of("rtld_global__dl_stack_used");
  const auto user = offset_of("rtld_global__dl_stack_user");
  if (loader_state == 0 || !bytes || !links || !id || !dtv || !used || !user) return std::nullopt;
  return ThreadLists{.in_use = {loader_state + *used, loader_state + *user},
                     .cache = loader_state + *user + sizeof(ListLinks),
                     .descriptor_bytes = *bytes,
                     .links_offset = *links,
                     .id_offset = *id,
                     .dtv_offset = *dtv};
}

// Calls visit(address, is_empty) for each pair of words in `data` that heads a list of descriptors, or any empty list.
void each_list_head(const proc::RemoteMemory& memory, Span data, uint32_t links_offset, auto visit) {
  const std::vector<uint64_t> words = memory.array<uint64_t>(data.start, data.size() / sizeof(uint64_t));
  for (size_t index = 0; index + 1 < words.size(); ++index) {
    const uint64_t head = data.start + index * sizeof(uint64_t);
    const ListLinks links{words[index], words[index + 1]};
    if (links.next == 0 || links.previous == 0) continue;
    if (links.next == head) {
      if (links.previous == head) visit(head, true);
      continue;
    }
    // A descriptor begins with its own address.
    const uint64_t descriptor = links.next - links_offset;
    if (descriptor % alignof(max_align_t) == 0 && memory.word(descriptor) == descriptor &&
        memory.word(links.next + offsetof(ListLinks, previous)) == head) {
      visit(head, false);
    }
  }
}

// Earlier versions export nothing of this, so the heads are recognised in libpthread's variables. Two have an initial
// value: the list of stacks in use, and after it the cache. 2.33 has moved all but the cache into the loader's state.
std::optional<ThreadLists> lists_of_libpthread(const proc::RemoteMemory& memory, const proc::RemoteModule& libpthread,
                                               std::span<const uint64_t> modules) {
  // As the _thread_db symbols of its full symbol table give them on x86-64.
  ThreadLists lists{.in_use = {}, .descriptor_bytes = 2304, .links_offset = 704, .id_offset = 720, .dtv_offset = 8};
  const proc::RemoteModule::Variables variables = libpthread.variables();
  each_list_head(memory, variables.initialized, lists.links_offset,
                 [&](uint64_t head, bool) { lists.in_use.push_back(head); });
  if (lists.in_use.empty()) return std::nullopt;
  lists.cache = lists.in_use.back();
  lists.in_use.pop_back();

  const auto add = [&](uint64_t head, bool is_empty) {
    if (!is_empty) lists.in_use.push_back(head);
  };
  if (!lists.in_use.empty()) {
    each_list_head(memory, variables.zeroed, lists.links_offset, add);
    return lists;
  }
  for (const uint64_t start : modules) {
    if (const auto module = proc::RemoteModule::at(memory, start))
      each_list_head(memory, module->find("_rtld_global"), lists.links_offset, add);
  }
  return lists;
}

}  // namespace

std::optional<ThreadLists> find_thread_lists(const proc::RemoteMemory& memory, std::span<const uint64_t> modules) {
  for (const uint64_t start : modules) {
    const auto module = proc::RemoteModule::at(memory, start);
    if (!module) continue;
    if (module->definition("__nptl_rtld_global")) return lists_of_libc(memory, *module);
    if (module->definition("__pthread_initialize_minimal")) return lists_of_libpthread(memory, *module, modules);
  }
  return std::nullopt;
}

}  // namespace tinyprof::runner
