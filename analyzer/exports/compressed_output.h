// A binary export on its way to a file, compressed as one stream.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "analyzer/output/output.h"

namespace tinyprof::analyzer {

enum class Compression : uint8_t { none, gzip, zstd };

class CompressedOutput {
 public:
  // Throws Error, also if the bytes would go to a terminal.
  CompressedOutput(const std::filesystem::path& path, Compression compression);
  ~CompressedOutput();

  void write(std::string_view bytes);
  void finish();

  class Codec;

 private:
  Output out_;
  std::unique_ptr<Codec> codec_;
  std::string pending_;
};

}  // namespace tinyprof::analyzer
