#include "runner/detours/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "runner/detours/heap_functions.h"
#include "runner/symbolizer/allocator_recognizer.h"
#include "shared/base/spelling.h"
#include "shared/freestanding/c_strings.h"

namespace tinyprof::runner {
namespace {

using ledger::AllocatorFamily;

constexpr size_t max_plans = 4096;  // A test suite may run any number of programs.
constexpr size_t max_searched_files = 256;

std::vector<Symbol> imports_of(const symbols::ElfFile& elf) {
  return find_symbols(
      elf, ".dynsym", [](const Elf64_Sym& symbol) { return symbol.st_shndx == SHN_UNDEF; },
      [](const char* name) {
        return strcmp(name, "madvise") == 0 || starts_with(name, "mmap") || may_be_heap_function(name);
      });
}

bool has_detour_at(const ModulePlan& plan, uint64_t function) {
  return std::ranges::any_of(plan,
                             [=](auto& set) { return std::ranges::count(set.functions, function, &Span::start); });
}

}  // namespace

DetourPlanner::DetourPlanner(const std::vector<PoolSpec>& pools, bool finds_slices,
                             std::shared_ptr<symbols::DebugFiles> debug_files)
    : finds_slices_(finds_slices || std::ranges::count(pools, glib_pool, &PoolSpec::alloc) != 0),
      debug_files_(std::move(debug_files)) {
  for (const PoolSpec& spec : pools) {
    if (spec.alloc != glib_pool) pools_.push_back({Pool(spec), false, nullptr, {}});
  }
}

std::shared_ptr<const ModulePlan> DetourPlanner::plan(const ModuleFile& file) {
  const std::lock_guard lock(mutex_);
  if (plans_.size() == max_plans) plans_.clear();
  std::shared_ptr<const ModulePlan>& plan = plans_[{file.elf.file().version(), file.is_executable}];
  try {
    if (!plan) plan = std::make_shared<ModulePlan>(make_plan(file));
  } catch (const Error&) {
    plan = std::make_shared<ModulePlan>();
  }
  return plan;
}

std::unique_ptr<symbols::ElfFile> DetourPlanner::debug_file_of(const ModuleFile& file) {
  const auto tell = [](std::atomic<uint32_t>* word, uint32_t value) {
    if (word != nullptr) word->store(value);
  };
  const auto done = [&](std::atomic<uint32_t>* word) { tell(word, 0); };
  const std::unique_ptr<std::atomic<uint32_t>, decltype(done)> fetching(fetching_, done);
  tell(fetching.get(), 1);
  return debug_files_->for_module(file.elf, file.path, file.root);
}

// The agent itself hooks a library that exports malloc. One that maps no memory has no allocator.
ModulePlan DetourPlanner::make_plan(const ModuleFile& file) {
  const ModuleCode code(file.elf);
  const bool exports_malloc = code.exports("malloc");
  if (exports_malloc && !file.is_executable) return {};
  const std::vector<Symbol> imports = imports_of(file.elf);
  const auto imports_function = [&](const char* name) { return std::ranges::count(imports, name, &Symbol::name) != 0; };
  const bool gives_pages_back = imports_function("madvise");  // As each known allocator does.
  const bool maps_memory = gives_pages_back || imports_function("mmap") || imports_function("mmap64");
  const bool may_have_heap = file.is_executable || (maps_memory && !is_allocator_file(file.path.native()));
  if (!may_have_heap && pools_.empty() && !(finds_slices_ && code.exports(std::string(glib_pool).c_str()))) return {};

  const bool wants_symbols = file.is_executable || (may_have_heap && gives_pages_back) || !pools_.empty();
  const auto debug_file = wants_symbols && file.elf.find(".symtab") == nullptr ? debug_file_of(file) : nullptr;
  const symbols::ElfFile& names = debug_file && debug_file->find(".symtab") != nullptr ? *debug_file : file.elf;
  const std::vector<Symbol> symbols = find_symbols(names, is_defined_function, [&](const char* name) {
    const auto is_pools = [=](auto& sought) {
      return sought.pool.alloc.matches(name) || sought.pool.free.matches(name);
    };
    return may_be_heap_function(name) || may_be_slice_function(name) || std::ranges::any_of(pools_, is_pools);
  });

  ModulePlan plan;
  const HeapFunctions heap =
      may_have_heap ? heap_functions_of(symbols, imports, file.is_executable, code) : HeapFunctions();
  if (!heap.entries.empty()) {
    DetourSet& set = plan.emplace_back();
    set.has_malloc = heap.has_malloc;
    set.is_known = heap.is_known;
    set.needs_search_for_inlined = !heap.is_known || !gives_pages_back;
    // A program may have functions of its own with a family's names.
    if (gives_pages_back && names.lists_all_functions()) {
      set.family = heap.family;
    } else if (gives_pages_back) {
      set.family = from_name<AllocatorFamily>(allocator_by_messages(file.elf)).value_or(heap.family);
    }
    plan_detours(heap, code, names, set);
  }
  plan_pools(symbols, code, names, plan);
  return plan;
}

void DetourPlanner::plan_pools(std::span<const Symbol> symbols, const ModuleCode& code, const symbols::ElfFile& names,
                               ModulePlan& plan) {
  if (const FunctionSet slices = slice_functions_of(symbols); finds_slices_ && !slices.entries.empty()) {
    DetourSet& set = plan.emplace_back();
    set.pool = glib_pool;
    set.is_asked_for = set.needs_search_for_inlined = false;
    plan_detours(slices, code, names, set);
  }
  for (SoughtPool& sought : pools_) {
    const PoolFunctions functions = pool_functions_of(sought.pool, symbols);
    if (functions.has_alloc != functions.has_free)
      sought.missing = functions.has_alloc ? &sought.pool.free : &sought.pool.alloc;
    if (!functions.has_alloc || !functions.has_free) continue;
    sought.is_found = true;
    DetourSet set{.pool = sought.pool.spec.alloc, .detours = {}, .functions = {}, .obstacle = functions.obstacle};
    for (const FunctionSet::Entry& entry : functions.entries) {
      if (has_detour_at(plan, entry.symbol.code.start))
        set.obstacle = fmt::format("`{}` is recorded already, for the heap or another pool", entry.symbol.name);
    }
    if (set.obstacle.empty()) plan_detours(functions, code, names, set);
    plan.push_back(std::move(set));
  }
  if (std::ranges::count(pools_, false, &SoughtPool::is_found) != 0 && searched_.size() < max_searched_files) {
    std::error_code gone;  // A path through /proc lasts only as long as its process.
    searched_.push_back(std::filesystem::canonical(names.file().path(), gone));
  }
}

Error DetourPlanner::error_for(const FunctionName& name) const {
  std::vector<std::string> names;
  for (const std::filesystem::path& path : searched_) {
    const auto add = [&](const char* symbol) { return names.push_back(name_for_spelling(symbol)), false; };
    if (const auto elf = symbols::try_open_elf(path)) find_symbols(*elf, is_defined_function, add);
  }
  const std::string nearest = nearest_name(name.typed(), names);
  if (nearest == name.typed())
    return {"UnknownFunction", fmt::format("`{}` is not in the same file as the other function of --pool", nearest)};
  return {"UnknownFunction",
          fmt::format("--pool names `{}`, but no function has that name{}. One that is inlined has no symbol, and a "
                      "stripped file needs --debug-dir or --debuginfod",
                      name.typed(), nearest.empty() ? "" : fmt::format("; the nearest is `{}`", nearest))};
}

std::optional<Error> DetourPlanner::unknown_function() {
  const std::lock_guard lock(mutex_);
  const auto sought = std::ranges::find(pools_, false, &SoughtPool::is_found);
  if (sought == pools_.end()) return std::nullopt;
  if (!sought->error) sought->error = error_for(sought->missing != nullptr ? *sought->missing : sought->pool.alloc);
  return sought->error;
}

std::optional<Error> DetourPlanner::half_known_pool() {
  const std::lock_guard lock(mutex_);
  for (const SoughtPool& sought : pools_) {
    if (!sought.is_found && sought.missing != nullptr) return error_for(*sought.missing);
  }
  return std::nullopt;
}

void append_detours(const DetourSet& set, uint64_t bias, std::vector<protocol::PlannedDetour>& detours) {
  for (protocol::PlannedDetour detour : set.detours) {
    detour.start.function += bias;
    detour.module_bias = bias;
    detours.push_back(detour);
  }
}

}  // namespace tinyprof::runner
