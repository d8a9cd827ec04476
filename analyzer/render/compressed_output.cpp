#include "analyzer/render/compressed_output.h"

#include <libdeflate.h>

#include <array>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"
#include "shared/ledger/io/zstd_result.h"

namespace tinyprof::analyzer {

constexpr size_t block_bytes = size_t{64} << 10;
// libdeflate does not stream, so a longer export is several gzip members in a row, which gzip's readers join.
constexpr size_t gzip_member_bytes = size_t{16} << 20;
constexpr int gzip_level = 3;

std::string gzip_member(std::string_view bytes, int level) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> gzip(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!gzip) throw_out_of_memory();
  std::string member(libdeflate_gzip_compress_bound(gzip.get(), bytes.size()), '\0');
  member.resize(libdeflate_gzip_compress(gzip.get(), bytes.data(), bytes.size(), member.data(), member.size()));
  return member;
}

CompressedOutput::CompressedOutput(const std::filesystem::path& path, Compression compression)
    : out_(path), compression_(compression) {
  if (out_.is_terminal()) throw Error("InvalidArgument", "this export is binary; name a file with -o, or pipe it");
  if (!zstd_) throw_out_of_memory();
}

void CompressedOutput::write(std::string_view bytes) {
  pending_.append(bytes);
  if (pending_.size() >= (compression_ == Compression::gzip ? gzip_member_bytes : block_bytes)) compress_pending(false);
}

void CompressedOutput::finish() {
  compress_pending(true);
  out_.finish();
}

void CompressedOutput::compress_pending(bool last) {
  switch (compression_) {
    case Compression::zstd: write_zstd(last); break;
    case Compression::gzip: out_.write(gzip_member(pending_, gzip_level)); break;
    case Compression::none: out_.write(pending_);
  }
  pending_.clear();
}

void CompressedOutput::write_zstd(bool last) {
  std::array<char, block_bytes> block;
  ZSTD_inBuffer input{pending_.data(), pending_.size(), 0};
  size_t held_back = 0;
  do {
    ZSTD_outBuffer output{block.data(), block.size(), 0};
    held_back = ZSTD_compressStream2(zstd_.get(), &output, &input, last ? ZSTD_e_end : ZSTD_e_continue);
    if (ledger::is_zstd_error(held_back)) throw Error("CompressionFailed", ZSTD_getErrorName(held_back));
    out_.write({block.data(), output.pos});
  } while (input.pos < input.size || (last && held_back > 0));
}

}  // namespace tinyprof::analyzer
