#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "packaging/describe/interface.h"

namespace tinyprof::describe {
namespace {

std::string zsh_word(const std::string& text) { return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'"; }

std::string zsh_action(const Flag& flag) {
  if (!flag.choices.empty()) return fmt::format("({})", fmt::join(flag.choices, " "));
  if (flag.value == "PID") return "_pids";
  if (flag.value == "DIR") return "_files -/";
  return flag.value == "FILE" || flag.value == "PATH" || flag.value == "RECORDING" ? "_files" : " ";
}

// A call of _arguments, with `rest` for the words that are no flags.
std::string zsh_arguments(const Command& command, const std::string& rest) {
  std::string call = command.runs_a_command ? "_arguments -S -A '-*'" : "_arguments";
  for (const Flag& flag : command.flags) {
    const std::string help = absl::StrReplaceAll(flag.help, {{"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}, {"\n", " "}});
    std::string value = flag.value.empty()
                            ? ""
                            : fmt::format(":{}:{}", absl::StrReplaceAll(flag.value, {{":", "\\:"}}), zsh_action(flag));
    if (!flag.next_words.empty()) value += fmt::format(":request:({})", fmt::join(flag.next_words, " "));
    for (const std::string& name : flag.names) {
      const char* joined = !value.empty() && name.starts_with("--") ? "=" : "";
      call += " \\\n    " + zsh_word(fmt::format("*{}{}[{}]{}", name, joined, help, value));
    }
  }
  return call + " \\\n    " + zsh_word(rest) + "\n";
}

}  // namespace

std::string zsh_completion(const Command& program) {
  std::string script = fmt::format("#compdef {}\n# Generated from its flags.\n", program.name);
  if (program.subcommands.empty()) return script + zsh_arguments(program, "*::command:_normal");

  script += "local -a reports=(\n";
  for (const Command& command : program.subcommands) {
    script += "  " + zsh_word(command.name + ":" + command.description) + "\n";
  }
  script += fmt::format(R"()
if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
  _describe report reports
  _files
  return 0
fi
local report={}
[[ -n ${{(M)reports:#${{words[2]}}:*}} ]] && report=$words[2]
case $report in
)",
                        program.default_subcommand);
  for (const Command& command : program.subcommands) {
    script += fmt::format("  {}) {}  ;;\n", command.name, zsh_arguments(command, "*:recording:_files"));
  }
  return script + "esac\n";
}

}  // namespace tinyprof::describe
