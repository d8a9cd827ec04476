#include "runner/detours/pool_functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "shared/attribution/function_names.h"
#include "shared/attribution/pattern.h"
#include "shared/symbols/demangle.h"

namespace tinyprof::runner {
namespace {

using protocol::Effect;
using protocol::EntryKind;

struct SliceFunction {
  std::string_view name;
  EntryKind kind;
};
constexpr SliceFunction slice_functions[] = {
    {glib_pool, {.effect = Effect::pool_allocates, .size = 0}},
    {"g_slice_alloc0", {.effect = Effect::pool_allocates, .size = 0}},
    {"g_slice_copy", {.effect = Effect::pool_allocates, .size = 0}},
    {"g_slice_free1", {.effect = Effect::pool_frees, .block = 1}},
    {"g_slice_free_chain_with_offset", {.effect = Effect::pool_frees_list, .block = 1}}};
constexpr std::string_view sign_of_newer_glib = "g_string_free_and_steal";

std::string without_anonymous_scopes(std::string name) {
  constexpr std::string_view scope = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(scope, at)) != std::string::npos;) name.erase(at, scope.size());
  return name;
}

std::string comparable(const std::string& name) {
  std::string text = without_anonymous_scopes(name);
  std::erase(text, ' ');
  return text;
}

// Adds the functions of one name. Gives an obstacle, or nothing.
std::string add_named(const FunctionName& name, const EntryKind& kind, std::span<const Symbol> symbols,
                      FunctionSet& set, bool& is_found) {
  std::map<std::string, std::string> by_instance;
  bool has_whole = false;
  for (const Symbol& symbol : symbols) {
    if (!name.matches(symbol.name.c_str())) continue;
    is_found = true;
    has_whole |= symbol.form == Symbol::whole;
    set.add(symbol, kind);
    const std::string full = without_anonymous_scopes(symbols::function_name(symbol.name));
    const std::string& first = by_instance.try_emplace(full.substr(0, full.find('(')), full).first->second;
    if (first != full) return fmt::format("`{}` may be `{}` or `{}`", name.typed(), first, full);
  }
  return has_whole ? "" : fmt::format("the compiler has changed the arguments of `{}`", name.typed());
}

}  // namespace

FunctionName::FunctionName(std::string typed) : typed_(std::move(typed)), comparable_(comparable(typed_)) {
  std::string scopes = without_anonymous_scopes(bare_name(typed_));
  if (const size_t op = scopes.find("::operator"); op != std::string::npos) scopes.resize(op);
  const std::string_view last = after_last(scopes, ':');
  identifier_ = fmt::format("{}{}", last.size(), last);
}

bool FunctionName::matches(const char* symbol) const {
  if (strncmp(symbol, typed_.c_str(), typed_.size()) == 0 && without_suffix(symbol) == typed_) return true;
  if (symbol[0] != '_' || strstr(symbol, identifier_.c_str()) == nullptr || !symbols::is_mangled(symbol)) return false;
  const std::string name = symbols::function_name(symbol);
  const std::string full = comparable(name);
  const bool has_parameters = comparable_.find('(') != std::string::npos;
  return full == comparable_ || full.starts_with(comparable_ + (has_parameters ? "const" : "(")) ||
         comparable(bare_name(name)) == comparable_;
}

PoolFunctions pool_functions_of(const Pool& pool, std::span<const Symbol> symbols) {
  PoolFunctions found;
  const EntryKind alloc{.effect = Effect::pool_allocates, .size = static_cast<uint8_t>(pool.spec.size - 1)};
  const EntryKind free{.effect = Effect::pool_frees, .block = static_cast<uint8_t>(pool.spec.block - 1)};
  found.obstacle = add_named(pool.alloc, alloc, symbols, found, found.has_alloc);
  const std::string obstacle = add_named(pool.free, free, symbols, found, found.has_free);
  if (found.obstacle.empty()) found.obstacle = obstacle;
  return found;
}

bool may_be_slice_function(const char* name) {
  if (name[0] != 'g' || name[1] != '_') return false;
  const std::string_view base = without_suffix(name);
  return base == sign_of_newer_glib || std::ranges::count(slice_functions, base, &SliceFunction::name) != 0;
}

FunctionSet slice_functions_of(std::span<const Symbol> symbols) {
  FunctionSet set;
  const auto has = [&](std::string_view name) { return std::ranges::count(symbols, name, &Symbol::name) != 0; };
  if (!has(glib_pool) || has(sign_of_newer_glib)) return set;
  for (const auto& [name, kind] : slice_functions) {
    for (const Symbol& symbol : symbols) {
      if (symbol.name == name) set.add(symbol, kind);
    }
  }
  return set;
}

std::string name_for_spelling(const char* symbol) {
  if (!symbols::is_mangled(symbol)) return std::string(without_suffix(symbol));
  return without_anonymous_scopes(bare_name(symbols::function_name(symbol)));
}

}  // namespace tinyprof::runner
