#include "shared/ledger/writer.h"

#include "shared/ledger/jsonl/jsonl.h"
#include "shared/ledger/packed/packed.h"

namespace tinyprof::ledger {

Encoding encoding_for(const std::filesystem::path& path) {
  if (path.native().ends_with(".jsonl")) return Encoding::jsonl;
  return path.native().ends_with(".jsonl.zst") ? Encoding::jsonl_zstd : Encoding::packed;
}

std::unique_ptr<Writer> open_writer(const std::filesystem::path& path, Encoding encoding) {
  return open_writer(Output(path), encoding);
}

std::unique_ptr<Writer> open_writer(Output output, Encoding encoding) {
  if (encoding == Encoding::packed) return packed::make_writer(std::move(output));
  return jsonl::make_writer(std::move(output), encoding == Encoding::jsonl_zstd);
}

}  // namespace tinyprof::ledger
