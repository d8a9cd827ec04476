// A line on a terminal's standard error that shows how far long work has come.
#pragma once

#include <cstdint>

namespace tinyprof::analyzer {

class Progress {
 public:
  Progress();
  ~Progress() { clear(); }
  // Silent for the first second, and always when standard error is no terminal. `share` is from 0 to 1.
  void update(double share);
  // Takes the line away, before anything else is printed.
  void clear();

 private:
  bool on_terminal_;
  bool shown_ = false;
  uint64_t next_ns_;
};

}  // namespace tinyprof::analyzer
