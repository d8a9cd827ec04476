// What the one who reaps a process learns of its end.
#pragma once

#include <cstdint>
#include <optional>

namespace tinyprof::proc {

struct ExitStatus {
  static ExitStatus exited(int code) { return {code, std::nullopt}; }
  static ExitStatus killed(int signal) { return {128 + signal, signal}; }

  int code = 0;  // As a shell gives it.
  std::optional<int> signal;
  uint64_t peak_rss = 0;  // In bytes, of it or of any descendant that it reaped. 0 if unknown.
};

}  // namespace tinyprof::proc
