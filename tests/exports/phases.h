// Recordings of fixtures/exports/phases.c, and the figures that its table gives.
#pragma once

#include <cstdint>
#include <string>

#include "tests/support/sandbox.h"

namespace tinyprof::test::phases {

inline constexpr uint64_t calls = 1000 + 4 + 5000 + 10;
inline constexpr uint64_t bytes = 100'000 + 4'000'000 + 320'000 + 20'000;
inline constexpr uint64_t peak = 100'000 + 4'000'000;
inline constexpr uint64_t leaked = 100'000 + 20'000;

inline void build(const Sandbox& box, const std::string& flags = "-g") {
  box.must("cc " + flags + R"( -I "$SOURCE/include" "$FIXTURES/exports/phases.c" -o phases)");
}

// `arguments` are the runner's, with the command.
inline void record(const Sandbox& box, const std::string& arguments = "-o rec -- ./phases") {
  box.must("tinyprof-run --preload --quiet " + arguments + " && false || test $? = 3");
}

// Records as `rec` a run in which a function, an argument, a scope and a mark all have this name.
inline const std::string hostile = "</script><img src=x onerror=alert(1)>;\n\x1b[31m\xff<!--";
// A ledger holds UTF-8, so the last of the odd bytes has become U+FFFD.
inline const std::string hostile_shown = "</script><img src=x onerror=alert(1)>;\\n\\x1b[31m\xef\xbf\xbd<!--";
inline void record_hostile(const Sandbox& box) {
  build(box, "");
  box.write("name", hostile);
  box.must(R"sh(objcopy --redefine-sym "keep_small=$(cat name)" phases)sh");
  record(box, R"sh(-o rec -- ./phases "$(cat name)")sh");
}

}  // namespace tinyprof::test::phases
