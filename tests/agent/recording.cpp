#include "tests/agent/recording.h"

#include "tests/support/json_lines.h"

namespace tinyprof::test {

nlohmann::json Recording::overview() const {
  return json_lines(sandbox_.must("tinyprof-analyze overview " + name_ + " --format jsonl")).at(0);
}

nlohmann::json Recording::receipt() const { return nlohmann::json::parse(sandbox_.read(name_ + "/run.json")); }

std::vector<nlohmann::json> Recording::lines() const {
  return json_lines(sandbox_.must("tinyprof-analyze export " + name_ + " --to jsonl -o -"));
}

// Each stack is kept as ";outer;...;inner;", with C++ functions cut at their parameters.
const Recording::Stacks& Recording::folded(const std::string& cost) {
  const auto [entry, added] = folded_.try_emplace(cost);
  if (!added) return entry->second;
  std::istringstream text(sandbox_.must("tinyprof-analyze export " + name_ + " --to folded -o - --cost " + cost));
  for (std::string line; std::getline(text, line);) {
    const size_t space = line.rfind(' ');
    std::string stack = ";";
    std::istringstream frames(line.substr(0, space));
    for (std::string frame; std::getline(frames, frame, ';');) stack += frame.substr(0, frame.find('(', 1)) + ";";
    entry->second.emplace_back(stack, std::stoull(line.substr(space)));
  }
  return entry->second;
}

uint64_t Recording::in(const std::string& function, const std::string& cost) {
  uint64_t sum = 0;
  for (const auto& [stack, value] : folded(cost)) sum += stack.ends_with(";" + function + ";") ? value : 0;
  return sum;
}

uint64_t Recording::under(const std::string& function, const std::string& cost) {
  uint64_t sum = 0;
  for (const auto& [stack, value] : folded(cost)) {
    sum += stack.find(";" + function + ";") != std::string::npos ? value : 0;
  }
  return sum;
}

std::string blind_spots_of(const Sandbox& sandbox, const std::string& flags_and_command) {
  return sandbox.must("tinyprof-run --preload --force -o r " + flags_and_command +
                      R"( >/dev/null; tinyprof-analyze export r --to jsonl -o - | grep '"blind_spot"' |
                          jq -j '.note.code + " "' || true)");
}

}  // namespace tinyprof::test
