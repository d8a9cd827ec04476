// The Unwinder's way through code that has no unwind information: by its epilogue, or by the frame pointer.
//
// bp may hold anything there. It is believed only if it points a little way up the same stack, at a return address,
// and nothing shows that the frame is another function's. When in doubt the stack ends, and is marked.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "agent/base/imports.h"
#include "agent/base/readable.h"
#include "agent/elf/elf_image.h"
#include "agent/elf/module_lookup.h"
#include "agent/unwind/executable_memory.h"
#include "agent/unwind/unwinder.h"

namespace tinyprof::agent {
namespace {

// The steps that have passed every test, as hashes of the two return addresses and the distance between them. The
// tests cost system calls, and a program makes the same steps again and again.
class VerifiedSteps {
 public:
  static uint64_t key(uint64_t pc, uint64_t frame_bytes, uint64_t return_address) {
    constexpr uint64_t odd = 0x9e3779b97f4a7c15;
    return (std::rotl((std::rotl(pc * odd, 29) ^ frame_bytes) * odd, 29) ^ return_address) * odd | 1;
  }
  [[nodiscard]] bool contains(uint64_t key) const { return keys_[key >> shift].load(std::memory_order_relaxed) == key; }
  void add(uint64_t key) { keys_[key >> shift].store(key, std::memory_order_relaxed); }

