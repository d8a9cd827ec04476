// The one exception type of the runner and the analyzer: a name, a place and a cause.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace tinyprof {

class Error : public std::runtime_error {
 public:
  // `name` is CamelCase, and is the ledger format's own name for the fault where it has one.
  // `place` is a file, `file:line` or `file: chunk N`; it may be empty.
  Error(std::string name, std::string cause, std::string place = {})
      : std::runtime_error((place.empty() ? "" : place + ": ") + name + ": " + cause),
        name_(std::move(name)),
        cause_(std::move(cause)),
        place_(std::move(place)) {}

  // "place: Name: cause" is what().
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& cause() const { return cause_; }
  [[nodiscard]] const std::string& place() const { return place_; }

  // The same fault, at another place; and the same unless it has a place already.
  [[nodiscard]] Error at(std::string place) const { return {name_, cause_, std::move(place)}; }
  [[nodiscard]] Error at_unless_placed(std::string place) const {
    return place_.empty() ? at(std::move(place)) : *this;
  }

 private:
  std::string name_;
  std::string cause_;
  std::string place_;
};

// Throws an Error whose cause is `action` followed by the text of errno.
[[noreturn]] inline void throw_errno(std::string name, const std::string& action, std::string place = {}) {
  const std::string reason = std::generic_category().message(errno);
  throw Error(std::move(name), action + ": " + reason, std::move(place));
}

}  // namespace tinyprof
