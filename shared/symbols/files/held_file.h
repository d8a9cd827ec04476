// A file that stays readable after it is deleted or renamed over, and whose truncation is an error, never a SIGBUS.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "shared/base/fd.h"

namespace tinyprof::symbols {

// Equal only for the same content of the same file.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t changed_unix_ns = 0;
  uint64_t fingerprint = 0;  // File times may be too coarse to tell two quick writes apart.
  auto operator<=>(const FileVersion&) const = default;
};

// Every function throws Error. The const ones may be called from several threads.
class HeldFile {
 public:
  explicit HeldFile(const std::filesystem::path& path);         // Only a regular file.
  HeldFile(std::string content, std::filesystem::path within);  // For a file that is embedded in another.
  HeldFile(const HeldFile&) = delete;
  HeldFile& operator=(const HeldFile&) = delete;
  ~HeldFile();

  // From now on a mapping holds the file. Only the kernel ever reads that mapping.
  void close_descriptor();

  void read(uint64_t offset, std::span<char> into) const;
  // Hands over the whole content, and then checks it as below.
  void read_pieces(const std::function<void(std::string_view)>& consume) const;
  // Throws FileChanged if another file has been written over this one. What was read before is then not to be used.
  void check_unchanged() const;

  [[nodiscard]] int descriptor() const { return fd_.get(); }
  [[nodiscard]] std::span<char> embedded_content() { return content_; }
  [[nodiscard]] const FileVersion& version() const { return version_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  [[nodiscard]] size_t fingerprint() const;

  std::filesystem::path path_;
  Fd fd_;
  FileVersion version_;
  char* mapping_ = nullptr;
  std::string content_;
};

}  // namespace tinyprof::symbols
