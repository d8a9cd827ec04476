// The bytes that a reader reads: a file, a pipe, or what zstd makes of either.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "shared/base/fd.h"

namespace tinyprof::ledger {

class Input {
 public:
  explicit Input(std::string name) : name_(std::move(name)) {}
  virtual ~Input() = default;

  // Gives fewer than `size` bytes only at the end.
  size_t read(char* buffer, size_t size);
  // The same for a size that may be false: it takes memory only for what is there.
  std::string read_up_to(uint64_t size);
  // The first bytes, which `read` will still give. Only before the first `read`.
  std::string_view peek(size_t size);

  // For messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  // Whether the end came in the middle of a compressed frame.
  [[nodiscard]] virtual bool cut_short() const { return false; }
  // From 0 to 1; 0 for a pipe.
  [[nodiscard]] virtual double progress() const = 0;

 private:
  // Gives 0 only at the end.
  virtual size_t read_some(char* buffer, size_t size) = 0;

  std::string name_;
  std::string peeked_;
};

// The path `-` is standard input. A file ends where it ended when it was opened, so that a reader never chases a
// writer.
std::unique_ptr<Input> open_input(const std::filesystem::path& path);
// The bytes of an open file from `offset` up to `end`.
std::unique_ptr<Input> open_range(std::string name, std::shared_ptr<const Fd> file, uint64_t offset, uint64_t end);
// They must outlive it.
std::unique_ptr<Input> open_bytes(std::string_view bytes);

bool is_zstd(std::string_view first_bytes);
std::unique_ptr<Input> decompressed(std::unique_ptr<Input> input);

}  // namespace tinyprof::ledger
