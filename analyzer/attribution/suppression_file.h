// Reads suppression files: LeakSanitizer's `leak:PATTERN` lines, and memcheck's `Memcheck:Leak` entries.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tinyprof::analyzer {

// A set of the kinds of live block.
struct LeakKinds {
  bool direct = false;     // Lost, and the head of its structure: memcheck's `definite`.
  bool indirect = false;   // Lost, below a head.
  bool reachable = false;  // With memcheck's `possible`, since a pointer into a block's middle counts here.

  static constexpr LeakKinds all() { return {true, true, true}; }
  [[nodiscard]] constexpr bool includes(LeakKinds other) const {
    return (direct || !other.direct) && (indirect || !other.indirect) && (reachable || !other.reachable);
  }
};

// One location line of a memcheck entry.
struct FramePattern {
  enum class Kind : uint8_t { function, object, source, any_frames };
  Kind kind = Kind::any_frames;
  std::string glob = {};  // With `*` and `?`.
  uint32_t line = 0;      // Of a source, or 0 for any.
  auto operator<=>(const FramePattern&) const = default;
};

struct Suppression {
  std::string name;                       // LeakSanitizer's pattern, or the name of memcheck's entry.
  std::vector<FramePattern> frames = {};  // Of memcheck's entry, from the allocation function outwards.
  LeakKinds kinds = LeakKinds::all();

  [[nodiscard]] bool is_memcheck() const { return !frames.empty(); }
};

// Entries for other errors and other tools of valgrind's are skipped. Throws Error, with the file and the line.
std::vector<Suppression> read_suppressions(const std::string& path);

}  // namespace tinyprof::analyzer
