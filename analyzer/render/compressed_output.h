// A binary export on its way to a file.
#pragma once

#include <zstd.h>

#include <memory>

#include "analyzer/render/output.h"
#include "shared/freestanding/enum_names.h"

namespace tinyprof::analyzer {

enum class Compression : uint8_t { zstd, gzip, none };
constexpr auto names_of(Compression) { return name_list("zstd", "gzip", "none"); }

std::string gzip_member(std::string_view bytes, int level);

class CompressedOutput {
 public:
  // Throws Error, also if the bytes would go to a terminal.
  CompressedOutput(const std::filesystem::path& path, Compression compression);

  void write(std::string_view bytes);
  void finish();

 private:
  void compress_pending(bool last);
  void write_zstd(bool last);

  Output out_;
  Compression compression_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string pending_;
};

}  // namespace tinyprof::analyzer
