#include "runner/plan/command.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "runner/base/exit_status.h"
#include "shared/base/error.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

auto is_named(const std::string& name) {
  return [prefix = name + "="](const std::string& entry) { return entry.starts_with(prefix); };
}

int error_of_running(const fs::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (!S_ISREG(status.st_mode)) return EACCES;
  return faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

std::vector<std::string> with_env_prefix(const Command& command) {
  if (command.environment.empty()) return command.argv;
  const auto last = last_changes(command);
  std::vector<std::string> words{"env"};
  for (const auto& [name, value] : last) {
    if (!value) words.insert(words.end(), {"-u", name});
  }
  if (last.begin()->first.starts_with('-')) words.emplace_back("--");
  for (const auto& [name, value] : last) {
    if (value) words.push_back(name + "=" + *value);
  }
  // env would take a program with = in its name for one more variable.
  if (command.argv[0].find('=') != std::string::npos) words.insert(words.end(), {"/bin/sh", "-c", R"(exec "$0" "$@")"});
  words.insert(words.end(), command.argv.begin(), command.argv.end());
  return words;
}

std::string single_quoted(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return quoted + "'";
}

std::string shell_line(const std::vector<std::string>& words, bool for_terminal) {
  std::string line;
  for (const std::string& word : words) {
    // In the first place, a shell takes these for an assignment and a keyword.
    const bool special = line.empty() && (word.find('=') != std::string::npos || word == "time");
    const bool literal = terminal_safe(word) == word ? special : !for_terminal;
    line += (line.empty() ? "" : " ") + (literal ? single_quoted(word) : shell_quote(word));
  }
  return line;
}

}  // namespace

bool is_variable_name(std::string_view name) {
  return !name.empty() && name.find('=') == std::string_view::npos && name.find('\0') == std::string_view::npos;
}

std::map<std::string, std::optional<std::string>> last_changes(const Command& command) {
  std::map<std::string, std::optional<std::string>> last;
  for (const auto& [name, value] : command.environment) last[name] = value;
  return last;
}

std::vector<std::string> environment_of(const Command& command) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  if (!command.cwd.empty()) std::ranges::replace_if(environment, is_named("PWD"), "PWD=" + folder_of(command).string());
  for (const auto& [name, value] : command.environment) {
    std::erase_if(environment, is_named(name));
    if (value) environment.push_back(name + "=" + *value);
  }
  return environment;
}

std::optional<std::string> variable_of(const Command& command, const std::string& name) {
  const std::vector<std::string> environment = environment_of(command);
  const auto entry = std::ranges::find_if(environment, is_named(name));
  return entry == environment.end() ? std::nullopt : std::optional(entry->substr(name.size() + 1));
}

fs::path folder_of(const Command& command) {
  std::error_code deleted;  // A program may run in a folder that is no more.
  if (command.cwd.empty()) return fs::current_path(deleted);
  if (faccessat(AT_FDCWD, (command.cwd / ".").c_str(), X_OK, AT_EACCESS) != 0) {
    throw_errno("InvalidFolder", "cannot run the command there", command.cwd);
  }
  return fs::canonical(command.cwd);
}

FoundProgram find_program(const Command& command) {
  const std::string& name = command.argv.front();
  const fs::path folder = folder_of(command);
  if (name.empty()) return {{}, ENOENT};
  if (name.find('/') != std::string::npos) return {folder / name, error_of_running(folder / name)};

  const std::string search = variable_of(command, "PATH").value_or("/bin:/usr/bin");
  FoundProgram refused{name, ENOENT};
  for (size_t start = 0; start <= search.size();) {
    const size_t end = std::min(search.find(':', start), search.size());
    const fs::path candidate = folder / search.substr(start, end - start) / name;
    const int error = error_of_running(candidate);
    if (error == 0) return {candidate, 0};
    // A folder that may not be searched does not show that the program exists.
    if (error == EACCES && access(candidate.c_str(), F_OK) == 0) refused = {candidate, EACCES};
    start = end + 1;
  }
  return refused;
}

SpawnFailure::SpawnFailure(const Command& command, int error) {
  const int lookup_error = find_program(command).error;
  if (lookup_error != 0) error = lookup_error;
  const bool missing = error == ENOENT || error == ENOTDIR || error == ELOOP || error == ENAMETOOLONG;
  status = missing ? exit_not_found : exit_cannot_run;
  reason = "spawn failed: " + shell_quote(command.argv.front()) + ": " + std::generic_category().message(error);
  if (missing && lookup_error == 0) reason += " (the file is there, but its interpreter is not)";
}

std::string command_text(const Plan& plan, bool for_terminal) {
  const fs::path& cwd = plan.command.cwd;
  std::string text;
  if (!cwd.empty()) text = shell_line({"cd", cwd.native().starts_with('-') ? "." / cwd : cwd}, for_terminal) + " && ";
  for (const auto& step : plan.setup) text += shell_line(step, for_terminal) + " && ";
  const bool grouped = !text.empty();
  text += shell_line(with_env_prefix(plan.command), for_terminal);
  return grouped ? "(" + text + ")" : text;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace tinyprof::runner
