#include "runner/scan/class_names.h"

#include "shared/symbols/demangle.h"

namespace tinyprof::runner {
namespace {

// What an object's vtable pointer has around it, in the Itanium ABI.
struct AddressPoint {
  int64_t offset_to_top;  // 0 at the start of an object.
  uint64_t type_info;     // 0 with -fno-rtti. Its second word points to the mangled name.
  uint64_t first_function;
};

std::string without_prefix(const std::string& text, std::string_view prefix) {
  return text.starts_with(prefix) ? ledger::fitting_name(text.substr(prefix.size())) : "";
}

}  // namespace

ClassNames::ClassNames(HeapGraph& graph, const std::vector<bool>* skipped, const proc::RemoteMemory& memory,
                       const CodeMap& code) {
  const auto is_static = [&](uint64_t address) {
    return address < arch::address_limit &&
           code.place_of(code.ledger_address(address)).role != CodeMap::Role::no_module;
  };
  const auto add = [&](uint64_t address) -> uint32_t {
    const auto point = memory.get<AddressPoint>(address - offsetof(AddressPoint, first_function));
    if (!point || point->offset_to_top != 0 || (point->type_info != 0 && !is_static(point->type_info))) return 0;
    // A class with virtual bases may have no virtual function.
    if (point->type_info == 0 && !is_static(point->first_function)) return 0;
    const uint64_t name = point->type_info == 0 ? 0 : memory.word(point->type_info + sizeof(uint64_t));
    // A type_info has a vtable itself, of a class in this namespace.
    const uint64_t its_name =
        memory.word(memory.word(memory.word(point->type_info) - sizeof(uint64_t)) + sizeof(uint64_t));
    const bool has_name = is_static(name) && is_static(its_name) && memory.text(its_name).starts_with("N10__cxxabiv1");
    vtables_.push_back({code.ledger_address(address), has_name ? memory.text(name) : ""});
    return static_cast<uint32_t>(vtables_.size());
  };
  std::vector<std::optional<uint32_t>> checked(graph.vtables.size() + 1);
  for (BlockNumber block = 0; !graph.vtables.empty() && block < graph.blocks.count(); ++block) {
    uint32_t& type = graph.types[block];
    if (type == 0 || (skipped != nullptr && (*skipped)[block])) continue;
    std::optional<uint32_t>& known = checked[type];
    if (!known) known = add(graph.vtables[type - 1]);
    type = *known;
  }
}

std::vector<std::string> ClassNames::names(const ImageSymbolizer::VariableAt& variable_at) const {
  std::vector<std::string> names;
  for (const auto& [address, mangled_type] : vtables_) {
    // GCC marks the name of a file-local type with a star.
    const std::string symbol = "_ZTS" + mangled_type.substr(mangled_type.starts_with('*') ? 1 : 0);
    std::string& name = names.emplace_back(without_prefix(symbols::demangle(symbol.c_str()), "typeinfo name for "));
    if (!name.empty()) continue;
    if (const auto vtable = variable_at(address, false)) name = without_prefix(vtable->name, "vtable for ");
  }
  return names;
}

}  // namespace tinyprof::runner
