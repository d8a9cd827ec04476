#include "shared/ledger/io/input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include "shared/base/error.h"
#include "shared/base/fd.h"
#include "shared/base/out_of_memory.h"
#include "shared/ledger/io/zstd_result.h"
#include "shared/ledger/model/limits.h"

namespace tinyprof::ledger {
namespace {

class FileInput final : public Input {
 public:
  explicit FileInput(const std::filesystem::path& path)
      : Input(path == "-" ? "standard input" : path.string()),
        fd_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    struct stat status = {};
    if (!fd_ || fstat(fd_.get(), &status) != 0) throw_errno("FileUnreadable", "cannot open", name());
    if (S_ISREG(status.st_mode)) size_ = std::max<off_t>(status.st_size - lseek(fd_.get(), 0, SEEK_CUR), 0);
  }

  [[nodiscard]] double progress() const override {
    return size_ == endless || size_ == 0 ? 0 : static_cast<double>(done_) / static_cast<double>(size_);
  }

 private:
  static constexpr uint64_t endless = std::numeric_limits<uint64_t>::max();

  size_t read_some(char* buffer, size_t size) override {
    ssize_t count = 0;
    while ((count = ::read(fd_.get(), buffer, std::min(size, size_ - done_))) < 0) {
      if (errno != EINTR) throw_errno("FileUnreadable", "cannot read", name());
    }
    done_ += count;
    return count;
  }

  Fd fd_;
  uint64_t size_ = endless;
  uint64_t done_ = 0;
};

class RangeInput final : public Input {
 public:
  RangeInput(std::string name, std::shared_ptr<const Fd> file, uint64_t offset, uint64_t end)
      : Input(std::move(name)), file_(std::move(file)), offset_(offset), end_(std::max(offset, end)) {}
  [[nodiscard]] double progress() const override { return 0; }

 private:
  size_t read_some(char* buffer, size_t size) override {
    if (offset_ == end_) return 0;
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(file_->get(), buffer, std::min(size, end_ - offset_), static_cast<off_t>(offset_)));
    if (count < 0) throw_errno("FileUnreadable", "cannot read", name());
    offset_ += count;
    return count;
  }

  std::shared_ptr<const Fd> file_;
  uint64_t offset_;
  uint64_t end_;
};

class BytesInput final : public Input {
 public:
  explicit BytesInput(std::string_view bytes) : Input(""), rest_(bytes) {}
  [[nodiscard]] double progress() const override { return 0; }

 private:
  size_t read_some(char* buffer, size_t size) override {
    const size_t count = rest_.copy(buffer, size);
    rest_.remove_prefix(count);
    return count;
  }

  std::string_view rest_;
};

class ZstdInput final : public Input {
 public:
  explicit ZstdInput(std::unique_ptr<Input> source) : Input(source->name()), source_(std::move(source)) {
    if (!context_) throw_out_of_memory();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, max_zstd_window_log);
  }

  [[nodiscard]] bool cut_short() const override { return inside_frame_; }
  [[nodiscard]] double progress() const override { return source_->progress(); }

 private:
  size_t read_some(char* buffer, size_t size) override {
    ZSTD_outBuffer out{buffer, size, 0};
    while (out.pos == 0) {
      if (in_.pos == in_.size) in_ = {piece_.data(), source_->read(piece_.data(), piece_.size()), 0};
      if (in_.size == 0 && !inside_frame_) break;
      const size_t before = in_.pos;
      inside_frame_ = checked(ZSTD_decompressStream(context_.get(), &out, &in_)) != 0;
      allowance_ += (in_.pos - before) * max_zstd_ratio;
      if (in_.size == 0) break;
    }
    if (out.pos > allowance_) {
      throw Error("CompressionLimitExceeded",
                  fmt::format("the file expands more than {} times, which no ledger does", max_zstd_ratio), name());
    }
    allowance_ -= out.pos;
    return out.pos;
  }

  [[nodiscard]] size_t checked(size_t result) const {
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      throw Error("CompressionLimitExceeded",
                  fmt::format("the zstd window is over {} MiB; pipe the file through `zstd -dc --long=31`",
                              1 << (max_zstd_window_log - 20)),
                  name());
    }
    if (is_zstd_error(result)) {
      throw Error("DamagedLedger", fmt::format("zstd cannot read the file: {}", ZSTD_getErrorName(result)), name());
    }
    return result;
  }

  std::unique_ptr<Input> source_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string piece_ = std::string(ZSTD_DStreamInSize(), '\0');
  ZSTD_inBuffer in_{};
  uint64_t allowance_ = free_zstd_bytes;
  bool inside_frame_ = false;
};

}  // namespace

size_t Input::read(char* buffer, size_t size) {
  size_t done = peeked_.copy(buffer, size);
  peeked_.erase(0, done);
  while (done < size) {
    const size_t count = read_some(buffer + done, size - done);
    if (count == 0) break;
    done += count;
  }
  return done;
}

std::string Input::read_up_to(uint64_t size) {
  constexpr size_t piece_bytes = 1 << 20;
  std::string bytes;
  for (size_t done = 0; done == bytes.size() && done < size;) {
    const size_t start = done;
    done += std::min(piece_bytes, size - start);
    bytes.resize(done);
    bytes.resize(start + read(bytes.data() + start, done - start));
  }
  return bytes;
}

std::string_view Input::peek(size_t size) {
  if (peeked_.size() < size) {
    std::string first(size, '\0');
    first.resize(read(first.data(), size));
    peeked_ = std::move(first);
  }
  return std::string_view(peeked_).substr(0, size);
}

std::unique_ptr<Input> open_input(const std::filesystem::path& path) { return std::make_unique<FileInput>(path); }

std::unique_ptr<Input> open_range(std::string name, std::shared_ptr<const Fd> file, uint64_t offset, uint64_t end) {
  return std::make_unique<RangeInput>(std::move(name), std::move(file), offset, end);
}

std::unique_ptr<Input> open_bytes(std::string_view bytes) { return std::make_unique<BytesInput>(bytes); }

bool is_zstd(std::string_view first_bytes) {
  uint32_t magic = ZSTD_MAGICNUMBER;  // A file may be cut short even within these bytes.
  first_bytes.copy(reinterpret_cast<char*>(&magic), sizeof magic);
  const bool skippable = (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
  return !first_bytes.empty() && (magic == ZSTD_MAGICNUMBER || skippable);
}

std::unique_ptr<Input> decompressed(std::unique_ptr<Input> input) {
  return std::make_unique<ZstdInput>(std::move(input));
}

}  // namespace tinyprof::ledger
