#include "analyzer/attribution/site_finder.h"

#include <algorithm>
#include <array>
#include <map>

#include "shared/attribution/function_names.h"
#include "shared/ledger/model/python_frames.h"

namespace tinyprof::analyzer {

constexpr int max_unnamed_in_allocator = 3;

SiteFinder::SiteFinder(const ReplayResult& ledger, const Profile& profile, const Wrappers& wrappers)
    : ledger_(ledger), profile_(profile), wrappers_(wrappers) {
  const Names& names = ledger.names;
  const bool has_virtual_machine = names.has_module(is_node_file) || names.has_module(is_jvm_file);
  if (ledger.process && (names.has_python_frames() || (has_virtual_machine && names.has_named_generated_code())))
    installed_.emplace(*ledger.process, names.python_module());
  if (ledger.pool) pool_function_ = sole_first_function();
}

FramePosition SiteFinder::site(StackIndex stack) {
  if (stack >= sites_.size()) sites_.resize(ledger_.stacks.size());
  if (!sites_[stack]) sites_[stack] = find_site(stack);
  return sites_[stack];
}

FramePosition SiteFinder::find_site(StackIndex stack) {
  const FramePosition position = site_by_names(stack);
  if (!position || code_at(position.address).named) return position;
  if (const FramePosition caller = is_cgo_malloc(position) ? program_from(outer(position)) : FramePosition())
    return caller;
  if (!std::exchange(has_met_unnamed_site_, true)) find_unnamed_wrappers();
  FramePosition site = position;
  while (site && unnamed_wrappers_.contains(site.address)) site = program_from(outer(site));
  return site ? site : position;
}

// cgo's C function around malloc has no name in a stripped program, but the Go function that calls it has.
bool SiteFinder::is_cgo_malloc(FramePosition position) {
  for (position = outer(position); position; position = outer(position)) {
    const std::string& function = ledger_.names.frames(position.address)[position.inlined].function;
    if (!function.starts_with("runtime.")) return function.ends_with("._cgo_cmalloc");
  }
  return false;
}

// Without names, a wrapper is recognised from the call graph: a module calls the allocator from only a few places, and
// each of those is reached from at least as many. A wrapper may be a short chain of calls.
void SiteFinder::find_unnamed_wrappers() {
  struct Candidate {
    std::array<absl::flat_hash_set<uint64_t>, max_unnamed_in_allocator> callers;  // At each depth.
  };
  std::map<const ledger::ModuleNote*, std::map<uint64_t, Candidate>> modules;
  for (const StackCosts& row : profile_.stacks) {
    FramePosition position = row.costs[Cost::calls] == 0 ? FramePosition() : site_by_names(row.stack);
    if (!position || role(position) != Role::program) continue;
    Candidate& candidate = modules[ledger_.names.module(position.address)][position.address];
    for (auto& callers : candidate.callers) {
      if (code_at(position.address).named || !(position = program_from(outer(position)))) break;
      callers.insert(position.address);
    }
  }
  for (const auto& [module, sites] : modules) {
    std::vector<uint64_t> found;
    size_t through_wrappers = 0;
    size_t direct = 0;
    for (const auto& [address, candidate] : sites) {
      const auto* fork =
          std::ranges::find_if(candidate.callers, [](const auto& callers) { return callers.size() != 1; });
      if (fork == candidate.callers.end() || fork->size() < std::max<size_t>(2, sites.size())) {
        ++direct;
        continue;
      }
      through_wrappers += fork->size();
      found.push_back(address);
      for (const auto* link = candidate.callers.begin(); link != fork; ++link) found.push_back(*link->begin());
    }
    if (module != nullptr && through_wrappers >= 2 * direct) unnamed_wrappers_.insert(found.begin(), found.end());
  }
}

FramePosition SiteFinder::site_by_names(StackIndex stack) {
  FramePosition start = innermost(stack);
  if (ledger_.pool) {
    start = past_pool(start);
  } else if (!makes_heap_calls(stack)) {
    start = past_allocator(start);
  }
  start = past_declared(start);
  FramePosition position = program_from(start);
  while (position && serves_allocator(position)) position = program_from(outer(position));
  if (position || (installed_ && (position = best_installed(start)))) return position;
  for (position = start; position; position = outer(position)) {
    if (role(position) != Role::allocator) return position;
  }
  return start;
}

FramePosition SiteFinder::best_installed(FramePosition start) {
  FramePosition best;
  std::optional<Provenance> of_best;
  for (FramePosition position = start; position; position = outer(position)) {
    const std::optional<Provenance> installed = code_at(position.address).installed;
    if (!installed || role(position) != Role::library || (of_best && *of_best <= *installed)) continue;
    best = position;
    of_best = installed;
  }
  return best;
}

FramePosition SiteFinder::caller(FramePosition position) {
  if (!position) return {};
  return role(position) == Role::program ? program_from(outer(position)) : outer(position);
}

// A function in the program's language tells more than a native one that passes the call on to it, and the module that
// is being imported more than the machinery that does so.
std::string SiteFinder::callee_of_site(StackIndex stack) {
  const FramePosition end = site(stack);
  FramePosition callee;
  for (FramePosition position = innermost(stack); position != end; position = outer(position)) {
    if (installed_) {
      if (code_at(position.address).is_runtimes) continue;
      const ledger::SourceFrame& frame = ledger_.names.frames(position.address).back();
      const bool tells_less = !is_managed(position.address) || package_of(frame.file) == "importlib";
      if (tells_less && callee && is_managed(callee.address) && package_of(file_at(callee)) != "importlib") continue;
    }
    callee = position;
  }
  if (!callee) return "";
  const std::string& function = ledger_.names.frames(callee.address)[callee.inlined].function;
  const std::string package = installed_ ? package_of(file_at(callee)) : "";
  if (package.empty()) return function;
  return is_managed(callee.address) && function != "<module>" ? package + "." + function : package;
}

std::string_view SiteFinder::file_at(FramePosition position) const {
  const std::string_view module = ledger_.names.module_path(position.address);
  if (!module.empty()) return module;
  return ledger_.names.frames(position.address).back().file;
}

bool SiteFinder::is_managed(uint64_t address) const {
  return ledger::python_addresses.contains(address) ||
         (ledger_.names.module(address) == nullptr && !ledger_.names.known_frames(address).empty());
}

Provenance SiteFinder::provenance_of(uint64_t address, const ledger::SourceFrame& frame) const {
  if (!installed_) return Provenance::own;
  if (ledger::python_addresses.contains(address)) return installed_->of_python(frame);
  return is_managed(address) ? InstalledCode::of_generated(frame)
                             : installed_->of_native(frame, ledger_.names.module_path(address));
}

FramePosition SiteFinder::innermost(StackIndex stack) const {
  if (ledger_.stacks[stack].leaf == 0) return {};
  return {ledger_.stacks.site(stack), 0, ledger_.stacks.caller_node(stack)};
}

FramePosition SiteFinder::outer(FramePosition position) {
  return ++position.inlined < code_at(position.address).roles.size() ? position : at_node(position.next);
}

FramePosition SiteFinder::at_node(uint32_t node) const {
  if (node == 0) return {};
  const ledger::FrameNode& frame = ledger_.stacks.tree()[node];
  return {frame.address, 0, frame.caller};
}

const SiteFinder::Code& SiteFinder::look_up(uint64_t address) {
  if (const auto known = code_.find(address); known != code_.end()) return known->second;
  Code code{{}, {}, !ledger_.names.known_frames(address).empty(), {}};
  for (const ledger::SourceFrame& frame : ledger_.names.frames(address)) {
    Role& role = code.roles.emplace_back(wrappers_.role(frame, ledger_.names.module_identity(address)));
    if (role == Role::allocator && is_heap_allocator(frame.function)) code.heap_entry = code.roles.size() - 1;
    if (role == Role::program && ledger_.pool && is_library_of_pool(*ledger_.pool, ledger_.names.module_path(address)))
      role = Role::library;
    const Provenance provenance = role == Role::program ? provenance_of(address, frame) : Provenance::own;
    if (provenance == Provenance::own) continue;
    role = Role::library;
    code.installed = provenance;
  }
  code.is_runtimes = provenance_of(address, ledger_.names.frames(address).back()) == Provenance::runtime;
  return code_[address] = std::move(code);
}

// The function that reports a block through tinyprof.h is the pool's own.
FramePosition SiteFinder::past_pool(FramePosition start) {
  FramePosition position = start;
  while (position && is_annotation(frame_at(position).function)) position = outer(position);
  if (!position) return start;
  const std::string& function = frame_at(position).function;
  const bool is_own = position != start || function == pool_function_ || is_name_of_pool(function);
  // A program may also report blocks straight from main.
  return is_own && program_from(outer(position)) ? outer(position) : position;
}

// Without debug information, the inlined functions of tinyprof.h do not show. The pool's own function is then the one
// in which every stack starts, if several others call it. Empty if there is none.
std::string SiteFinder::sole_first_function() {
  std::string sole;
  absl::flat_hash_set<std::string_view> callers;
  for (const StackCosts& row : profile_.stacks) {
    const FramePosition first = innermost(row.stack);
    if (row.costs[Cost::calls] == 0 || !first) continue;
    const ledger::SourceFrame& frame = frame_at(first);
    if (frame.line != 0 || (!sole.empty() && frame.function != sole)) return {};
    sole = frame.function;
    if (const FramePosition caller = outer(first)) callers.insert(frame_at(caller).function);
  }
  if (callers.size() < 2 || ledger_.pool == glib_pool) return {};
  // A pool that is named after a function was hooked there, so its stacks start in the caller.
  const ledger::FrameTree& tree = ledger_.stacks.tree();
  for (uint32_t node = 1; node < tree.size(); ++node) {
    if (is_name_of_pool(ledger_.names.frames(tree[node].address).back().function)) return {};
  }
  return sole;
}

bool SiteFinder::is_name_of_pool(const std::string& function) const {
  return function == ledger_.pool || bare_name(function) == ledger_.pool;
}

bool SiteFinder::makes_heap_calls(StackIndex stack) {
  if (makes_heap_calls_.empty()) {
    makes_heap_calls_.resize(ledger_.stacks.size());
    for (const StackCosts& row : profile_.stacks) {
      if (row.costs[Cost::calls] != 0) makes_heap_calls_[row.stack] = true;
    }
  }
  return stack >= makes_heap_calls_.size() || makes_heap_calls_[stack];  // `watch` asks of stacks that came later.
}

// An allocator that is not hooked maps its pages many frames deep, and no list has the names of all those.
FramePosition SiteFinder::past_allocator(FramePosition start) {
  for (FramePosition position = start; position; position = at_node(position.next)) {
    if (const std::optional<uint32_t> entry = code_at(position.address).heap_entry)
      start = {position.address, *entry, position.next};
  }
  return start;
}

FramePosition SiteFinder::past_declared(FramePosition start) {
  if (!wrappers_.any_declared()) return start;
  for (FramePosition position = start; position;) {
    const bool declared = role(position) == Role::declared;
    position = outer(position);
    if (declared && position) start = position;
  }
  return start;
}

FramePosition SiteFinder::program_from(FramePosition position) {
  while (position) {
    const std::vector<Role>& roles = code_at(position.address).roles;
    for (; position.inlined < roles.size(); ++position.inlined) {
      if (roles[position.inlined] == Role::program) return position;
      if (roles[position.inlined] == Role::entry) return {};
    }
    position = at_node(installed_ ? past_installed(position.next) : position.next);
  }
  return {};
}

// The first node from this one outwards that has a frame of the program's, or an entry. Hundreds of a runtime's frames
// may lie before it, so the answer is kept for each.
uint32_t SiteFinder::past_installed(uint32_t first) {
  constexpr uint32_t unknown = UINT32_MAX;
  const ledger::FrameTree& tree = ledger_.stacks.tree();
  past_installed_.resize(tree.size(), unknown);
  past_installed_[0] = 0;
  const auto ends_search = [](Role role) { return role == Role::program || role == Role::entry; };
  uint32_t last = first;
  while (past_installed_[last] == unknown && std::ranges::none_of(code_at(tree[last].address).roles, ends_search))
    last = tree[last].caller;
  if (past_installed_[last] == unknown) past_installed_[last] = last;
  for (uint32_t node = first; node != last; node = tree[node].caller) past_installed_[node] = past_installed_[last];
  return past_installed_[last];
}

// A stripped library has no names for the static functions between its exported allocator and malloc.
bool SiteFinder::serves_allocator(FramePosition position) {
  const uint64_t first = position.address;
  for (int unnamed = 0; position && !code_at(position.address).named; position = outer(position)) {
    if (++unnamed > max_unnamed_in_allocator) return false;
  }
  return position && position.address != first && role(position) == Role::allocator &&
         ledger_.names.module(position.address) == ledger_.names.module(first);
}

}  // namespace tinyprof::analyzer
