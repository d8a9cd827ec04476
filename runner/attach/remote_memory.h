// The memory of another process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shared/support/fd.h"

namespace tinyprof::runner::attach {

struct Span {
  uint64_t start = 0;
  uint64_t size = 0;
  [[nodiscard]] bool contains(uint64_t address) const { return address - start < size; }
};

// It is the memory of one image: once the process has ended or run another program, nothing can be read.
class RemoteMemory {
 public:
  explicit RemoteMemory(Fd file) : file_(std::move(file)) {}  // /proc/PID/mem

  [[nodiscard]] bool read(uint64_t address, void* into, size_t size) const;
  // As for a debugger, pages that the process itself may not write are written too.
  [[nodiscard]] bool write(uint64_t address, const void* bytes, size_t size) const;
  // What can be read of it, up to a few KiB.
  [[nodiscard]] std::string text(uint64_t address) const;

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

}  // namespace tinyprof::runner::attach
