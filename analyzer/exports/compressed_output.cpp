#include "analyzer/exports/compressed_output.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <new>

#include "shared/ledger/io/zstd_result.h"
#include "shared/support/error.h"
#include "shared/support/out_of_memory.h"

namespace tinyprof::analyzer {

class CompressedOutput::Codec {
 public:
  virtual ~Codec() = default;
  virtual void encode(std::string_view bytes, bool last, Output& out) = 0;
};

namespace {

constexpr size_t block_bytes = size_t{64} << 10;

class Plain final : public CompressedOutput::Codec {
 public:
  void encode(std::string_view bytes, bool /*last*/, Output& out) override { out.write(bytes); }
};

class Gzip final : public CompressedOutput::Codec {
 public:
  Gzip() {
    constexpr int level = 3;  // The last of zlib's fast ones.
    constexpr int with_gzip_header = 16;
    if (deflateInit2(&stream_, level, Z_DEFLATED, MAX_WBITS + with_gzip_header, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK) {
      throw_out_of_memory();
    }
  }
  ~Gzip() override { deflateEnd(&stream_); }

  void encode(std::string_view bytes, bool last, Output& out) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(block_.data());
      stream_.avail_out = block_.size();
      deflate(&stream_, last ? Z_FINISH : Z_NO_FLUSH);
      out.write({block_.data(), block_.size() - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

 private:
  z_stream stream_{};
  std::array<char, block_bytes> block_{};
};

class Zstd final : public CompressedOutput::Codec {
 public:
  Zstd() {
    if (!context_) throw_out_of_memory();
  }

  void encode(std::string_view bytes, bool last, Output& out) override {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    size_t held_back = 0;
    do {
      ZSTD_outBuffer output{block_.data(), block_.size(), 0};
      held_back = ZSTD_compressStream2(context_.get(), &output, &input, last ? ZSTD_e_end : ZSTD_e_continue);
      if (ledger::is_zstd_error(held_back)) throw Error("CompressionFailed", ZSTD_getErrorName(held_back));
      out.write({block_.data(), output.pos});
    } while (input.pos < input.size || (last && held_back > 0));
  }

 private:
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::array<char, block_bytes> block_{};
};

std::unique_ptr<CompressedOutput::Codec> make_codec(Compression compression) {
  if (compression == Compression::gzip) return std::make_unique<Gzip>();
  if (compression == Compression::zstd) return std::make_unique<Zstd>();
  return std::make_unique<Plain>();
}

}  // namespace

CompressedOutput::CompressedOutput(const std::filesystem::path& path, Compression compression)
    : out_(path), codec_(make_codec(compression)) {
  if (out_.is_terminal()) throw Error("InvalidArgument", "this export is binary; name a file with -o, or pipe it");
}

CompressedOutput::~CompressedOutput() = default;

void CompressedOutput::write(std::string_view bytes) {
  pending_.append(bytes);
  if (pending_.size() < block_bytes) return;
  codec_->encode(pending_, false, out_);
  pending_.clear();
}

void CompressedOutput::finish() {
  codec_->encode(pending_, true, out_);
  out_.finish();
}

}  // namespace tinyprof::analyzer
