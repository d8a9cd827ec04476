#include "runner/build_trace/journal.h"

#include <climits>

#include "runner/build_trace/time_trace.h"
#include "shared/base/error.h"
#include "shared/freestanding/saturating.h"
#include "shared/ledger/model/file_notes.h"
#include "shared/protocol/layout.h"
#include "shared/protocol/messages.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_traces = 1024;  // For one image, which has one unless the ring is corrupt.
// Escaping can make text seven times as long, and a ledger's line must stay below 64 KiB.
constexpr size_t note_text_bytes = 5000;
constexpr size_t max_backend_bytes = 16;
constexpr size_t bytes_besides_text = 16;

// With the links in its folder resolved, so that a renamed file has the name under which it is later opened.
std::string resolved(std::string_view given, std::string_view relative_to) {
  fs::path path = fs::path(relative_to) / given;
  if (!path.has_filename()) path = path.parent_path();
  // These links would be the runner's own.
  const bool per_process = path.native().starts_with("/proc/") || path.native().starts_with("/dev/");
  if (path.is_relative() || per_process) return path;
  std::error_code error;
  const fs::path folder = weakly_canonical(path.parent_path(), error);
  return error ? path : (folder / path.filename()).lexically_normal();
}

void append_phases(const std::string& backend, std::vector<ledger::CompilerPhasesNote::Phase> phases,
                   std::vector<ledger::Note>& notes) {
  ledger::CompilerPhasesNote note{backend, {}};
  size_t bytes = 0;
  for (auto& phase : phases) {
    bytes += phase.name.size() + phase.category.size() + phase.detail.size() + bytes_besides_text;
    note.phases.push_back(std::move(phase));
    if (bytes < note_text_bytes) continue;
    notes.push_back(ledger::to_note(note));
    note.phases.clear();
    bytes = 0;
  }
  if (!note.phases.empty()) notes.push_back(ledger::to_note(note));
}

}  // namespace

fs::path trace_folder_in(const fs::path& recording) {
  fs::path folder = absolute(recording) / "compiler-traces";
  if (folder.native().size() >= sizeof protocol::Settings::trace_folder) {
    throw Error("InvalidArgument", "this path is too long for --compiler-traces; choose a shorter one with -o",
                recording);
  }
  return folder;
}

TraceFolder::TraceFolder(const Folder& recording) : recording_(recording), path_(trace_folder_in(recording.path())) {
  std::error_code error;
  create_directory(path_, error);
  if (error) throw Error("FileUnwritable", error.message(), path_);
}

TraceFolder::~TraceFolder() {
  std::error_code ignored;
  remove_all(recording_.path() / path_.filename(), ignored);
}

std::optional<ledger::Note> FileSettings::note() const {
  if (!files && !trace_folder) return std::nullopt;
  return ledger::to_note(ledger::FileOptionsNote{files, trace_folder != nullptr});
}

std::optional<ledger::Note> FileJournal::take(const Record& record) {
  using namespace protocol;
  const auto path = [](std::string_view text) { return std::string(text.substr(0, PATH_MAX)); };
  const auto time_of = [&](const FileCall& call) {
    return excess(call.monotonic_ns, settings_.run_start_monotonic_ns);
  };
  switch (record.fixed<Message>().file_event) {
    case FileEvent::open: {
      const Received<OpenMessage> open(record);
      const auto [file, folder] = open.texts;
      return ledger::to_note(ledger::OpenNote{time_of(open.call),
                                              *folder == '\0' ? path(file) : resolved(path(file), path(folder)),
                                              open.flags, open.fd, open.call.vfork_child});
    }
    case FileEvent::rename: {
      const Received<RenameMessage> rename(record);
      const auto [from, from_folder, to, to_folder] = rename.texts;
      return ledger::to_note(ledger::RenameNote{time_of(rename.call), resolved(path(from), path(from_folder)),
                                                resolved(path(to), path(to_folder)), rename.call.vfork_child});
    }
    case FileEvent::compiler_trace: {
      const Received<CompilerTraceMessage> trace(record);
      const auto [backend, file, folder] = trace.texts;
      if (settings_.trace_folder && traces_.size() < max_traces)
        traces_.emplace_back(std::string_view(backend).substr(0, max_backend_bytes),
                             fs::path(path(folder)) / path(file));
      return std::nullopt;
    }
    case FileEvent::untraced:
      return ledger::to_note(ledger::CompilerUntracedNote{path(Received<UntracedMessage>(record).texts.cause)});
  }
  return std::nullopt;
}

std::vector<ledger::Note> FileJournal::finish(uint64_t image_start_ns) {
  std::vector<ledger::Note> notes;
  std::string failure;
  for (const auto& [backend, path] : std::exchange(traces_, {})) {
    try {
      append_phases(backend, read_time_trace(path, {settings_.run_start_unix_ns, image_start_ns}), notes);
    } catch (const Error& error) {
      failure = "its trace was lost: " + error.cause();
    }
    std::error_code ignored;
    if (path.parent_path() == settings_.trace_folder->path()) remove(path, ignored);
  }
  if (notes.empty() && !failure.empty()) notes.push_back(ledger::to_note(ledger::CompilerUntracedNote{failure}));
  return notes;
}

}  // namespace tinyprof::runner
