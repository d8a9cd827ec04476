// The one exception type of the runner and the analyzer: a name, a place and a cause.
#pragma once

#include <stdexcept>
#include <string>

namespace tinyprof {

class Error : public std::runtime_error {
 public:
  // `name` is CamelCase, and is the ledger format's own name for the fault where it has one.
  // `place` is a file, `file:line` or `file: chunk N`; it may be empty.
  Error(std::string name, std::string cause, std::string place = {});

  // "place: Name: cause" is what().
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& cause() const { return cause_; }
  [[nodiscard]] const std::string& place() const { return place_; }

 private:
  std::string name_;
  std::string cause_;
  std::string place_;
};

// Throws an Error whose cause is `action` followed by the text of errno.
[[noreturn]] void throw_errno(std::string name, const std::string& action, std::string place = {});

}  // namespace tinyprof
