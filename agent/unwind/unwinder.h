// Takes a thread's stack, walking only the frames that its last stack did not have.
//
// The walk goes outwards by cached rules until it reaches a frame of the last stack: the same return address and stack
// pointer, and the same bp if any frame further out depends on it. From there on, each word that a walk would read is
// known, with the value that it had. If all are unchanged, the rest of the stack is too.
#pragma once

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "agent/arch/arch.h"
#include "agent/dwarf/cfi.h"
#include "agent/unwind/dwarf_unwinder.h"
#include "agent/unwind/rule_cache.h"
#include "agent/unwind/stack_memory.h"
#include "shared/protocol/records.h"

namespace tinyprof::agent {

// Starts as zeroed memory, followed by reset().
class Unwinder {
 public:
  struct Frame {
    FrameRegisters at;
    uint32_t checks;  // How many of the checks lead from this frame to the outermost.
    bool needs_bp;
  };
  struct Check {
    const uint64_t* word;
    uint64_t value;
  };

  // `on_module` is called with the module of each frame that is not in the cache, before that frame is used.
  void observe_modules(void (*on_module)(const link_map*, void* context), void* context) {
    on_module_ = on_module;
    context_ = context;
  }

  // The number of outer frames that the new stack shares with the last one.
  [[gnu::always_inline]] inline uint32_t capture(const HookFrame* hook);

  // The same for return addresses that another unwinder has found, innermost first.
  uint32_t adopt(std::span<const uint64_t> addresses);

  // The next stack is sent whole.
  void reset() {
    frames_[0] = {{0, ~0ULL, 0}, 0, false};
    depth_ = reusable_ = 0;
  }

  [[nodiscard]] uint32_t depth() const { return depth_; }
  // From 0, the outermost.
  [[nodiscard]] uint64_t address(uint32_t index) const { return frames_[index + 1].at.pc; }
  // protocol::truncated, protocol::no_unwind_info or 0.
  [[nodiscard]] uint8_t end_flag() const { return end_flag_; }
  // The innermost frame. Null if the stack has no checks, and so cannot be reused.
  [[nodiscard]] const Frame* start() const { return reusable_ == 0 ? nullptr : frames_ + reusable_; }
  // From 0, the outermost.
  [[nodiscard]] const Check& check(uint32_t index) const { return checks_[index]; }
  StackMemory& memory() { return memory_; }
  // For any use between two captures.
  CfiReader& cfi_reader() { return cfi_; }

  // For a walk that wants every register of each frame. The stack that was captured last stays as it is.
  enum class GeneralStep : uint8_t { made, outermost, failed };
  GeneralStep step_by_dwarf();
  // Starts such a walk in the caller's own frame.
  [[gnu::always_inline]] DwarfUnwinder& begin_general_walk() {
    std::ranges::fill(dwarf_.begin(), 0);
    capture_registers(dwarf_.begin());
    return dwarf_;
  }
  // Takes it to the first frame that is not the agent's. False if it cannot get there.
  bool step_out_of_agent();

 private:
  struct Step {
    FrameRegisters at;
    UnwindRule rule;
  };

  [[gnu::always_inline]] inline bool still_in_place(const Frame*& frame) const;
  [[gnu::always_inline]] inline bool advance(UnwindRule rule, FrameRegisters& at);
  [[gnu::always_inline]] inline void append(uint32_t keep, uint32_t count);

  bool find_row(uint64_t pc, bool is_return_address);
  UnwindRule learn_rule(uint64_t pc);
  UnwindRule rule_for(uint64_t pc);
  uint32_t end_walk(const HookFrame* hook, uint32_t count);
  uint32_t replace_at_end(uint32_t count);
  uint32_t capture_whole(const HookFrame* hook);
  uint32_t capture_by_dwarf(const HookFrame* hook);
  uint32_t replace(uint32_t count, uint8_t end_flag);

  // These are in inferred_rules.cpp. The first gives a step whose rule is `to_infer` one that leads to its caller.
  bool infer_rule(Step& step);
  bool leads_to_caller(const FrameRegisters& at, UnwindRule rule, bool is_guess);
  bool has_nearer_caller(const FrameRegisters& at, uint64_t return_address);
  bool unwinds_up_to(FrameRegisters at, uint64_t sp);
  bool called_described_code(uint64_t return_address);
  bool has_row(uint64_t return_address);
  // If the last of `count` steps is Go's call to C, adds the goroutine's frames.
  bool add_goroutine(uint32_t& count, uint8_t& end_flag);

