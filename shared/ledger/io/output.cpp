#include "shared/ledger/io/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include <memory>

#include "shared/base/error.h"
#include "shared/base/fd.h"
#include "shared/base/file.h"
#include "shared/base/out_of_memory.h"
#include "shared/ledger/io/zstd_result.h"

namespace tinyprof::ledger {

FileOutput::FileOutput(const std::filesystem::path& path) : name_(path == "-" ? "standard output" : path) {
  const auto file = std::make_shared<Fd>(
      path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                  : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!*file) throw_errno("FileUnwritable", "cannot create the file", name_);
  if (path != "-") make_private(file->get());
  append_ = [file, name = name_](std::string_view bytes) { write_all(file->get(), bytes, name); };
}

void FileOutput::append(std::string_view bytes) {
  if (std::exchange(failed_, true)) throw Error("FileUnwritable", "an earlier write failed", name_);
  append_(bytes);
  failed_ = false;
}

void append_zstd_frame(std::string& out, std::string_view content, int level) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw_out_of_memory();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const size_t room = ZSTD_compressBound(content.size());
  const auto frame = std::make_unique_for_overwrite<char[]>(room);
  const size_t size = ZSTD_compress2(context.get(), frame.get(), room, content.data(), content.size());
  if (is_zstd_error(size)) throw Error("CompressionFailed", ZSTD_getErrorName(size));
  out.append(frame.get(), size);
}

}  // namespace tinyprof::ledger
