#include "analyzer/cli/command.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "shared/support/error.h"
#include "shared/support/text.h"

namespace tinyprof::analyzer {
namespace {

void refuse_to_overwrite_recording(const Invocation& invocation) {
  const std::filesystem::path output = invocation.value("--output");
  std::error_code missing;
  if (!is_regular_file(output, missing)) return;
  const Recording recording = open_recording(invocation.value("RECORDING"));
  if (recording.lone_ledger && invocation.value("--to") == "jsonl") return;  // That loses nothing.
  const auto is_output = [&](const std::filesystem::path& file) { return equivalent(file, output, missing); };
  if (is_output(recording.path / Receipt::file_name) ||
      std::ranges::any_of(recording.images, is_output, &Image::ledger)) {
    throw Error("CannotWrite", "this file is a part of the recording; choose another name", output);
  }
}

void refuse_flags_of_other_formats(const Invocation& invocation, const ExportFormat& chosen,
                                   const std::vector<ExportFormat>& formats) {
  for (const ExportFormat& other : formats) {
    for (const Flag& flag : other.flags) {
      if (std::ranges::count(chosen.flags, flag.name, &Flag::name) != 0) continue;
      invocation.refuse({flag.name}, fmt::format("goes with --to {}, and not with --to {}", other.name, chosen.name));
    }
  }
}

Command export_command(const std::vector<ExportFormat>& formats) {
  Flag to{.name = "--to", .value = "FORMAT", .help = "What to write:", .required = true};
  for (const ExportFormat& format : formats) {
    to.choices.push_back(format.name);
    to.help += fmt::format("\n{}: {}", format.name, format.summary);
  }
  Command command{
      .name = "export",
      .summary = "Write the recording for another tool",
      .flags = {recording_argument(),
                to,
                {.name = "-o,--output", .value = "FILE", .help = "Where to; - is standard output", .required = true}},
      .examples = {"tinyprof-analyze export RECORDING --to html -o profile.html",
                   "tinyprof-analyze export RECORDING --to folded --cost leaked -o - | flamegraph.pl > leaks.svg"},
      .run =
          [formats](const Invocation& invocation) {
            refuse_to_overwrite_recording(invocation);
            const ExportFormat& format = *std::ranges::find(formats, invocation.value("--to"), &ExportFormat::name);
            refuse_flags_of_other_formats(invocation, format, formats);
            format.run(invocation);
            return 0;
          },
      .unused = {"--format"}};
  for (const ExportFormat& format : formats) {
    for (const Flag& flag : format.flags) {
      if (std::ranges::count(command.flags, flag.name, &Flag::name) == 0) command.flags.push_back(flag);
    }
  }
  return command;
}

}  // namespace

Flag recording_argument() {
  return {"RECORDING", "PATH", "A recording's folder, one ledger in any encoding, or - for standard input"};
}

const std::vector<Flag>& shared_flags() {
  static const std::vector<Flag> flags{
      {"--format", "FORMAT", "Text for people, or one JSON object a line", "text", {"text", "jsonl"}},
      {"--pid", "PID", "Only this process"},
      {.name = "--process",
       .value = "PATTERN",
       .help = "Only the process images whose command line has this; * stands for any characters",
       .repeatable = true},
      {"--strict", "", "Refuse an incomplete recording too"},
      {"--scope", "PATH", "Only what happened in this scope or below it, such as root/load"},
      {"--from-seq", "N", "Only from this event on"},
      {"--to-seq", "N", "Only up to this event"},
      {"--since", "MOMENT", "Only from this time (1.5s) or this mark on"},
      {"--until", "MOMENT", "Only up to this time or this mark"},
      {"--binary,--symbolize", "FILE", "The recorded executable, in place of the ledger's .exe copy"},
      {.name = "--debug-dir", .value = "DIR", .help = "Take missing names from here, by build id", .repeatable = true},
  };
  return flags;
}

bool Invocation::has(std::string_view flag) const { return was_given(flag) || fallbacks_.contains(flag); }

void Invocation::refuse(std::initializer_list<std::string_view> flags, std::string_view why) const {
  for (const std::string_view flag : flags) {
    if (was_given(flag)) throw Error("InvalidArgument", fmt::format("{} {}", flag, why));
  }
}

std::vector<std::string> Invocation::values(std::string_view flag) const {
  const Values& values = was_given(flag) ? given_ : fallbacks_;
  const auto found = values.find(flag);
  return found == values.end() ? std::vector<std::string>{} : found->second;
}

std::string Invocation::value(std::string_view flag) const { return has(flag) ? values(flag).back() : ""; }

std::optional<uint64_t> Invocation::number(std::string_view flag) const {
  if (!has(flag)) return std::nullopt;
  const std::string text = value(flag);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error("InvalidArgument", fmt::format("{} takes a whole number, not \"{}\"", flag, text));
  }
  return number;
}

Format Invocation::format() const { return value("--format") == "jsonl" ? Format::jsonl : Format::text; }

bool Invocation::draws_tree() const { return was_given("--format") ? value("--format") == "tree" : out_.is_terminal(); }

Analysis Invocation::analysis(std::string_view argument) const {
  ReplayOptions options;
  if (has("--scope")) options.window.scope = value("--scope");
  options.window.first_seq = number("--from-seq");
  options.window.last_seq = number("--to-seq");
  if (has("--since")) options.window.since = parse_moment(value("--since"));
  if (has("--until")) options.window.until = parse_moment(value("--until"));
  if (has("--block-size")) options.window.block_size = SizeRange::parse(value("--block-size"));
  options.window.validate();
  options.strict = has("--strict");
  if (has("--binary")) options.binary = value("--binary");
  if (const std::vector<std::string> folders = values("--debug-dir"); !folders.empty()) {
    options.debug_folders = open_debug_folders({folders.begin(), folders.end()});
  }
  std::optional<int32_t> pid;
  if (const auto given = number("--pid")) pid = std::min<uint64_t>(*given, std::numeric_limits<int32_t>::max());
  return {open_recording(value(argument), pid), std::move(options), {pid, values("--process")}};
}

std::string Invocation::next_command(std::string_view report, std::string_view argument) const {
  return fmt::format("tinyprof-analyze {} {}{}", report, shell_quote(value(argument)),
                     repeat({"--pid", "--process", "--scope", "--from-seq", "--to-seq", "--since", "--until",
                             "--binary", "--debug-dir"}));
}

std::string Invocation::repeat(std::initializer_list<std::string_view> flags) const {
  std::string text;
  for (const std::string_view flag : flags) {
    if (!was_given(flag)) continue;
    for (const std::string& value : values(flag)) {
      text += value.empty() ? fmt::format(" {}", flag) : fmt::format(" {} {}", flag, shell_quote(value));
    }
  }
  return text;
}

Registry make_registry() {
  Registry registry;
  register_reports(registry);
  register_ranking(registry);
  register_resident(registry);
  register_exports(registry);
  registry.commands.push_back(export_command(registry.export_formats));
  return registry;
}

}  // namespace tinyprof::analyzer
