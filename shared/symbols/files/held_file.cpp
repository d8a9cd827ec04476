#include "shared/symbols/files/held_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "shared/base/error.h"

namespace tinyprof::symbols {

HeldFile::HeldFile(const std::filesystem::path& path) : path_(path) {
  // The path may come from a recording or from the program, and merely opening a device can have effects.
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) throw_errno("FileUnreadable", "cannot open", path);
  if (!S_ISREG(status.st_mode)) throw Error("FileUnreadable", "not a regular file", path);
  fd_ = Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd_ || fstat(fd_.get(), &status) != 0) throw_errno("FileUnreadable", "cannot open", path);
  version_ = {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
              status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec};
  version_.fingerprint = fingerprint();
}

HeldFile::HeldFile(std::string content, std::filesystem::path within)
    : path_(std::move(within)), version_{.size = content.size()}, content_(std::move(content)) {
  version_.fingerprint = fingerprint();
}

HeldFile::~HeldFile() {
  if (mapping_ != nullptr) munmap(mapping_, version_.size);
}

void HeldFile::close_descriptor() {
  void* mapping = mmap(nullptr, version_.size, PROT_READ, MAP_PRIVATE, fd_.get(), 0);
  if (mapping == MAP_FAILED) throw_errno("FileUnreadable", "cannot map", path_);
  mapping_ = static_cast<char*>(mapping);
  fd_ = Fd();
}

void HeldFile::read(uint64_t offset, std::span<char> into) const {
  if (offset > version_.size || into.size() > version_.size - offset) {
    throw Error("FileUnreadable", "a part lies beyond the end of the file", path_);
  }
  if (!content_.empty()) {
    content_.copy(into.data(), into.size(), offset);
    return;
  }
  while (!into.empty()) {
    ssize_t count = 0;
    if (fd_) {
      count = pread(fd_.get(), into.data(), into.size(), static_cast<off_t>(offset));
    } else {
      const iovec to{into.data(), into.size()};
      const iovec from{mapping_ + offset, into.size()};
      count = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
      // Kernels can be built without that call, and containers often forbid it.
      if (count < 0 && (errno == ENOSYS || errno == EPERM)) {
        const Fd memory(open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
        count = pread(memory.get(), into.data(), into.size(), reinterpret_cast<off_t>(from.iov_base));
      }
    }
    if (count < 0) throw_errno("FileUnreadable", "cannot read", path_);
    if (count == 0) throw Error("FileChanged", "the file was cut short", path_);
    offset += count;
    into = into.subspan(count);
  }
}

void HeldFile::read_pieces(const std::function<void(std::string_view)>& consume) const {
  std::vector<char> piece(std::min<uint64_t>(version_.size, 128 << 10));
  for (uint64_t offset = 0; offset < version_.size; offset += piece.size()) {
    piece.resize(std::min(piece.size(), version_.size - offset));
    read(offset, piece);
    consume({piece.data(), piece.size()});
  }
  check_unchanged();
}

void HeldFile::check_unchanged() const {
  if (fingerprint() != version_.fingerprint) throw Error("FileChanged", "the file was overwritten", path_);
}

// Without a descriptor there is no fstat. An ELF file has its build id at one end, and its sections' sizes at the
// other.
size_t HeldFile::fingerprint() const {
  std::array<char, 8192> ends{};
  const size_t length = std::min(ends.size() / 2, version_.size);
  read(0, std::span(ends).first(length));
  read(version_.size - length, std::span(ends).last(length));
  return std::hash<std::string_view>()({ends.data(), ends.size()});
}

}  // namespace tinyprof::symbols
