// Stands in for libFuzzer: gives each named file to the target once.
#include <fmt/core.h>

#include <cstdint>
#include <span>

#include "shared/base/file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {
  for (const char* path : std::span(argv + 1, argc - 1)) {
    fmt::print(stderr, "{}\n", path);
    const std::string input = tinyprof::read_file(path, UINT32_MAX);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  }
  return argc > 1 ? 0 : 1;
}
