#include "runner/processes/fork_arguments.h"

#include <algorithm>

namespace tinyprof::runner {

constexpr size_t max_repeated_argv_bytes = 1024;

bool is_too_long_to_repeat(const std::vector<std::string>& argv) {
  size_t bytes = 0;
  return std::ranges::any_of(
      argv, [&](const std::string& text) { return (bytes += text.size() + 1) > max_repeated_argv_bytes; });
}

void inherit_arguments(ledger::ProcessNote& child, const ledger::ImageIdentity& parent) {
  if (!is_too_long_to_repeat(parent.argv)) {
    child.argv = parent.argv;
    child.argv_image = parent.argv_image;
    return;
  }
  child.argv.clear();
  child.argv_image = parent.image;
  size_t room = max_repeated_argv_bytes / 4;
  for (const std::string& text : parent.argv) {
    if (text.size() >= room && !child.argv.empty()) break;
    room -= std::min(room, child.argv.emplace_back(text.substr(0, room)).size() + 1);
  }
  child.argv.emplace_back("...");
}

}  // namespace tinyprof::runner
