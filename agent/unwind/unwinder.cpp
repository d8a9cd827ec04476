#include "agent/unwind/unwinder.h"

#include <dlfcn.h>

#include "agent/base/imports.h"

namespace tinyprof::agent {

using protocol::max_stack_depth;

namespace {

// The loader's entry calls the libraries' constructors. It has no caller, and in older glibc no unwind information.
bool is_loaders_entry(uint64_t pc) {
  constexpr uint64_t entry_bytes = 128;
  if (!process.loader.contains(pc)) return false;
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(process.loader.start);
  return Range{process.loader.start + header->e_entry, entry_bytes}.contains(pc);
}

// The memory that the module's unwind tables must lie in. For an executable with gaps between its segments, the loader
// gives the range of only one segment, which is no bound.
Span bounds_of(const dl_find_object& object) {
  const Span mapped{reinterpret_cast<uint64_t>(object.dlfo_map_start), reinterpret_cast<uint64_t>(object.dlfo_map_end)};
  const bool is_whole = mapped.contains(reinterpret_cast<uint64_t>(object.dlfo_eh_frame)) &&
                        mapped.contains(reinterpret_cast<uint64_t>(object.dlfo_link_map->l_ld));
  return is_whole ? mapped : Span{0, UINT64_MAX};
}

}  // namespace

bool Unwinder::find_row(uint64_t pc, bool is_return_address) {
  dl_find_object object;
  in_module_ = _dl_find_object(reinterpret_cast<void*>(pc - 1), &object) == 0;
  if (!in_module_) return false;
  on_module_(object.dlfo_link_map, context_);
  if (!cfi_.find(reinterpret_cast<uint64_t>(object.dlfo_eh_frame), bounds_of(object), pc - 1)) return false;
  // A fiber's first frame returns to the start of a trampoline. The function before that is not its caller.
  return !is_return_address || pc != cfi_.function_end() || follows_call(pc);
}

UnwindRule Unwinder::learn_rule(uint64_t pc) {
  // Some runtimes end a stack with a return address of 0, which is no frame.
  if (pc < arch::page_size) return UnwindRule(UnwindRule::irregular);
  const UnwindRule rule = find_row(pc, true)
                              ? cfi_.reduced()
                              : UnwindRule(is_loaders_entry(pc) ? UnwindRule::outermost : UnwindRule::no_info);
  // Nothing tells when generated code goes away, so it is not cached.
  if (in_module_) rule_cache.add(pc, rule);
  return rule;
}

// For a stack that is too deep to reuse, or that leads to memory which cannot be read.
uint32_t Unwinder::capture_whole(const HookFrame* hook) {
  FrameRegisters at = hook->caller();
  for (uint32_t count = 0; count < max_stack_depth;) {
    UnwindRule rule;
    if (!rule_cache.find(at.pc, rule)) rule = learn_rule(at.pc);
    steps_[count++].at = at;
    if (rule.kind() == UnwindRule::irregular) return capture_by_dwarf(hook);
    if (rule.kind() == UnwindRule::outermost) return replace(count, 0);
    if (rule.kind() == UnwindRule::no_info || !advance(rule, at)) return replace(count, protocol::no_unwind_info);
  }
  return replace(max_stack_depth, protocol::truncated);
}

// Starts from its own registers, as a hook keeps only three of its caller's, and skips the agent's frames.
[[gnu::noinline]] uint32_t Unwinder::capture_by_dwarf(const HookFrame* hook) {
  capture_registers(dwarf_.begin());
  const FrameRegisters first = hook->caller();
  while (dwarf_.sp() < first.sp && find_row(dwarf_.pc(), false) && dwarf_.step(cfi_, memory_)) {
  }
  steps_[0].at = first;
  if (dwarf_.sp() != first.sp) return replace(1, protocol::no_unwind_info);

  for (uint32_t count = 0; count < max_stack_depth;) {
    const uint64_t pc = dwarf_.pc();
    if (pc < arch::page_size) return replace(count, pc == 0 ? 0 : protocol::no_unwind_info);
    steps_[count++].at.pc = pc;
    if (!find_row(pc, !dwarf_.interrupted()))
      return replace(count, is_loaders_entry(pc) ? 0 : protocol::no_unwind_info);
    if (cfi_.signal_frame()) steps_[count - 1].at.pc |= protocol::signal_frame_bit;
    if (cfi_.row().registers[pc_register].kind == RegisterRule::undefined) return replace(count, 0);
    if (!dwarf_.step(cfi_, memory_)) return replace(count, protocol::no_unwind_info);
  }
  return replace(max_stack_depth, protocol::truncated);
}

Unwinder::GeneralStep Unwinder::step_by_dwarf() {
  const uint64_t pc = dwarf_.pc();
  if (pc < arch::page_size || !find_row(pc, !dwarf_.interrupted())) return GeneralStep::failed;
  if (cfi_.row().registers[pc_register].kind == RegisterRule::undefined) return GeneralStep::outermost;
  return dwarf_.step(cfi_, memory_) ? GeneralStep::made : GeneralStep::failed;
}

// Makes the frames in `steps_` the current stack. It has no checks, so the next capture cannot reuse it.
uint32_t Unwinder::replace(uint32_t count, uint8_t end_flag) {
  const uint32_t comparable = end_flag == end_flag_ ? depth_ : 0;
  uint32_t keep = 0;
  while (keep < count && keep < comparable && address(keep) == steps_[count - 1 - keep].at.pc) ++keep;
  for (uint32_t index = keep; index < count; ++index) frames_[index + 1].at.pc = steps_[count - 1 - index].at.pc;
  depth_ = count;
  reusable_ = 0;
  end_flag_ = end_flag;
  return keep;
}

}  // namespace tinyprof::agent
