// A program's command line as plain data, and the documents that are made from it.
#pragma once

#include <string>
#include <vector>

namespace tinyprof::describe {

struct Flag {
  std::vector<std::string> names;  // "-o" and "--output". None for a positional argument.
  std::string value;               // What the help calls its value. Empty for a switch.
  std::vector<std::string> choices;
  std::vector<std::string> next_words;  // The choices for the word after its value.
  std::string help;
  std::string heading;

  bool operator==(const Flag&) const = default;
};

struct Command {
  std::string name;
  std::string description;
  std::vector<std::string> forms;  // The usage lines, without the name.
  std::vector<Flag> flags;
  std::string footer;  // Sections, each a line "Title:" and indented lines.
  std::vector<Command> subcommands;
  std::string default_subcommand;
  bool runs_a_command = false;  // What follows `--` is another command line.
};

std::string manual_page(const Command& program, const std::string& see_also);
std::string bash_completion(const Command& program);
std::string zsh_completion(const Command& program);

}  // namespace tinyprof::describe
