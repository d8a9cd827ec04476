// In a program that is written in Python, JavaScript or Java, tells its author's code from what was installed: the
// runtime, its standard library and packages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shared/ledger/model/notes.h"

namespace tinyprof {

// In the order in which a stack's frames are tried for its site.
enum class Provenance : uint8_t {
  own,
  package,  // This and the next are in the program's language.
  standard_library,
  native_library,  // An extension module, or a library that one uses.
  runtime,         // The interpreter or the virtual machine, with the stubs that it generates.
};

// Whether the file is a runtime's own executable or library, and not a program that embeds it.
bool is_python_file(std::string_view path);
bool is_node_file(std::string_view path);
bool is_jvm_file(std::string_view path);

class InstalledCode {
 public:
  // `python_module` is the path of the file that has CPython's evaluator, if there is one.
  InstalledCode(const ledger::ProcessNote& process, std::string_view python_module);

  [[nodiscard]] Provenance of_python(const ledger::SourceFrame& frame) const;
  // A frame that a perf map has named.
  [[nodiscard]] static Provenance of_generated(const ledger::SourceFrame& frame);
  [[nodiscard]] Provenance of_native(const ledger::SourceFrame& frame, std::string_view module) const;

 private:
  std::string executable_;
  std::string python_module_;
  std::string runtime_libraries_;            // The folder `lib` beside the runtime's `bin`, as in a conda environment.
  std::vector<std::string> script_folders_;  // Where a package manager puts the scripts that start its programs.
};

// The name by which a program imports the file, up to its first dot: "numpy", "json", "express". Empty if the file is
// not in a folder of packages or in the standard library of Python or node.
std::string package_of(std::string_view path);

}  // namespace tinyprof
