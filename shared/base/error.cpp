#include "shared/base/error.h"

#include <cerrno>
#include <system_error>
#include <utility>

namespace tinyprof {

Error::Error(std::string name, std::string cause, std::string place)
    : std::runtime_error((place.empty() ? "" : place + ": ") + name + ": " + cause),
      name_(std::move(name)),
      cause_(std::move(cause)),
      place_(std::move(place)) {}

void throw_errno(std::string name, const std::string& action, std::string place) {
  const std::string reason = std::generic_category().message(errno);
  throw Error(std::move(name), action + ": " + reason, std::move(place));
}

}  // namespace tinyprof
