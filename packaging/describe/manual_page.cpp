#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>

#include "packaging/describe/interface.h"

namespace tinyprof::describe {
namespace {

// Quotes and hyphens stay the ASCII ones, so that an example can be pasted.
std::string roff(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}, {"\n", "\n.br\n\\&"}});
}

std::string flag_entry(const Flag& flag) {
  const std::string names = fmt::format("{}", fmt::join(flag.names, ", "));
  const std::string value = flag.choices.empty() ? flag.value : fmt::format("{}", fmt::join(flag.choices, " | "));
  const char* gap = names.empty() || value.empty() ? "" : " ";
  return fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}\n", roff(names), gap, roff(value), roff(flag.help));
}

std::string flag_entries(const std::vector<Flag>& flags, bool with_headings) {
  std::string text;
  std::string heading = "Options";
  for (const Flag& flag : flags) {
    if (with_headings && flag.heading != heading) text += fmt::format(".SS {}\n", flag.heading);
    heading = flag.heading;
    text += flag_entry(flag);
  }
  return text;
}

// A program's footer gives sections of the page, and a subcommand's gives paragraphs of its own section.
std::string footer_sections(const std::string& footer, bool of_program) {
  std::string text;
  bool verbatim = false;
  for (const absl::string_view line : absl::StrSplit(footer, '\n', absl::SkipWhitespace())) {
    const std::string words(absl::StripAsciiWhitespace(line));
    if (line.front() != ' ' && line.back() == ':') {
      verbatim = words == "Examples:";
      text += of_program ? fmt::format(".SH {}\n", absl::AsciiStrToUpper(words.substr(0, words.size() - 1)))
                         : fmt::format(".PP\n{}\n", roff(words));
    } else {
      text += verbatim ? fmt::format(".br\n.B {}\n", roff(words)) : roff(words) + "\n";
    }
  }
  return text;
}

std::string subcommand_sections(const Command& program) {
  std::vector<Flag> common = program.subcommands.front().flags;
  for (const Command& command : program.subcommands) {
    std::erase_if(common, [&](const Flag& flag) { return std::ranges::count(command.flags, flag) == 0; });
  }
  std::string text = ".SH OPTIONS OF EVERY REPORT\n" + flag_entries(common, false) + ".SH REPORTS\n";
  for (const Command& command : program.subcommands) {
    std::vector<Flag> own = command.flags;
    std::erase_if(own, [&](const Flag& flag) { return std::ranges::count(common, flag) != 0; });
    text += fmt::format(".SS {}\n{}\n", roff(command.name), roff(command.description));
    text += flag_entries(own, false) + footer_sections(command.footer, false);
  }
  return text;
}

}  // namespace

std::string manual_page(const Command& program, const std::string& see_also) {
  std::string summary = program.description.substr(0, program.description.find_first_of(",."));
  summary.front() = absl::ascii_tolower(summary.front());

  std::string page = fmt::format(".TH {} 1 \"\" \"tinyprof {}\" \"User Commands\"\n.nh\n.ad l\n",
                                 absl::AsciiStrToUpper(program.name), TINYPROF_VERSION);
  page += fmt::format(".SH NAME\n{} \\- {}\n.SH SYNOPSIS\n", program.name, summary);
  for (const std::string& form : program.forms) page += fmt::format(".B {}\n{}\n.br\n", roff(program.name), roff(form));
  page += fmt::format(".SH DESCRIPTION\n{}\n.SH OPTIONS\n", roff(program.description));
  page += flag_entries(program.flags, true);
  if (!program.subcommands.empty()) page += subcommand_sections(program);
  page += footer_sections(program.footer, true);
  return page + fmt::format(".SH SEE ALSO\n.BR {} (1),\nand the manual in share/doc/tinyprof.\n", roff(see_also));
}

}  // namespace tinyprof::describe