 private:
  static constexpr unsigned shift = 64 - 15;
  std::atomic<uint64_t> keys_[uint64_t{1} << (64 - shift)];
};
VerifiedSteps verified_steps;

// The page of the byte before `pc` is readable.
CodeWindow code_around(uint64_t pc) {
  CodeWindow code{};
  const uint64_t page = arch::page_floor(pc - 1);
  const uint64_t start = pc - CodeWindow::before;
  Span copied{start, pc + CodeWindow::after};
  if (copied.start >= page && copied.end <= page + arch::page_size) [[likely]] {
    memcpy(code.bytes, reinterpret_cast<const void*>(start), sizeof code.bytes);
    return code;
  }
  if (copied.start < page && !is_readable(page - arch::page_size)) copied.start = page;
  if (copied.end > page + arch::page_size && !is_readable(page + arch::page_size)) copied.end = page + arch::page_size;
  memcpy(code.bytes + (copied.start - start), reinterpret_cast<const void*>(copied.start), copied.size());
  return code;
}

bool is_executable(uint64_t address) {
  if (address < arch::page_size || address >= arch::address_limit) return false;
  const FoundModule module = find_module(address);
  if (!module) return is_generated_code(address);
  return (ElfImage(module.map).protection_at(address) & PROT_EXEC) != 0;
}

bool is_return_address(uint64_t word) {
  return is_executable(word - 1) && is_readable(arch::page_floor(word - 1)) && is_return_point(code_around(word));
}

// The nearest prologue before an address in generated code.
Prologue prologue_before(uint64_t pc) {
  constexpr uint64_t longest_function = 64 << 10;
  uint64_t checked_page = 0;
  if (!is_generated_code(pc - 1)) return {};
  for (uint64_t at = pc - Prologue::max_bytes; pc - at < longest_function; --at) {
    const uint64_t page = arch::page_floor(at);
    if (page != checked_page && !(is_generated_code(page) && is_readable(page))) break;
    checked_page = page;
    if (const Prologue found = prologue_at(reinterpret_cast<const uint8_t*>(at)); found.kind != Prologue::none)
      return found;
  }
  return {};
}

}  // namespace

bool Unwinder::has_row(uint64_t return_address) {
  const UnwindRule::Kind kind = rule_for(return_address).kind();
  return kind != UnwindRule::no_info && kind != UnwindRule::to_infer;
}

// Whether the call before this return address went straight to a function that has unwind information.
bool Unwinder::called_described_code(uint64_t return_address) {
  const uint64_t target = direct_call_target(code_around(return_address), return_address);
  return target != 0 && find_row(target + 1, false);
}

// Whether unwind information alone leads from this frame to a caller at or above `sp`.
bool Unwinder::unwinds_up_to(FrameRegisters at, uint64_t sp) {
  for (uint32_t count = 0; count < protocol::max_stack_depth && is_return_address(at.pc) && has_row(at.pc); ++count) {
    const UnwindRule rule = rule_for(at.pc);
    if (at.sp >= sp || rule.kind() == UnwindRule::outermost) return true;
    if (rule.kind() != UnwindRule::from_sp && rule.kind() != UnwindRule::from_bp) return false;
    const uint64_t cfa = (rule.kind() == UnwindRule::from_sp ? at.sp : at.bp) + rule.offset();
    if (rule.saved_bp_offset() != 0 && !memory_.read_above(at.sp, cfa - rule.saved_bp_offset(), at.bp)) return false;
    if (!memory_.read_above(at.sp, cfa - 8, at.pc)) return false;
    at.sp = cfa;
  }
  return false;
}

// Code that sets up no frame leaves bp pointing at an outer function's, or at what a dead one left. Its own return
// address then lies below bp. So do stale ones, in the unused slots of a true frame: a mere return address is no proof.
bool Unwinder::has_nearer_caller(const FrameRegisters& at, uint64_t return_address) {
  // A runtime's entry has a small frame with few unused slots, so less proof is asked for there.
  const uint64_t convincing_sp = has_row(return_address) ? at.bp + 16 : ~0ULL;
  uint64_t below = 0;
  uint64_t word = 0;
  for (uint64_t slot = at.sp; slot < at.bp; slot += 8, below = word) {
    if (!memory_.read_above(slot, slot, word)) return true;
    if (!is_return_address(word)) continue;
    // HotSpot's compiled methods save bp without setting it, unless they are told to.
    if (below == at.bp) {
      const Prologue prologue = prologue_before(at.pc);
      if (prologue.kind == Prologue::only_saves_bp && at.sp + prologue.local_bytes == slot - 8) return true;
    }
    if (!has_row(word) || called_described_code(word)) continue;
    for (const uint64_t bp : {at.bp, below}) {
      if (unwinds_up_to({word, slot + 8, bp}, convincing_sp)) return true;
    }
  }
  return false;
}

// Whether the rule leads to the frame's caller. If not, the word that it led to is added to `refused_`.
bool Unwinder::leads_to_caller(const FrameRegisters& at, UnwindRule rule, bool is_guess) {
  const uint64_t cfa = (rule.kind() == UnwindRule::from_sp ? at.sp : at.bp) + rule.offset();
  uint64_t return_address = 0;
  if (cfa - rule.saved_bp_offset() < at.sp || !memory_.read_above(at.sp, cfa - 8, return_address)) return false;
  const uint64_t key = VerifiedSteps::key(at.pc, cfa - at.sp, return_address);
  if (verified_steps.contains(key)) return true;
  if (is_return_address(return_address) &&
      !(is_guess && (called_described_code(return_address) || has_nearer_caller(at, return_address)))) {
    verified_steps.add(key);
    return true;
  }
  refused_[refused_count_++] = {reinterpret_cast<const uint64_t*>(cfa - 8), return_address};
  return false;
}

bool Unwinder::infer_rule(Step& step) {
  if (step.rule.kind() != UnwindRule::to_infer) return false;
  refused_count_ = 0;
  const CodeWindow code = code_around(step.at.pc);
  // A fiber's first frame returns to code that made no call, and has the bp of whoever made the fiber.
  if (!is_return_point(code)) {
    step.rule = UnwindRule(UnwindRule::no_info);
    return false;
  }
  if (GoroutineSlots slots; returns_to_goroutine(code, slots)) return false;
  const UnwindRule exact = rule_from_epilogue(code);
  if (exact.kind() != UnwindRule::no_info && leads_to_caller(step.at, exact, false)) {
    step.rule = exact;
    return true;
  }
  if (!leads_to_caller(step.at, frame_pointer_rule, true)) return false;
  step.rule = frame_pointer_rule;
  return true;
}

// Go always keeps frame pointers, and a goroutine's stack does not move during a call to C. The code at the return
// address is about to use the same words that are read here.
bool Unwinder::add_goroutine(uint32_t& count, uint8_t& end_flag) {
  const FrameRegisters at = steps_[count - 1].at;
  GoroutineSlots slots;
  uint64_t goroutine = 0;
  uint64_t depth = 0;
  if (!returns_to_goroutine(code_around(at.pc), slots) || !memory_.read(at.sp + slots.goroutine, goroutine) ||
      !memory_.read(at.sp + slots.depth, depth)) {
    return false;
  }
  // If the way here was itself inferred, this may be a dead frame.
  const bool is_live = std::all_of(steps_, steps_ + count - 1, [&](const Step& step) { return has_row(step.at.pc); });
  const auto word_at = [is_live](uint64_t address) {
    return is_live || is_readable(address) ? *reinterpret_cast<const uint64_t*>(address) : 0;
  };
  const uint64_t high = word_at(goroutine + 8);
  uint64_t sp = high - depth;
  uint64_t bp = at.bp;
  const auto is_frame = [&] { return bp % 8 == 0 && bp >= sp && bp <= high - 16; };
  end_flag = protocol::no_unwind_info;
  // A callback into Go may have moved the stack since bp was saved.
  if (high < arch::page_size || !is_frame()) return true;
  // Before Go 1.21 asmcgocall has no frame, so bp is its caller's.
  if (bp != sp && count < protocol::max_stack_depth) steps_[count++].at.pc = word_at(sp);
  for (; is_frame(); sp = bp + 16, bp = word_at(bp)) {
    if (count == protocol::max_stack_depth) {
      end_flag = protocol::truncated;
      return true;
    }
    steps_[count++].at.pc = word_at(bp + 8);
  }
  if (bp == 0) end_flag = 0;
  return true;
}

}  // namespace tinyprof::agent
