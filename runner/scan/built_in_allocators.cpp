#include "runner/scan/built_in_allocators.h"

#include <chrono>
#include <memory>

#include "shared/attribution/allocator_symbols.h"
#include "shared/base/spans.h"
#include "shared/symbols/module.h"

namespace tinyprof::runner {
namespace {

// The symbolizer's thread may be busy with a download, and the program waits meanwhile.
constexpr std::chrono::seconds longest_wait_for_symbols{10};

BuiltInAllocators::Symbols read_allocators_symbols(symbols::Module& module, symbols::DebugFiles& debug_files) {
  BuiltInAllocators::Symbols found;
  module.for_each_symbol(debug_files, [&](const Elf64_Sym& symbol, std::string_view name) {
    if (!may_be_allocators(name)) return;
    const Span span{symbol.st_value, symbol.st_value + symbol.st_size};
    if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && is_allocators_cache(name)) found.caches.push_back(span);
    if (ELF64_ST_TYPE(symbol.st_info) == STT_TLS && is_allocators_cache(name)) found.thread_caches.push_back(span);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    if (is_page_mapper(name)) found.page_mappers.push_back(span);
    if (belongs_to_allocator(name)) found.functions.push_back(span);
  });
  for (std::vector<Span>* spans : {&found.page_mappers, &found.functions}) *spans = united(std::move(*spans));
  return found;
}

}  // namespace

bool BuiltInAllocators::has_known_family(const CodeMap::Place& place) const {
  constexpr auto other = ledger::AllocatorFamily::other;
  return place.role != CodeMap::Role::no_module && code_.built_in_allocator(place.module).value_or(other) != other;
}

void BuiltInAllocators::request(uint32_t module) {
  const auto [entry, added] = by_module_.try_emplace(module);
  if (!added) return;
  auto promise = std::make_shared<std::promise<Symbols>>();
  entry->second.pending = promise->get_future();
  names_.inspect(module, [promise](symbols::Module& file, symbols::DebugFiles& debug_files) {
    promise->set_value(read_allocators_symbols(file, debug_files));
  });
}

void BuiltInAllocators::wait() {
  for (const CodeMap::Loaded& module : code_.loaded()) {
    if (has_known_family({module.role, module.number})) request(module.number);
  }
  const auto deadline = std::chrono::steady_clock::now() + longest_wait_for_symbols;
  for (auto& [module, entry] : by_module_) {
    if (!entry.pending.valid() || entry.pending.wait_until(deadline) != std::future_status::ready) continue;
    try {
      entry.symbols = entry.pending.get();
    } catch (const std::future_error&) {
      entry.symbols = {};  // The job was dropped, as the file could not be opened.
    }
  }
}

const BuiltInAllocators::Symbols& BuiltInAllocators::symbols_of(uint32_t module) const {
  static const Symbols none;
  const auto entry = by_module_.find(module);
  return entry == by_module_.end() ? none : entry->second.symbols;
}

bool BuiltInAllocators::is_in(std::vector<Span> Symbols::* kind, uint64_t address) const {
  if (by_module_.empty()) return false;
  const CodeMap::Place place = code_.place_of(address);
  return place.role != CodeMap::Role::no_module && contains(symbols_of(place.module).*kind, place.file_address);
}

}  // namespace tinyprof::runner
