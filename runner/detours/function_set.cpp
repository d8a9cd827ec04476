#include "runner/detours/function_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/detours/control_flow.h"
#include "runner/detours/heap_functions.h"
#include "runner/detours/moved_starts.h"
#include "shared/symbols/demangle.h"

namespace tinyprof::runner {
namespace {

// Empty unless a function that is not the allocator's calls one of the inner ones.
std::string find_inlined_entry(const FunctionSet& functions, const ModuleCode& code, const symbols::ElfFile& names) {
  if (functions.inner.empty() || !names.lists_all_functions()) return {};
  std::vector<Span> inner;
  std::ranges::transform(functions.inner, std::back_inserter(inner), &Symbol::code);
  const auto inner_at = [&](uint64_t address) { return std::ranges::find(inner, address, &Span::start); };
  const std::vector<Branch> calls = find_branches(code, inner, [&](const Branch& branch) {
    return inner_at(branch.to) != inner.end() &&
           std::ranges::none_of(inner, [&](Span span) { return span.contains(branch.from); }) &&
           std::ranges::none_of(functions.entries,
                                [&](auto& entry) { return entry.symbol.code.contains(branch.from); });
  });
  if (calls.empty()) return {};
  const auto call_in = [&](Span caller) {
    return std::ranges::find_if(calls, [=](const Branch& call) { return caller.contains(call.from); });
  };
  const Branch first = std::ranges::min(calls, {}, &Branch::from);
  const Branch last = std::ranges::max(calls, {}, &Branch::from);
  const auto is_caller = [&](const Elf64_Sym& symbol) {
    if (symbol.st_value > last.from || symbol.st_value + symbol.st_size <= first.from) return false;
    return is_defined_function(symbol) && call_in({symbol.st_value, symbol.st_value + symbol.st_size}) != calls.end();
  };
  for (const Symbol& caller : find_symbols(names, is_caller, [](const char*) { return true; })) {
    const auto is_its_entry = [&](const FunctionSet::Entry& entry) { return entry.symbol.name == caller.name; };
    if (is_allocators_function(caller.name) || std::ranges::any_of(functions.entries, is_its_entry)) continue;
    const Symbol& callee = functions.inner[inner_at(call_in(caller.code)->to) - inner.begin()];
    const std::string caller_name = symbols::function_name(caller.name);
    if (callee.form != Symbol::clone) return fmt::format("its fast path is inlined into `{}`", caller_name);
    return inlined_into(symbols::function_name(callee.name), caller_name);
  }
  return {};
}

}  // namespace

std::string inlined_into(const std::string& function, const std::string& caller) {
  return fmt::format("`{}` is inlined into `{}`", function, caller);
}

void FunctionSet::add(const Symbol& symbol, protocol::EntryKind kind, bool returns_two_words) {
  const auto is_same = [&](const Entry& entry) { return entry.symbol.code.start == symbol.code.start; };
  if (symbol.form == Symbol::clone) inner.push_back(symbol);
  if (symbol.form == Symbol::whole && std::ranges::none_of(entries, is_same))
    entries.push_back({symbol, kind, returns_two_words});
}

void plan_detours(const FunctionSet& functions, const ModuleCode& code, const symbols::ElfFile& names, DetourSet& set) {
  set.obstacle = find_inlined_entry(functions, code, names);
  if (!set.obstacle.empty()) return;
  std::vector<Span> spans(functions.entries.size());
  std::ranges::transform(functions.entries, spans.begin(), [](auto& entry) { return entry.symbol.code; });
  const std::vector<StartOrRefusal> starts = move_starts(code, spans);
  std::set<uint64_t> hooked = functions.hooked_imports;
  for (const auto& [start, refusal] : starts) {
    if (refusal.empty()) hooked.insert(start.function);
  }

  ExternalCalls external_calls(code);
  bool misses_frees = false;
  for (size_t index = 0; index < starts.size(); ++index) {
    const auto& [start, refusal] = starts[index];
    const auto& [symbol, kind, returns_two_words] = functions.entries[index];
    const bool is_pools = protocol::is_pools(kind.effect);
    const std::vector<protocol::MovedStart> patches = refusal.empty() ? std::vector{start}
                                                      : is_pools      ? std::vector<protocol::MovedStart>()
                                                                      : redirect_callers(code, symbol.code);
    const bool saves_registers = is_pools || returns_two_words || !external_calls.has_any(start.function);
    for (const protocol::MovedStart& patch : patches)
      set.detours.push_back({patch, 0, kind, set.detours.empty(), saves_registers});
    if (!patches.empty()) set.functions.push_back(symbol.code);
    // One that only passes its work on to a hooked function needs no hook of its own.
    if (!patches.empty() || (!is_pools && always_calls(code, start.function, hooked))) continue;
    set.obstacle = fmt::format("`{}` {}", symbols::function_name(symbol.name), refusal);
    misses_frees |= kind.effect != protocol::Effect::allocates && kind.effect != protocol::Effect::allocates_into;
  }
  // Without some allocations the figures are too low, which the report can say. Without some frees they mean nothing.
  if (misses_frees) set.detours.clear();
}

}  // namespace tinyprof::runner
