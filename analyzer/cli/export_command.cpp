// The flags of `export`.
#include <fmt/ranges.h>

#include <map>

#include "analyzer/cli/command.h"
#include "analyzer/exports/exports.h"
#include "analyzer/exports/html/export.h"
#include "analyzer/exports/perfetto/export.h"

namespace tinyprof::analyzer {
namespace {

// One value of --to.
struct ExportFormat {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;  // Other formats refuse them.
  void (*run)(const Invocation&, const std::string& file);
};

std::vector<ExportFormat> export_formats() {
  const std::vector<Flag> cost_flags = with_filter_flags(
      {{"--cost", "COST", "What each stack is charged with; peak in folded stacks by default", "", cost_names()},
       cost_moment_flag(),
       pool_flag()});
  const Flag compression{"--compression", "KIND", "For perfetto: zstd needs Perfetto 58 or later", "zstd",
                         choices<Compression>()};
  return {
      {"folded", "stacks of all processes, for flame graph tools", cost_flags,
       [](auto& invocation, auto& file) { export_folded(invocation.cost_query("--cost", Cost::peak), file); }},
      {"jsonl",
       "one process's ledger as v3 JSONL, compressed if FILE ends in .zst",
       {},
       [](auto& invocation, auto& file) {
         invocation.refuse({"--debug-dir", "--debuginfod"},
                           "does not go with --to jsonl, which copies the ledger as it is");
         if (invocation.values("RECORDING").size() > 1) {
           throw Error("InvalidArgument",
                       "--to jsonl copies one ledger, and ledgers cannot be added up; export each recording by itself");
         }
         export_jsonl(invocation.recording(), file);
       }},
      {"html", "one page that works offline", with_site_flags({source_flag()}),
       [](auto& invocation, auto& file) { export_html(invocation.query(), {file, invocation.values("--source")}); }},
      {"pprof", "a heap profile for pprof, Parca and Pyroscope", cost_flags,
       [](auto& invocation, auto& file) {
         export_pprof(invocation.cost_query("--cost", Cost::leaked), invocation.has("--cost"), file);
       }},
      {"perfetto", "a trace of processes, files, compiler phases and memory", with_filter_flags({compression}),
       [](const Invocation& invocation, auto& file) {
         export_perfetto(invocation.query(), invocation.choice<Compression>("--compression"), file);
       }},
  };
}

void refuse_flags_of_other_formats(const Invocation& invocation, const ExportFormat& chosen,
                                   const std::vector<ExportFormat>& formats) {
  std::map<std::string, std::vector<std::string>> formats_by_flag;
  for (const ExportFormat& format : formats) {
    for (const Flag& flag : format.flags) formats_by_flag[flag.name].emplace_back(format.name);
  }
  for (const auto& [flag, names] : formats_by_flag) {
    if (std::ranges::count(names, chosen.name) != 0) continue;
    invocation.refuse({flag},
                      fmt::format("goes with --to {}, and not with --to {}", fmt::join(names, " or "), chosen.name));
  }
}

}  // namespace

void refuse_to_overwrite_recording(const Invocation& invocation, const std::string& path) {
  const std::filesystem::path output = invocation.value("--output");
  std::error_code missing;
  if (!is_regular_file(output, missing)) return;
  const Recording recording = open_recording(path);
  if (recording.lone_ledger && invocation.value("--to") == "jsonl") return;  // That loses nothing.
  const auto is_output = [&](const std::filesystem::path& file) { return equivalent(file, output, missing); };
  if (is_output(recording.path / Receipt::file_name) ||
      std::ranges::any_of(recording.images, is_output, &RecordedImage::ledger)) {
    throw Error("FileUnwritable", "this file is a part of the recording; choose another name", output);
  }
}

Flag source_flag() {
  return repeatable({"--source", "DIR", "For html: put the source lines around each site into the page, from here"});
}

Subcommand export_command() {
  const std::vector<ExportFormat> formats = export_formats();
  Flag to{.name = "--to", .value = "FORMAT", .help = "What to write:", .required = true};
  for (const ExportFormat& format : formats) {
    to.choices.push_back(format.name);
    to.help += fmt::format("\n{}: {}", format.name, format.summary);
  }
  Subcommand command{
      .name = "export",
      .summary = "Write the recording for another tool",
      .flags = {recordings_argument(),
                to,
                {.name = "-o,--output", .value = "FILE", .help = "Where to; - is standard output", .required = true}},
      .examples = {"tinyprof-analyze export RECORDING --to html -o profile.html --source src",
                   "tinyprof-analyze export host1 host2 --to pprof --at 14:05 -o heap.pb.gz",
                   "tinyprof-analyze export RECORDING --to folded --cost lost -o - | flamegraph.pl > leaks.svg"},
      .run =
          [formats](const Invocation& invocation) {
            for (const std::string& path : invocation.values("RECORDING"))
              refuse_to_overwrite_recording(invocation, path);
            const ExportFormat& format = *std::ranges::find(formats, invocation.value("--to"), &ExportFormat::name);
            refuse_flags_of_other_formats(invocation, format, formats);
            format.run(invocation, invocation.value("--output"));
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

}  // namespace tinyprof::analyzer
