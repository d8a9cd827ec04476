#include "agent/patch/detours.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "agent/arch/arch.h"
#include "agent/base/imports.h"
#include "agent/patch/redirect.h"

extern "C" [[gnu::visibility("hidden")]] const char tinyprof_detour[];

namespace tinyprof::agent {
namespace {

struct alignas(32) Stub {
  uint8_t trampoline[48];
  uint8_t arrival[16];  // Where the function's jump leads.
  const void* dispatch;
  uint64_t hook;
  Range own_code;
};
static_assert(offsetof(Stub, arrival) == 48 && offsetof(Stub, dispatch) == 64 && offsetof(Stub, hook) == 72 &&
              offsetof(Stub, own_code) == 80);

// The allocator calls its own entry points too: realloc calls malloc, and a thread's end frees its cached blocks a
// second time. Those calls are direct ones from its own code, and go on unseen. When the library allocates for itself,
// as in strdup, it calls through its GOT entries, which lead straight to the hooks, or through a pointer that it was
// given.
asm(R"(
  .pushsection .text
  .globl tinyprof_detour
  .hidden tinyprof_detour
  .type tinyprof_detour, @function
tinyprof_detour:
  .cfi_startproc
  mov (%rsp), %r10
  mov %r10, %rax
  sub 80(%r11), %rax
  cmp 88(%r11), %rax
  jb 2f
1:
  jmp *72(%r11)
2:
  cmpb $0xe8, -5(%r10)
  jne 1b
  movslq -4(%r10), %r10
  add %r10, %rax
  cmp 88(%r11), %rax
  jae 1b
  jmp *%r11
  .cfi_endproc
  .popsection
)");

constexpr int64_t reach = 1536 << 20;  // Leaves a rel32 room for the module's own size.

struct StubPage {
  uint64_t address;                                    // 0 until it is mapped.
  uint64_t functions[arch::page_size / sizeof(Stub)];  // 0 for a stub that is free.
};
constinit StubPage stub_pages[32] = {};

bool is_in_reach(Range code, uint64_t page) { return Range{code.start - reach, 2 * reach}.contains(page); }

uint64_t map_in_reach(Range code, uint64_t hint) {
  const long page = guarded_syscall<Syscall::map_code>(hint);
  if (failed(page)) return 0;
  if (is_in_reach(code, page)) return page;
  guarded_syscall<Syscall::unmap>(page, arch::page_size);
  return 0;
}

// The instruction does nothing where there is none.
bool has_shadow_stack() {
  uint64_t pointer = 0;
  asm volatile("rdsspq %0" : "+r"(pointer));
  return pointer != 0;
}

uint64_t map_near(Range code) {
  constexpr int64_t step = 16 << 20;
  constexpr uint64_t room_for_stack = 256 << 20;
  // Above an executable, a page would be in the way of brk.
  const bool is_executable = code.start == ElfImage(executable_map()).extent().start;
  for (uint64_t pages = 1; is_executable && pages <= std::size(stub_pages); ++pages) {
    if (const uint64_t page = map_in_reach(code, code.start - pages * arch::page_size)) return page;
  }
  if (is_executable) return 0;
  // First wherever the kernel likes, then ever further below and above.
  for (int64_t distance = 0; distance < reach; distance = distance < 0 ? -distance : -distance - step) {
    const uint64_t hint = distance == 0 ? 0 : code.start + distance;
    if (reinterpret_cast<uint64_t>(__libc_stack_end) - hint < room_for_stack) continue;
    if (const uint64_t page = map_in_reach(code, hint)) return page;
  }
  return 0;
}

// A function keeps its stub from one attach to the next, since a thread may still be in it. 0 if there is no room.
uint64_t stub_for(uint64_t function, Range module) {
  for (const uint64_t wanted : {function, uint64_t{0}}) {
    for (StubPage& page : stub_pages) {
      if (page.address == 0 && wanted == 0) page.address = map_near(module);
      if (page.address == 0) break;
      uint64_t* place = std::ranges::find(page.functions, wanted);
      if (place == std::end(page.functions) || !is_in_reach(module, page.address)) continue;
      *place = function;
      return page.address + (place - page.functions) * sizeof(Stub);
    }
  }
  return 0;
}

// False if something that the trampoline refers to is out of reach from there.
bool relocate(const protocol::MovedStart& start, uint64_t address, Stub& stub) {
  memcpy(stub.trampoline, start.trampoline, sizeof start.trampoline);
  for (unsigned offset = 0; offset + sizeof(int32_t) <= sizeof start.trampoline; ++offset) {
    if ((start.rel32s >> offset & 1) == 0) continue;
    int32_t rel32 = 0;
    memcpy(&rel32, stub.trampoline + offset, sizeof rel32);
    if (__builtin_add_overflow(rel32, static_cast<int64_t>(start.function - address), &rel32)) return false;
    memcpy(stub.trampoline + offset, &rel32, sizeof rel32);
  }
  return true;
}

void write_arrival(const DetourTarget& target, Stub& stub) {
  // lea -55(%rip), %r11; jmp *64(%r11)
  constexpr uint8_t to_dispatch[] = {0x4c, 0x8d, 0x1d, 0xc9, 0xff, 0xff, 0xff, 0x41, 0xff, 0x63, 64};
  // movl $number, detour_number_offset(%rsp); jmp *hook(%rip). It changes no register, and signals spare the red zone.
  uint8_t to_hook[] = {0xc7, 0x44, 0x24, static_cast<uint8_t>(detour_number_offset), 0, 0, 0, 0, 0xff, 0x25, 10,
                       0,    0,    0};
  memcpy(to_hook + 4, &target.number, sizeof target.number);
  if (target.own_code.size != 0) {
    memcpy(stub.arrival, to_dispatch, sizeof to_dispatch);
  } else {
    memcpy(stub.arrival, to_hook, sizeof to_hook);
  }
}

}  // namespace

uint64_t plan_detour(const ElfImage& module, const protocol::MovedStart& start, const DetourTarget& target,
                     Overwriter& memory, Patches& patches) {
  const auto* code = reinterpret_cast<const uint8_t*>(start.jump_address());
  if ((module.protection_at(start.jump_address()) & PROT_EXEC) == 0) return 0;
  for (unsigned index = 0; index < sizeof start.original; ++index) {
    if (code[index] != start.original[index]) return 0;
  }
  if (start.moves_call && (target.own_code.size != 0 || has_shadow_stack())) return 0;
  const uint64_t address = stub_for(start.function, module.extent());
  if (address == 0) return 0;
  Jump jump = jump_at(start.jump_address(), address + offsetof(Stub, arrival));
  if (jump.size != protocol::detour_jump_size) return 0;
  if (start.patch == protocol::MovedStart::caller) jump.code[0] = start.original[0];
  if (patches.has(jump.address)) return address;  // An alias.

  Stub stub{{}, {}, tinyprof_detour, target.hook, target.own_code};
  write_arrival(target, stub);
  if (!relocate(start, address, stub) || !memory.write(PROT_READ | PROT_EXEC, address, &stub, sizeof stub)) return 0;
  patches.plan(module, jump.address, jump.code, jump.size);
  return address;
}

void forget_detours(Range module) {
  for (StubPage& page : stub_pages) {
    std::ranges::replace_if(page.functions, [=](uint64_t function) { return module.contains(function); }, 0);
  }
}

}  // namespace tinyprof::agent
