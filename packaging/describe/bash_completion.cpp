#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "packaging/describe/interface.h"

namespace tinyprof::describe {
namespace {

// It needs nothing of the bash-completion package, but uses it for the profiled command where it is loaded.
constexpr const char* bash_template = R"(# bash completion for @PROGRAM@, generated from its flags.
@FUNCTION@() {
  local cur=${COMP_WORDS[COMP_CWORD]} prev=${COMP_WORDS[COMP_CWORD - 1]}
  local reports='@REPORTS@' report=@DEFAULT@ words='' i
  [[ $cur == = ]] && cur=''
  [[ $prev == = ]] && prev=${COMP_WORDS[COMP_CWORD - 2]}
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ -n $reports && " $reports " == *" ${COMP_WORDS[i]} "* ]]; then
      report=${COMP_WORDS[i]} reports=''
    elif [[ ${COMP_WORDS[i]} == -- ]]; then
      if declare -F _command_offset >/dev/null; then
        _command_offset $((i + 1))
      elif ((COMP_CWORD == i + 1)); then
        mapfile -t COMPREPLY < <(compgen -c -- "$cur")
      fi
      return
    fi
  done
@NEXT_WORDS@  case $report:$prev in
@VALUES@    *)
      if [[ $cur == -* ]]; then
        case $report in
@FLAGS@        esac
      elif [[ -n $reports ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -W "$reports" -- "$cur"; compgen -f -- "$cur")
        return
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$cur")
}
complete -o default -F @FUNCTION@ @PROGRAM@
)";

}  // namespace

std::string bash_completion(const Command& program) {
  std::string reports;
  std::string values;
  std::string flags;
  std::string next_words;
  const auto add = [&](const Command& command) {
    std::vector<std::string> names;
    for (const Flag& flag : command.flags) {
      for (const std::string& name : flag.names) {
        names.push_back(name);
        // With no words to offer, bash falls back on file names.
        if (flag.value.empty()) continue;
        values += fmt::format("    {}:{}) words='{}' ;;\n", command.name, name, fmt::join(flag.choices, " "));
        if (flag.next_words.empty()) continue;
        next_words += fmt::format("  ((COMP_CWORD > 2)) && [[ ${{COMP_WORDS[COMP_CWORD - 2]}} == {} ]] && words='{}'\n",
                                  name, fmt::join(flag.next_words, " "));
      }
    }
    flags += fmt::format("          {}) words='{}' ;;\n", command.name, fmt::join(names, " "));
  };
  if (program.subcommands.empty()) add(program);
  for (const Command& command : program.subcommands) {
    reports += (reports.empty() ? "" : " ") + command.name;
    add(command);
  }
  return absl::StrReplaceAll(bash_template, {{"@PROGRAM@", program.name},
                                             {"@FUNCTION@", "_" + absl::StrReplaceAll(program.name, {{"-", "_"}})},
                                             {"@REPORTS@", reports},
                                             {"@DEFAULT@", reports.empty() ? program.name : program.default_subcommand},
                                             {"@NEXT_WORDS@", next_words},
                                             {"@VALUES@", values},
                                             {"@FLAGS@", flags}});
}

}  // namespace tinyprof::describe
