#include "agent/runtimes/python.h"

#include <algorithm>
#include <iterator>

#include "agent/elf/executable_symbols.h"
#include "agent/runtimes/cold_code.h"
#include "agent/runtimes/python_code.h"

namespace tinyprof::agent {

constinit Python python{};

namespace {

using protocol::PythonSupport;

constexpr char evaluator_symbol[] = "_PyEval_EvalFrameDefault";
constexpr char version_symbol[] = "Py_GetVersion";  // Every version has it.

// Calls visit(const char* name, auto& member) for each symbol but the evaluator.
void for_each_symbol(Python::Symbols& symbols, auto visit) {
  visit(version_symbol, symbols.version_text);
  visit("Py_Version", symbols.version);  // From 3.11 on.
  visit("PyGILState_GetThisThreadState", symbols.this_thread);
  visit("PyInterpreterState_Main", symbols.main_interpreter);
  visit("_Py_IsFinalizing", symbols.is_finalizing);
  visit("Py_IsFinalizing", symbols.is_finalizing);  // Its name from 3.13 on.
  visit("PyMem_GetAllocator", symbols.get_allocator);
  visit("PyMem_SetAllocator", symbols.set_allocator);
  visit("PyCode_Type", symbols.code_type);
  visit("PyType_Type", symbols.type_type);
  visit("_PyRuntime", symbols.runtime);
}

Span span_of(const ElfImage& module, const Elf64_Sym& symbol) {
  return {module.bias() + symbol.st_value, module.bias() + symbol.st_value + symbol.st_size};
}

void adopt(const ElfImage& module, const Python::Symbols& symbols) {
  python.symbols = symbols;
  python.map = module.map();
  python.examined.store(Python::Examined::no);
  python.announced_in.store(0);
  python.module = module.extent();
  process.has_python.store(true);
}

// An executable that links libpython.a exports none of it, unless it is to load extension modules. Reading its symbol
// table takes time, so that is done only if it imports two functions that CPython does and few others.
void find_unexported(const ElfImage& executable) {
  unsigned signs = 0;
  executable.for_each_got_entry([&](uint64_t*, const char* name) {
    signs |= (equal(name, "forkpty") ? 1 : 0) | (equal(name, "wcsxfrm") ? 2 : 0);
  });
  if (signs != 3) return;
  const ExecutableSymbols table;
  Python::Symbols symbols{};
  table.for_each([&](const Elf64_Sym& symbol, const char* name) {
    if (!starts_with(name + (*name == '_' ? 1 : 0), "Py")) return;
    if (equal(name, evaluator_symbol)) symbols.evaluator = span_of(executable, symbol);
    for_each_symbol(symbols, [&]<class Member>(const char* wanted, Member& member) {
      if (equal(name, wanted)) member = reinterpret_cast<Member>(span_of(executable, symbol).start);
    });
  });
  if (symbols.evaluator.size() != 0 || table.has_section(".PyRuntime")) adopt(executable, symbols);
}

// As sys.hexversion. Before 3.11 there is only a text, such as "3.10.0rc1 (default, ...".
uint32_t read_version(const Python::Symbols& symbols) {
  if (symbols.version != nullptr) return *symbols.version;
  if (symbols.version_text == nullptr) return 0;
  const char* text = symbols.version_text();
  uint64_t version = 0;
  for (int part = 0; part < 3; ++part) version = (version | take_number(text)) << 8;
  return static_cast<uint32_t>(version | (text[-1] == 'a' || text[-1] == 'b' ? 0xa0 : 0xf0));
}

bool agrees_with_published_offsets(const PythonLayout& layout, uint64_t runtime) {
  if (layout.published_thread == PythonLayout::none) return true;
  const uint64_t* frame = &field(runtime, layout.published_frame);
  return field(runtime, layout.published_thread) == layout.current_frame && frame[0] == layout.previous &&
         frame[1] == layout.code && frame[2] == layout.instruction && frame[4] == layout.owner;
}

PythonSupport judge(uint32_t version, const Python::Symbols& symbols) {
  const uint32_t index = protocol::minor_version(version) - oldest_python;
  if (version == 0) return PythonSupport::no_symbols;
  if (version >> 24 != 3 || index >= std::size(python_layouts) || protocol::is_alpha_or_beta(version))
    return PythonSupport::other_version;
  if (symbols.evaluator.size() == 0 || symbols.this_thread == nullptr || symbols.main_interpreter == nullptr ||
      symbols.is_finalizing == nullptr || symbols.get_allocator == nullptr || symbols.set_allocator == nullptr ||
      symbols.code_type == 0 || symbols.runtime == 0) {
    return PythonSupport::no_symbols;
  }
  python.layout = python_layouts[index];
  // A build that is free-threaded, or that traces references, gives every object a longer header.
  const bool agrees = field(symbols.code_type, python_offset::type) == symbols.type_type &&
                      field(symbols.code_type, python_offset::basic_size) == python.layout.code_bytes &&
                      agrees_with_published_offsets(python.layout, symbols.runtime);
  return agrees ? PythonSupport::known : PythonSupport::other_layout;
}

// False while another thread is at it.
bool examine() {
  auto state = python.examined.load(std::memory_order_acquire);
  if (state != Python::Examined::no || !python.examined.compare_exchange_strong(state, Python::Examined::under_way))
    return state == Python::Examined::yes;
  python.version = read_version(python.symbols);
  python.support = judge(python.version, python.symbols);
  if (python.support == PythonSupport::known) python.cold_evaluator = find_cold_code(python.symbols.evaluator);
  python.examined.store(Python::Examined::yes, std::memory_order_release);
  return true;
}

}  // namespace

void find_python_in(const ElfImage& module) {
  if (python.map != nullptr || module.definition(version_symbol) == nullptr) return;
  Python::Symbols symbols{};
  if (const Elf64_Sym* evaluator = module.definition(evaluator_symbol)) symbols.evaluator = span_of(module, *evaluator);
  // An executable that uses a variable of a library has a copy of it, which replaces the library's.
  const ElfImage executable(executable_map());
  for_each_symbol(symbols, [&]<class Member>(const char* name, Member& member) {
    const uint64_t copy = executable.address_of(name);
    if (const uint64_t address = copy != 0 ? copy : module.address_of(name)) member = reinterpret_cast<Member>(address);
  });
  adopt(module, symbols);
}

void find_python() {
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) find_python_in(ElfImage(map));
  if (python.map == nullptr) find_unexported(ElfImage(executable_map()));
}

void forget_python(const link_map* map) {
  if (map == nullptr || map != python.map) return;
  python.running.store(false);
  python.module = {};
  python.map = nullptr;
  unhook_pymalloc(false);
}

// Python chooses its allocator before it makes an interpreter, and calls malloc between that and its first object.
void follow_python_life() {
  if (!examine() || python.support != PythonSupport::known) return;
  const bool running = python.symbols.is_finalizing() == 0 && python.symbols.main_interpreter() != 0;
  if (python.running.load(std::memory_order_relaxed) == running || python.running.exchange(running) == running) return;
  if (!running) return;
  watch_code_objects();
  hook_pymalloc();
}

// Nothing was heard of the libraries that came and went since the last attach.
void join_python() {
  const link_map* const earlier = python.map;
  python.map = nullptr;
  python.module = {};
  python.running.store(false);
  find_python();
  if (python.map != earlier) unhook_pymalloc(false);
  if (python.map != nullptr) follow_python_life();
}

void leave_python() {
  if (python.map == nullptr || python.examined.load() != Python::Examined::yes ||
      python.support != PythonSupport::known)
    return;
  unhook_pymalloc(true);
  unwatch_code_objects();
}

}  // namespace tinyprof::agent
