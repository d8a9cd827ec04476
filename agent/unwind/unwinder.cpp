#include "agent/unwind/unwinder.h"

#include "agent/link/imports.h"
#include "agent/modules.h"

namespace tinyprof::agent {

using channel::max_stack_depth;

namespace {

// The loader's entry calls the libraries' constructors. It has no caller, and in older glibc no unwind information.
bool is_loaders_entry(uint64_t pc) {
  constexpr uint64_t entry_bytes = 128;
  if (!process.loader.contains(pc)) return false;
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(process.loader.start);
  return Range{process.loader.start + header->e_entry, entry_bytes}.contains(pc);
}

}  // namespace

bool Unwinder::find_row(uint64_t pc, bool is_return_address, Lane& lane) {
  dl_find_object object;
  in_module_ = _dl_find_object(reinterpret_cast<void*>(pc - 1), &object) == 0;
  if (!in_module_) return false;
  ensure_announced(object.dlfo_link_map, lane);
  if (!cfi_.find(object.dlfo_eh_frame, pc - 1)) return false;
  // A fiber's first frame returns to the start of a trampoline. The function before that is not its caller.
  return !is_return_address || pc != cfi_.function_end() || follows_call(pc);
}

Rule Unwinder::learn_rule(uint64_t pc, Lane& lane) {
  // Some runtimes end a stack with a return address of 0, which is no frame.
  if (pc < channel::page_size) return Rule(Rule::irregular);
  const Rule rule =
      find_row(pc, true, lane) ? cfi_.reduced() : Rule(is_loaders_entry(pc) ? Rule::outermost : Rule::no_info);
  // Nothing tells when generated code goes away, so it is not cached.
  if (in_module_) rule_cache.add(pc, rule);
  return rule;
}

// For a stack that is too deep to reuse, or that leads to memory which cannot be read.
uint32_t Unwinder::capture_whole(const HookFrame* hook, Lane& lane) {
  Registers at = hook->caller();
  for (uint32_t count = 0; count < max_stack_depth;) {
    Rule rule;
    if (!rule_cache.find(at.pc, rule)) rule = learn_rule(at.pc, lane);
    steps_[count++].at = at;
    if (rule.kind() == Rule::irregular) return capture_generally(hook, lane);
    if (rule.kind() == Rule::outermost) return replace(count, 0);
    if (rule.kind() == Rule::no_info || !advance(rule, at)) return replace(count, channel::no_unwind_info);
  }
  return replace(max_stack_depth, channel::truncated);
}

// Starts from its own registers, as a hook keeps only three of its caller's, and skips the agent's frames.
[[gnu::noinline]] uint32_t Unwinder::capture_generally(const HookFrame* hook, Lane& lane) {
  capture_registers(general_.begin());
  const Registers first = hook->caller();
  while (general_.sp() < first.sp && find_row(general_.pc(), false, lane) && general_.step(cfi_, memory_)) {
  }
  steps_[0].at = first;
  if (general_.sp() != first.sp) return replace(1, channel::no_unwind_info);

  for (uint32_t count = 0; count < max_stack_depth;) {
    const uint64_t pc = general_.pc();
    if (pc < channel::page_size) return replace(count, pc == 0 ? 0 : channel::no_unwind_info);
    steps_[count++].at.pc = pc;
    if (!find_row(pc, !general_.interrupted(), lane))
      return replace(count, is_loaders_entry(pc) ? 0 : channel::no_unwind_info);
    if (cfi_.signal_frame()) steps_[count - 1].at.pc |= channel::signal_frame_bit;
    if (cfi_.row().registers[pc_register].kind == Location::undefined) return replace(count, 0);
    if (!general_.step(cfi_, memory_)) return replace(count, channel::no_unwind_info);
  }
  return replace(max_stack_depth, channel::truncated);
}

// Makes the walked frames the stack, with no checks.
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
