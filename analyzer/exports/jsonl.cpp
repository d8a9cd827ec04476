// `export --to jsonl`: one ledger as v3 JSONL, with the copy of its executable that other v3 readers need.
#include <filesystem>

#include "analyzer/exports/exports.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/ledger/files/open.h"

namespace tinyprof::analyzer {
namespace {

namespace fs = std::filesystem;

bool has_digest(const fs::path& path, const Digest& digest) {
  try {
    return fs::is_regular_file(path) && digest_of_file(path) == digest;
  } catch (const std::runtime_error&) {
    return false;  // A file that cannot be read is of no use either.
  }
}

// Another program's copy would have the new ledger refused, and a file that is no ledger's copy must stay.
void remove_old_copy(const ReplayResult& ledger, const fs::path& path) {
  const fs::path copy = ledger::executable_copy_of(path);
  if (!fs::exists(fs::symlink_status(copy)) || (ledger.executable && has_digest(copy, *ledger.executable))) return;
  if (!ledger::owns_executable_copy(path)) {
    throw Error(
        "FileUnwritable",
        "the copy of the program belongs here, but this file is no ledger's copy; move it, or choose another name",
        copy);
  }
  fs::remove(copy);
}

void copy_executable(const std::string& binary, const ReplayResult& ledger, const fs::path& copy) {
  if (fs::exists(copy) || !ledger.executable) return;
  for (const std::string& source :
       {binary, ledger::executable_copy_of(ledger.path).string(), ledger.process ? ledger.process->executable : ""}) {
    if (!has_digest(source, *ledger.executable)) continue;
    ledger::FileOutput output(copy);
    read_pieces(source, [&](std::string_view piece) { output.append(piece); });
    return;
  }
  fmt::print(stderr, "tinyprof-analyze: the recorded executable is gone or changed, so there is no {}\n",
             terminal_safe(copy.string()));
}

}  // namespace

void export_jsonl(const RecordingRequest& request, const fs::path& file) {
  Analysis analysis(request);
  if (!analysis.window().whole()) {
    throw Error("InvalidArgument", "part of a ledger is no ledger, so --to jsonl takes no window");
  }
  if (analysis.images()[analysis.recording().main].ledger.empty()) {
    throw Error("MissingLedger", "this process has no ledger", analysis.recording().path);
  }

  Output out(file);
  const auto writer = ledger::open_writer(
      out.target(), file.extension() == ".zst" ? ledger::Encoding::jsonl_zstd : ledger::Encoding::jsonl);
  analysis.copy_to(*writer);
  const ReplayResult ledger = analysis.replay_alone(analysis.images()[analysis.recording().main], {});
  writer->flush();
  const bool is_file = out.target() != file;
  if (is_file) remove_old_copy(ledger, file);
  out.finish();
  analysis.warn();
  if (is_file) copy_executable(request.replay.binary.value_or(""), ledger, ledger::executable_copy_of(file));
  if (analysis.images().size() > 1 && !request.pid && request.process_patterns.empty()) {
    fmt::print(stderr, "tinyprof-analyze: wrote the command's own ledger, of {}; --pid picks another\n",
               analysis.images().size());
  }
}

}  // namespace tinyprof::analyzer
