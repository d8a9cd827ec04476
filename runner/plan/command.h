// A program to run: its arguments, its folder and the changes to its environment.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tinyprof::runner {

struct EnvironmentChange {
  std::string name;
  std::optional<std::string> value;  // None removes the variable.
};

struct Command {
  std::vector<std::string> argv;
  std::filesystem::path cwd;                   // Empty: the runner's own.
  std::vector<EnvironmentChange> environment;  // Applied in order.
};

bool is_variable_name(std::string_view name);

// As execve takes them. They point into `strings`.
std::vector<char*> pointers_to(std::vector<std::string>& strings);

// The last change to each variable.
std::map<std::string, std::optional<std::string>> last_changes(const Command& command);

// The runner's environment, as NAME=VALUE, with the command's changes.
std::vector<std::string> environment_of(const Command& command);
std::optional<std::string> variable_of(const Command& command, const std::string& name);

// The absolute path of the folder that the command starts in. Throws Error if it cannot be entered.
std::filesystem::path folder_of(const Command& command);

// The file that execvp will choose, by the command's own PATH and folder.
struct FoundProgram {
  std::filesystem::path path;
  int error = 0;  // The errno that execvp will give, if there is no such file.
};
FoundProgram find_program(const Command& command);

// Why a command did not start, and the exit status that goes with it.
struct SpawnFailure {
  SpawnFailure(const Command& command, int error);
  std::string reason;
  int status;
};

// A command and what must run before it, unmeasured, in the same folder but with the runner's own environment.
struct Plan {
  std::vector<std::vector<std::string>> setup;
  Command command;
};

// A line for any POSIX shell. For a terminal, control characters are spelt as bash's escapes instead.
std::string command_text(const Plan& plan, bool for_terminal = false);

}  // namespace tinyprof::runner
