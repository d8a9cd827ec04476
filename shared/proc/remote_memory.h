// The memory of another process.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "shared/base/fd.h"
#include "shared/freestanding/span.h"

namespace tinyprof::proc {

// It is the memory of one image: once the process has ended or run another program, nothing can be read.
class RemoteMemory {
 public:
  explicit RemoteMemory(Fd file) : file_(std::move(file)) {}  // /proc/PID/mem

  // False if the file was refused; errno then says why.
  explicit operator bool() const { return static_cast<bool>(file_); }

  [[nodiscard]] bool read(uint64_t address, void* into, size_t size) const;
  // As pread: the bytes up to the first that cannot be read, -1 if that is the first, and 0 if the image has gone.
  [[nodiscard]] ssize_t read_some(uint64_t address, void* into, size_t size) const {
    return pread(file_.get(), into, size, static_cast<off_t>(address));
  }
  // As for a debugger, pages that the process itself may not write are written too.
  [[nodiscard]] bool write(uint64_t address, const void* bytes, size_t size) const;
  // What can be read of it, up to a few KiB.
  [[nodiscard]] std::string text(uint64_t address) const;

  // These two make it a reader for shared/elf.
  bool read(uint64_t address, auto& value) const { return read(address, &value, sizeof value); }
  [[nodiscard]] bool has_text(uint64_t address, const char* wanted) const { return text(address) == wanted; }

  template <class Value>
  [[nodiscard]] std::optional<Value> get(uint64_t address) const {
    Value value;
    return read(address, &value, sizeof value) ? std::optional(value) : std::nullopt;
  }
  // 0 if it cannot be read.
  [[nodiscard]] uint64_t word(uint64_t address) const { return get<uint64_t>(address).value_or(0); }
  // Empty if it cannot be read, or is larger than any table of a sound program.
  template <class Value>
  [[nodiscard]] std::vector<Value> array(uint64_t address, uint64_t count) const {
    std::vector<Value> values(count <= max_array_bytes / sizeof(Value) ? count : 0);
    if (!read(address, values.data(), values.size() * sizeof(Value))) values.clear();
    return values;
  }

 private:
  static constexpr uint64_t max_array_bytes = 256 << 20;

  Fd file_;
};

inline bool RemoteMemory::read(uint64_t address, void* into, size_t size) const {
  return read_some(address, into, size) == static_cast<ssize_t>(size);
}

inline bool RemoteMemory::write(uint64_t address, const void* bytes, size_t size) const {
  return pwrite(file_.get(), bytes, size, static_cast<off_t>(address)) == static_cast<ssize_t>(size);
}

inline std::string RemoteMemory::text(uint64_t address) const {
  std::array<char, 4096> buffer;
  const ssize_t count = read_some(address, buffer.data(), buffer.size());
  return {buffer.data(), strnlen(buffer.data(), std::max<ssize_t>(count, 0))};
}

}  // namespace tinyprof::proc
