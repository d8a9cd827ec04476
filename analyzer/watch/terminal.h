// The whole terminal, through ncurses. It is put back as it was when this goes, also after Ctrl-C or SIGTERM.
#pragma once

#include <optional>
#include <span>

#include "analyzer/watch/screen.h"
#include "shared/base/clock.h"

namespace tinyprof::analyzer {

class Terminal {
 public:
  // Throws the Error NoTerminal unless standard input and output are one.
  static void require();

  // Throws the Error NoTerminal for a kind of terminal that it cannot draw on.
  Terminal();
  Terminal(const Terminal&) = delete;
  ~Terminal();

  [[nodiscard]] ScreenSize size() const;
  void show(std::span<const ScreenLine> lines);
  // None if the time passes first.
  std::optional<Key> read_key(Duration longest);
};

}  // namespace tinyprof::analyzer
