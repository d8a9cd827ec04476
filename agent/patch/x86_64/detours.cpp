#include "agent/patch/detours.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>

#include "agent/arch/arch.h"
#include "agent/base/imports.h"
#include "agent/patch/redirect.h"

extern "C" [[gnu::visibility("hidden")]] const char tinyprof_detour[];

namespace tinyprof::agent {
namespace {

struct alignas(32) Stub {
  uint8_t trampoline[max_trampoline_size];
  uint8_t arrival[16];  // Goes to tinyprof_detour with this stub's address in r11.
  const void* dispatch;
  const void* hook;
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
  uint64_t address;  // 0 until it is mapped.
  unsigned count;
  uint64_t functions[arch::page_size / sizeof(Stub)];
  Stub stubs[arch::page_size / sizeof(Stub)];
};
constinit StubPage stub_pages[12] = {};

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

StubPage* page_with_room_near(Range code) {
  for (StubPage& page : stub_pages) {
    if (page.address == 0) page.address = map_near(code);
    if (page.address == 0) break;
    if (page.count < std::size(page.stubs) && is_in_reach(code, page.address)) return &page;
  }
  return nullptr;
}

}  // namespace

void forget_planned_detours() {
  for (StubPage& page : stub_pages) {
    if (page.address != 0) page.count = 0;
  }
}

uint64_t plan_detour(const ElfImage& allocator, const Elf64_Sym& symbol, const void* hook, Range own_code,
                     Patches& patches) {
  const uint64_t function = allocator.bias() + symbol.st_value;
  for (const StubPage& page : stub_pages) {
    for (unsigned index = 0; index < page.count; ++index) {
      if (page.functions[index] == function) return page.address + index * sizeof(Stub);  // An alias.
    }
  }
  const Range extent = allocator.extent();
  if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !extent.contains(function)) return 0;
  StubPage* page = page_with_room_near(extent);
  if (page == nullptr) return 0;
  const uint64_t address = page->address + page->count * sizeof(Stub);
  const Jump jump = jump_from(function, address + offsetof(Stub, arrival));
  if (jump.size != near_jump_size || symbol.st_size < jump.address - function) return 0;

  // lea -55(%rip), %r11; jmp *64(%r11)
  Stub& stub = page->stubs[page->count];
  stub = {{}, {0x4c, 0x8d, 0x1d, 0xc9, 0xff, 0xff, 0xff, 0x41, 0xff, 0x63, 64}, tinyprof_detour, hook, own_code};
  const std::span code(reinterpret_cast<const uint8_t*>(jump.address), function + symbol.st_size - jump.address);
  const Calls calls = own_code.size == 0 && !has_shadow_stack() ? Calls::relocated : Calls::refused;
  if (!build_trampoline(code, address, stub.trampoline, calls)) return 0;
  page->functions[page->count++] = function;
  patches.plan(allocator, jump.address, jump.code, jump.size);
  return address;
}

bool write_detours() {
  return std::ranges::all_of(stub_pages, [](const StubPage& page) {
    return page.count == 0 ||
           Overwriter().write(PROT_READ | PROT_EXEC, page.address, page.stubs, page.count * sizeof(Stub));
  });
}

}  // namespace tinyprof::agent
