#include "agent/unwind/unwinder.h"

#include <algorithm>

#include "agent/base/readable.h"
#include "agent/base/seccomp.h"
#include "agent/elf/module_lookup.h"
#include "agent/unwind/executable_memory.h"
#include "agent/unwind/registered_frames.h"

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

UnwindRule::Kind kind_without_row(uint64_t pc) {
  if (is_loaders_entry(pc)) return UnwindRule::outermost;
  return is_generated_code(pc - 1) || is_readable(arch::page_floor(pc - 1)) ? UnwindRule::to_infer
                                                                            : UnwindRule::no_info;
}

// The memory that the module's unwind tables must lie in. For an executable with gaps between its segments, the loader
// gives the range of only one segment, which is no bound.
Span bounds_of(const FoundModule& module) {
  const bool is_whole = module.span.contains(module.eh_frame_header) &&
                        module.span.contains(reinterpret_cast<uint64_t>(module.map->l_ld));
  return is_whole ? module.span : Span{0, UINT64_MAX};
}

}  // namespace

bool Unwinder::find_row(uint64_t pc, bool is_return_address) {
  const FoundModule module = find_module(pc - 1);
  const bool in_module = static_cast<bool>(module);
  if (in_module) on_module_(module.map, context_);
  const bool found =
      (in_module && cfi_.find(module.eh_frame_header, bounds_of(module), pc - 1)) || find_registered_row(pc - 1, cfi_);
  is_cacheable_ = in_module || found;
  // A fiber's first frame returns to the start of a trampoline. The function before that is not its caller.
  return found && (!is_return_address || pc != cfi_.function_end() || !in_module ||
                   follows_call(reinterpret_cast<const uint8_t*>(pc)));
}

UnwindRule Unwinder::learn_rule(uint64_t pc) {
  // Some runtimes end a stack with a return address of 0, which is no frame.
  if (pc < arch::page_size) return UnwindRule(UnwindRule::irregular);
  const UnwindRule rule = find_row(pc, true) ? cfi_.reduced() : UnwindRule(kind_without_row(pc));
  if (is_cacheable_) rule_cache.add(pc, rule);
  return rule;
}

UnwindRule Unwinder::rule_for(uint64_t pc) {
  UnwindRule rule;
  return rule_cache.find(pc, rule) ? rule : learn_rule(pc);
}

// The last of `count` steps has no rule that leads on, and none of them is a frame of the last stack.
uint32_t Unwinder::end_walk(const HookFrame* hook, uint32_t count) {
  const Step last = steps_[count - 1];
  if (last.rule.kind() == UnwindRule::irregular) return capture_by_dwarf(hook);
  if (last.rule.kind() != UnwindRule::to_infer) {
    end_flag_ = last.rule.kind() == UnwindRule::outermost ? 0 : protocol::no_unwind_info;
    append(0, count);
    return 0;
  }
  // Two stacks cannot be compared as one, so a goroutine's is walked each time.
  if (uint8_t end_flag = 0; add_goroutine(count, end_flag)) return replace(count, end_flag);

  // With another bp, or other words where it points, the same frame may have a caller.
  for (uint32_t index = 0; index < refused_count_; ++index) {
    if (!memory_.stays_readable(last.at.sp, reinterpret_cast<uint64_t>(refused_[index].word)))
      return replace(count, protocol::no_unwind_info);
  }
  std::copy_n(refused_, refused_count_, checks_);
  frames_[1] = {last.at, refused_count_, true};
  end_flag_ = protocol::no_unwind_info;
  append(1, count - 1);
  return 0;
}

// The same for a stack that will not be reused.
uint32_t Unwinder::replace_at_end(uint32_t count) {
  const UnwindRule::Kind kind = steps_[count - 1].rule.kind();
  uint8_t end_flag = kind == UnwindRule::outermost ? 0 : protocol::no_unwind_info;
  if (kind == UnwindRule::to_infer) add_goroutine(count, end_flag);
  return replace(count, end_flag);
}

// For a stack that is too deep to reuse, or that leads to memory which cannot be read.
uint32_t Unwinder::capture_whole(const HookFrame* hook) {
  FrameRegisters at = hook->caller();
  for (uint32_t count = 0; count < max_stack_depth;) {
    Step& step = steps_[count++];
    step = {at, rule_for(at.pc)};
    if (step.rule.kind() == UnwindRule::irregular) return capture_by_dwarf(hook);
    if (step.rule.kind() > UnwindRule::realigned && !infer_rule(step)) return replace_at_end(count);
    if (!advance(step.rule, at)) return replace(count, protocol::no_unwind_info);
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
    if (!find_row(pc, !dwarf_.interrupted())) {
      FrameRegisters at{pc, dwarf_.sp(), dwarf_.registers()[bp_register]};
      Step& step = steps_[count - 1];
      step = {at, UnwindRule(kind_without_row(pc))};
      // Code that a signal interrupted may be halfway through setting up its frame. And a handler has no access to
      // pages with a protection key, which a JIT may put on its code.
      if (step.rule.kind() == UnwindRule::to_infer && (dwarf_.interrupted() || !is_readable(arch::page_floor(pc - 1))))
        step.rule = UnwindRule(UnwindRule::no_info);
      if (!infer_rule(step)) return replace_at_end(count);
      if (!advance(step.rule, at)) return replace(count, protocol::no_unwind_info);
      dwarf_.move_to(at);
      continue;
    }
    if (cfi_.signal_frame()) steps_[count - 1].at.pc |= protocol::signal_frame_bit;
    if (cfi_.row().registers[pc_register].kind == RegisterRule::undefined) return replace(count, 0);
    if (!dwarf_.step(cfi_, memory_)) return replace(count, protocol::no_unwind_info);
  }
  return replace(max_stack_depth, protocol::truncated);
}

uint32_t Unwinder::adopt(std::span<const uint64_t> addresses) {
  uint32_t count = 0;
  bool interrupted = false;
  UnwindRule rule(UnwindRule::no_info);
  for (const uint64_t address : addresses) {
    if (count == max_stack_depth) return replace(count, protocol::truncated);
    // Looking the rule up also announces the frame's module.
    const uint64_t pc = address + (interrupted ? 1 : 0);
    rule = rule_for(pc);
    interrupted = rule.kind() == UnwindRule::irregular && find_row(pc, false) && cfi_.signal_frame();
    steps_[count++].at.pc = pc | (interrupted ? protocol::signal_frame_bit : 0);
  }
  return replace(count, rule.kind() == UnwindRule::outermost ? 0 : protocol::no_unwind_info);
}

bool Unwinder::step_out_of_agent() {
  if (!may_call(Syscall::test_address)) return false;
  while (process.agent.contains(dwarf_.pc())) {
    if (step_by_dwarf() != GeneralStep::made) return false;
  }
  return true;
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
