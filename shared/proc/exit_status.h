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
  std::optional<uint64_t> peak_rss = {};  // In bytes, of it or of any descendant that it reaped.
};

}  // namespace tinyprof::proc
