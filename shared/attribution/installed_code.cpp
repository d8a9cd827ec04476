#include "shared/attribution/installed_code.h"

#include <algorithm>
#include <filesystem>

#include "shared/attribution/pattern.h"
#include "shared/base/text.h"

namespace tinyprof {
namespace {

// What follows the last of these folders in the path. Empty if it has none.
std::string_view below(std::string_view path, std::initializer_list<std::string_view> folders) {
  for (const std::string_view folder : folders) {
    if (const size_t place = path.rfind(folder); place != std::string_view::npos)
      return path.substr(place + folder.size());
  }
  return {};
}

std::string_view in_packages(std::string_view path) {
  return below(path, {"/site-packages/", "/dist-packages/", "/node_modules/", "/usr/share/nodejs/"});
}

std::string_view in_pythons_library(std::string_view path) {
  if (path.starts_with("<frozen ")) return path.substr(path.find(' ') + 1);
  const std::string_view rest = below(path, {"/lib/python3", "/lib64/python3"});
  const size_t slash = rest.find('/');
  return slash == std::string_view::npos ? "" : rest.substr(slash + 1);
}

bool is_runtime_file(std::string_view path) {
  return is_python_file(path) || is_node_file(path) || is_jvm_file(path) ||
         is_one_of(after_last(path, '/'), {"java", "libjli.so"});
}

}  // namespace

bool is_python_file(std::string_view path) {
  return matches_any({"python", "python3", "python3.*", "platform-python*", "libpython3*"}, after_last(path, '/'));
}

bool is_node_file(std::string_view path) {
  return matches_any({"node", "nodejs", "libnode.so*"}, after_last(path, '/'));
}

bool is_jvm_file(std::string_view path) { return after_last(path, '/') == "libjvm.so"; }

InstalledCode::InstalledCode(const ledger::ProcessNote& process, std::string_view python_module)
    : executable_(process.executable), python_module_(python_module), script_folders_{"/usr/bin", "/usr/local/bin"} {
  using Path = std::filesystem::path;
  if (!is_runtime_file(executable_)) return;
  if (const Path folder = Path(executable_).parent_path(); folder.filename() == "bin") {
    runtime_libraries_ = folder.parent_path() / "lib" / "";
    script_folders_.push_back(folder);
  }
  // That of a virtual environment, whose interpreter is a symbolic link.
  if (!process.argv.empty() && Path(process.argv.front()).parent_path().filename() == "bin")
    script_folders_.push_back(Path(process.argv.front()).parent_path());
}

Provenance InstalledCode::of_python(const ledger::SourceFrame& frame) const {
  const std::string_view file = frame.file;
  if (!in_packages(file).empty()) return Provenance::package;
  if (!in_pythons_library(file).empty()) return Provenance::standard_library;
  // What dataclasses, namedtuple and some packages compile from a template.
  const bool is_template = file == "<string>" && (frame.function.starts_with("__create_fn__") ||
                                                  (frame.function == "<lambda>" && frame.line == 1));
  if (is_template || matches_any({"<__array_function__ internals>", "<attrs generated *", "<decorator-gen-*"}, file))
    return Provenance::runtime;
  const std::filesystem::path path(file);
  const bool is_launcher =
      frame.function == "<module>" && path.extension() != ".py" &&
      (std::ranges::count(script_folders_, path.parent_path().string()) != 0 || matches_whole("*/.local/bin/*", file));
  return is_launcher ? Provenance::runtime : Provenance::own;
}

Provenance InstalledCode::of_generated(const ledger::SourceFrame& frame) {
  if (!in_packages(frame.file).empty()) return Provenance::package;
  if (frame.file.starts_with("node:") || !in_pythons_library(frame.file).empty()) return Provenance::standard_library;
  if (!frame.file.empty()) return Provenance::own;
  if (matches_any({"java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*", "kotlin.*", "scala.*"}, frame.function))
    return Provenance::standard_library;
  // A Java method has its class and its parameters. The rest are stubs, such as "Interpreter" or "Builtin:ArrayPush".
  return matches_whole("*.*(*", frame.function) ? Provenance::own : Provenance::runtime;
}

Provenance InstalledCode::of_native(const ledger::SourceFrame& frame, std::string_view module) const {
  if (module.empty() || is_runtime_file(module)) return Provenance::runtime;
  // In a program that links CPython in, only its source file can show that a function is the program's.
  if (module == python_module_ &&
      matches_any({"", "*/Objects/*", "*/Python/*", "*/Modules/*", "*/Parser/*", "*/Include/*"}, frame.file))
    return Provenance::runtime;
  if (module == executable_) return Provenance::own;
  const bool is_installed = !in_packages(module).empty() || !in_pythons_library(module).empty() ||
                            matches_any({"/lib/*", "/lib64/*", "/usr/lib/*", "/usr/lib64/*"}, module) ||
                            (!runtime_libraries_.empty() && module.starts_with(runtime_libraries_));
  return is_installed ? Provenance::native_library : Provenance::own;
}

std::string package_of(std::string_view path) {
  if (path.starts_with("node:")) return std::string(path.substr(path.find_last_of(":/") + 1));
  std::string_view rest = in_packages(path);
  if (rest.empty()) rest = in_pythons_library(path);
  if (rest.starts_with("lib-dynload/")) rest = after_last(rest, '/');
  // A scoped package of npm's has two folders.
  return std::string(rest.substr(0, rest.find_first_of("/.>", rest.starts_with('@') ? rest.find('/') + 1 : 0)));
}

}  // namespace tinyprof