  StackMemory memory_;
  uint32_t depth_;
  uint32_t reusable_;  // depth_, or 0 if the last stack has no checks.
  uint8_t end_flag_;
  bool is_cacheable_;                            // Of the last find_row: the agent will learn when that code goes away.
  Frame frames_[protocol::max_stack_depth + 1];  // Element 0 is above every stack; then outermost first.
  Check checks_[3 * protocol::max_stack_depth];
  Step steps_[protocol::max_stack_depth];  // The frames being walked, innermost first.
  Check refused_[2];                       // The words that the last infer_rule() did not take for the return address.
  uint32_t refused_count_;
  CfiReader cfi_;
  DwarfUnwinder dwarf_;
  void (*on_module_)(const link_map*, void*);
  void* context_;
};

// On failure, moves `frame` outwards past the word that changed.
bool Unwinder::still_in_place(const Frame*& frame) const {
  // Inside out: a word is read only if a real walk would read it, so a stack that is gone is never touched.
  const Check* check = checks_ + frame->checks;
#pragma GCC unroll 4
  while (check != checks_) {
    --check;
    if (*check->word != check->value) [[unlikely]] {
      while (frame->checks > check - checks_) --frame;
      return false;
    }
  }
  return true;
}

bool Unwinder::advance(UnwindRule rule, FrameRegisters& at) {
  uint64_t cfa = (rule.kind() == UnwindRule::from_sp ? at.sp : at.bp) + rule.offset();
  uint64_t bp_word = cfa - rule.saved_bp_offset();
  if (rule.kind() == UnwindRule::realigned) [[unlikely]] {
    bp_word = at.bp;
    if (!memory_.read(at.bp - rule.offset(), cfa)) return false;
  }
  if (cfa <= at.sp) [[unlikely]]
    return false;
  if (bp_word != cfa && !memory_.read(bp_word, at.bp)) [[unlikely]]
    return false;
  at.sp = cfa;
  return memory_.read(cfa - 8, at.pc);
}

void Unwinder::append(uint32_t keep, uint32_t count) {
  Frame* outer = frames_ + keep;
  Check* check = checks_ + outer->checks;
  const auto expect = [&check](uint64_t address, uint64_t value, bool needed) {
    *check = {reinterpret_cast<const uint64_t*>(address), value};
    check += needed ? 1 : 0;
  };
  for (const Step* step = steps_ + count; step != steps_; ++outer) {
    const auto [at, rule] = *--step;
    const bool has_caller = outer != frames_;
    const bool saves_bp = rule.saved_bp_offset() != 0;
    expect(outer->at.sp - 8, outer->at.pc, has_caller);
    if (rule.kind() == UnwindRule::realigned) [[unlikely]] {
      expect(at.bp - rule.offset(), outer->at.sp, has_caller);
      expect(at.bp, outer->at.bp, outer->needs_bp);
    } else {
      expect(outer->at.sp - rule.saved_bp_offset(), outer->at.bp, outer->needs_bp & saves_bp);
    }
    const bool uses_bp = rule.kind() != UnwindRule::from_sp;
    const bool passes_bp = outer->needs_bp & !saves_bp;
    const bool needs_bp = has_caller & (uses_bp | passes_bp);  // Without branches, which would be mispredicted.
    outer[1] = {at, static_cast<uint32_t>(check - checks_), needs_bp};
  }
  depth_ = reusable_ = keep + count;
}

uint32_t Unwinder::capture(const HookFrame* hook) {
  FrameRegisters at = hook->caller();
  const Frame* old = frames_ + reusable_;
  for (uint32_t count = 0; count < protocol::max_stack_depth; ++count) {
    while (old->at.sp < at.sp) --old;
    if (old->at.sp == at.sp && old->at.pc == at.pc && (!old->needs_bp || old->at.bp == at.bp) && still_in_place(old)) {
      const auto keep = static_cast<uint32_t>(old - frames_);
      if (keep + count > protocol::max_stack_depth) [[unlikely]]
        break;
      append(keep, count);
      return keep;
    }
    UnwindRule rule;
    if (!rule_cache.find(at.pc, rule)) [[unlikely]]
      rule = learn_rule(at.pc);
    steps_[count] = {at, rule};
    if (rule.kind() > UnwindRule::realigned) [[unlikely]] {
      if (!infer_rule(steps_[count])) return end_walk(hook, count + 1);
      rule = steps_[count].rule;
    }
    if (!advance(rule, at)) [[unlikely]]
      break;
  }
  return capture_whole(hook);
}

}  // namespace tinyprof::agent
