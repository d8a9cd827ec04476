#include "agent/unwind/libunwind.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "agent/elf/elf_image.h"
#include "agent/elf/module_lookup.h"

namespace tinyprof::agent {
namespace {

int (*unw_backtrace)(void**, int) = nullptr;
bool libunwind_takes_stacks = false;

bool same_frames(const Unwinder& ours, const uint64_t* theirs, int count) {
  const uint64_t* end = theirs + count;
  theirs = std::find(theirs, end, ours.address(ours.depth() - 1));  // Past the agent's own.
  bool interrupted = false;
  for (uint32_t index = ours.depth(); index-- > 0; ++theirs) {
    const uint64_t address = ours.address(index);
    if (theirs == end || *theirs + (interrupted ? 1 : 0) != (address & ~protocol::signal_frame_bit)) return false;
    interrupted = (address & protocol::signal_frame_bit) != 0;
  }
  // Without unwind information libunwind guesses where the agent stops.
  return theirs == end || ours.end_flag() != 0;
}

}  // namespace

// dlopen runs libc's constructor ahead of its turn, and passes it `environ` and no arguments.
void load_libunwind(char** environment, bool takes_stacks) {
  libunwind_takes_stacks = takes_stacks;
  self.in_library_call = true;
  environ = environment;
  if (image.argv[0] != nullptr) {
    program_invocation_name = image.argv[0];
    program_invocation_short_name = const_cast<char*>(base_name(image.argv[0]));
  }
  // glibc's handle of a library is its link_map.
  if (void* library = (is_linked(dlopen) ? dlopen : __libc_dlopen_mode)("libunwind.so.8", RTLD_NOW | RTLD_LOCAL)) {
    const uint64_t function = ElfImage(static_cast<link_map*>(library)).address_of("unw_backtrace");
    unw_backtrace = reinterpret_cast<decltype(unw_backtrace)>(function);
    list_modules();
  }
  self.in_library_call = false;
}

uint32_t capture_with_libunwind(Unwinder& unwinder, const HookFrame* hook, void* scratch) {
  const bool can_ask = unw_backtrace != nullptr && scratch != nullptr;
  const uint32_t keep = can_ask && libunwind_takes_stacks ? 0 : unwinder.capture(hook);
  if (!can_ask) return keep;
  auto* theirs = static_cast<uint64_t*>(scratch);
  const int saved_errno = errno;
  self.in_library_call = true;
  const int count = unw_backtrace(reinterpret_cast<void**>(theirs), libunwind_frames);
  self.in_library_call = false;
  errno = saved_errno;
  ++image.first_ring->stacks_checked;
  if (libunwind_takes_stacks) {
    const uint64_t* const end = theirs + std::max(count, 0);
    const uint64_t* site = std::find<const uint64_t*>(theirs, end, hook->return_address);  // Past the agent's own.
    return unwinder.adopt(site == end ? std::span(&hook->return_address, 1) : std::span(site, std::find(site, end, 0)));
  }
  if (!same_frames(unwinder, theirs, count)) ++image.first_ring->stacks_differing;
  return keep;
}

}  // namespace tinyprof::agent
