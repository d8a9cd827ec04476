#include "shared/ledger/io/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include <memory>
#include <utility>

#include "shared/support/error.h"
#include "shared/support/file.h"

namespace tinyprof::ledger {

Output::Output(const std::filesystem::path& path)
    : path_(path == "-" ? "standard output" : std::filesystem::absolute(path)),
      stream_(path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  struct stat status = {};
  if (!stream_ || fstat(stream_.get(), &status) != 0) throw_errno("FileUnwritable", "cannot create the file", path_);
  if (path != "-" && S_ISREG(status.st_mode)) stream_ = Fd();
}

void Output::append(std::string_view bytes) {
  if (std::exchange(failed_, true)) throw Error("FileUnwritable", "an earlier write failed", path_);
  const Fd file(stream_ ? -1 : open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!stream_ && !file) throw_errno("FileUnwritable", "cannot open", path_);
  write_all(stream_ ? stream_.get() : file.get(), bytes, path_);
  failed_ = false;
}

void append_zstd_frame(std::string& out, std::string_view content, int level) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const size_t room = ZSTD_compressBound(content.size());
  const auto frame = std::make_unique_for_overwrite<char[]>(room);
  const size_t size = ZSTD_compress2(context.get(), frame.get(), room, content.data(), content.size());
  if (ZSTD_isError(size) != 0) throw Error("CompressionFailed", ZSTD_getErrorName(size));
  out.append(frame.get(), size);
}

}  // namespace tinyprof::ledger
