// Downloads debug files through libdebuginfod.
#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "shared/base/error.h"
#include "shared/base/fd.h"
#include "shared/symbols/debug_files.h"

namespace tinyprof::symbols {
namespace {

// Loaded on request: linking it would make every start pay for libcurl and its thirty libraries.
template <class Function>
Function* client_function(const char* name) {
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error("DebuginfodUnavailable", "--debuginfod needs the package libdebuginfod1");
  return reinterpret_cast<Function*>(function);
}

}  // namespace

void require_debuginfod() {
  client_function<void*()>("debuginfod_begin");
  const char* servers = secure_getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0') {
    throw Error("DebuginfodUnavailable", "--debuginfod needs a server in DEBUGINFOD_URLS");
  }
}

std::filesystem::path fetch_debug_file(const std::string& build_id) {
  const std::unique_ptr<void, void (*)(void*)> client(client_function<void*()>("debuginfod_begin")(),
                                                      client_function<void(void*)>("debuginfod_end"));
  if (!client) return {};
  const auto find = client_function<int(void*, const char*, int, char**)>("debuginfod_find_debuginfo");
  char* path = nullptr;
  const Fd file(find(client.get(), build_id.c_str(), 0, &path));  // Length 0: the id is in hex.
  const std::unique_ptr<char, decltype(&std::free)> owner(path, &std::free);
  return file && path != nullptr ? path : "";
}

}  // namespace tinyprof::symbols
