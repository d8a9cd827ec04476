#include "analyzer/recording/recording.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "shared/attribution/pattern.h"
#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

void read_listed_images(Recording& recording, const fs::path& folder, const fs::path& beside) {
  const fs::path place = folder / Receipt::file_name;
  try {
    recording.receipt = read_receipt(folder);
  } catch (const Error& error) {
    recording.reasons.push_back({error.name(), "the receipt of the run cannot be read: " + error.cause(), place,
                                 "processes may be missing", true});
    return;
  }
  const Receipt& receipt = *recording.receipt;
  if (receipt.failure) recording.reasons.push_back({"RecordingFailed", *receipt.failure, place, "", true});
  if (receipt.status == Receipt::Status::running) {
    recording.reasons.push_back({"UnfinishedRun", "tinyprof-run is still recording, or was killed", place, "", true});
  }
  for (const Receipt::Process& process : receipt.processes) {
    fs::path ledger;
    if (process.ledger) ledger = (folder / *process.ledger).lexically_normal();
    // FILE and FILE.d may have been renamed together.
    if (process.ledger && process.ledger->starts_with("../") && !beside.empty()) ledger = beside;
    recording.images.push_back({is_file(ledger) ? ledger : fs::path(), process});
  }
}

// Adds the files named PID.IMAGE.ledger that a stale receipt lacks.
void find_unlisted_images(Recording& recording, const fs::path& folder) {
  std::set<fs::path> listed;
  for (const RecordedImage& image : recording.images) listed.insert(image.ledger);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    RecordedImage image{entry.path().lexically_normal(), {}};
    if (image.ledger.extension() != ".ledger" || listed.contains(image.ledger)) continue;
    const std::string name = image.ledger.filename();
    const char* const end = name.data() + name.size();
    const char* const dot = std::from_chars(name.data(), end, image.process.pid).ptr;
    std::from_chars(dot + 1, end, image.process.image);
    recording.images.push_back(std::move(image));
  }
  if (error) throw Error("CannotRead", error.message(), folder);
  std::ranges::sort(recording.images, {},
                    [](const RecordedImage& image) { return std::tie(image.process.image, image.ledger); });

  // A stale receipt may list an image without its ledger. If that ledger was found, drop the receipt's entry.
  std::set<uint32_t> with_ledger;
  for (const RecordedImage& image : recording.images) {
    if (!image.ledger.empty()) with_ledger.insert(image.process.image);
  }
  std::erase_if(recording.images, [&](const RecordedImage& image) {
    return image.ledger.empty() && with_ledger.contains(image.process.image);
  });
}

// The receipt may be older than dropped.json, and the last ledgers that this counts may not have gone yet.
void remove_forgotten_images(Recording& recording, const fs::path& folder, bool is_receipt_stale) {
  recording.dropped = ledger::read_dropped_past(folder);
  const ledger::DroppedPast& past = recording.dropped;
  if (past.events_from_ns == 0) return;
  const auto is_forgotten = [&](const RecordedImage& image) {
    return std::ranges::count(past.last_forgotten, image.process.image) != 0 ||
           (is_receipt_stale && image.ledger.empty());
  };
  std::erase_if(recording.images, is_forgotten);
  std::set<uint32_t> kept;
  for (const RecordedImage& image : recording.images) kept.insert(image.process.image);
  if (recording.receipt)
    std::erase_if(recording.receipt->processes, [&](const auto& process) { return !kept.contains(process.image); });

  const fs::path place = folder / ledger::DroppedPast::file_name;
  for (const ledger::BlindSpotNote& spot : past.forgotten.blind_spots) {
    recording.reasons.push_back({"BlindSpot", spot.cause, place, spot.remedy, true, spot.code});
  }
  if (past.forgotten.lost_events != 0) recording.reasons.push_back(events_lost(past.forgotten.lost_events, place));
}

void choose_main(Recording& recording, const fs::path& beside) {
  std::vector<RecordedImage>& images = recording.images;
  int32_t pid = images.front().process.pid;
  if (recording.receipt && recording.receipt->pid) pid = *recording.receipt->pid;
  for (size_t i = 0; i < images.size(); ++i) {
    if (images[i].process.pid == pid) recording.main = i;
  }
  const auto named = std::ranges::find(images, beside, &RecordedImage::ledger);
  if (!beside.empty() && named != images.end()) recording.main = named - images.begin();
}

void read_folder(Recording& recording, const fs::path& folder) {
  const fs::path beside = ledger_beside(folder);
  read_listed_images(recording, folder, beside);
  const bool is_stale =
      !recording.receipt || recording.receipt->status == Receipt::Status::running || recording.receipt->failure;
  if (is_stale) find_unlisted_images(recording, folder);
  remove_forgotten_images(recording, folder, is_stale);
  if (!beside.empty() && std::ranges::count(recording.images, beside, &RecordedImage::ledger) == 0) {
    recording.images.insert(recording.images.begin(), {beside, {}});
  }
  if (!recording.images.empty()) return choose_main(recording, beside);

  if (recording.receipt) {
    throw Error("EmptyRecording", recording.receipt->failure.value_or("no process has been recorded yet"), folder);
  }
  if (is_file(folder / Receipt::file_name)) throw refusal(recording.reasons.front());
  if (is_file(folder / "startup.json")) {
    throw Error("NotARecording", "these start-up rounds ran without --preload; diff and check --baseline read them",
                folder);
  }
  throw Error("NotARecording", "this folder has no run.json and no ledger; name the one that tinyprof-run made",
              folder);
}

// The ledger alone decides the verdict. Only if it is still empty does the receipt say why.
void read_lone_ledger(Recording& recording, const fs::path& side_folder) {
  RecordedImage image{recording.path, {}};
  if (!side_folder.empty()) {
    const fs::path beside = recording.path.lexically_normal();
    read_listed_images(recording, side_folder, beside);
    const auto listed = std::ranges::find(recording.images, beside, &RecordedImage::ledger);
    if (listed != recording.images.end()) image.process = listed->process;
    std::error_code ignored;
    if (fs::file_size(recording.path, ignored) != 0) recording.reasons.clear();
  }
  recording.lone_ledger = true;
  recording.images = {std::move(image)};
}

void keep_process(Recording& recording, int32_t pid) {
  std::erase_if(recording.images, [pid](const RecordedImage& image) { return image.process.pid != pid; });
  if (recording.images.empty()) {
    throw Error("UnknownProcess", fmt::format("no process has the id {}; the report `processes` lists them", pid),
                recording.path);
  }
  recording.main = recording.images.size() - 1;
  recording.dropped.forgotten = {};
}

constexpr std::string_view side_folder_ending = ".d";

}  // namespace

Recording open_recording(const fs::path& path, std::optional<int32_t> pid) {
  Recording recording;
  recording.path = path;
  const fs::path side_folder = side_folder_of(path);
  const bool has_side_folder = path != "-" && is_file(side_folder / Receipt::file_name);
  std::error_code ignored;
  if (path != "-" && is_folder(path)) {
    read_folder(recording, path);
  } else if (has_side_folder && (pid || !fs::exists(path, ignored))) {
    read_folder(recording, side_folder);
  } else {
    read_lone_ledger(recording, has_side_folder ? side_folder : fs::path());
  }
  if (pid && !recording.lone_ledger) keep_process(recording, *pid);
  return recording;
}

bool command_matches(std::span<const std::string> argv, std::span<const std::string> patterns) {
  const std::string command = fmt::to_string(fmt::join(argv, " "));
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_part(pattern, command); });
}

void keep_matching(Recording& recording, std::span<const std::string> patterns) {
  // A fork does not repeat a long command line, and --pid may have dropped the image that has it.
  std::map<uint32_t, bool> matches;
  const auto judge = [&](const Receipt::Process& process) {
    const auto whole = process.argv_image == 0 ? matches.end() : matches.find(process.argv_image);
    matches[process.image] = whole != matches.end() ? whole->second : command_matches(process.argv, patterns);
  };
  if (recording.receipt) std::ranges::for_each(recording.receipt->processes, judge);
  std::ranges::for_each(recording.images, judge, &RecordedImage::process);

  const uint32_t main = recording.images[recording.main].process.image;
  std::erase_if(recording.images, [&](const RecordedImage& image) { return !matches[image.process.image]; });
  if (recording.images.empty()) throw no_matching_process(recording, patterns);
  const auto kept =
      std::ranges::find(recording.images, main, [](const RecordedImage& image) { return image.process.image; });
  recording.main = kept == recording.images.end() ? 0 : kept - recording.images.begin();
}

Error no_matching_process(const Recording& recording, std::span<const std::string> patterns) {
  return {
      "UnknownProcess",
      fmt::format("no command line matches \"{}\"; the report `processes` lists them", fmt::join(patterns, "\" or \"")),
      recording.path};
}

fs::path side_folder_of(const fs::path& file) { return file.string().append(side_folder_ending); }

fs::path ledger_beside(const fs::path& folder) {
  fs::path file = (folder / "").parent_path();
  if (file.extension() != side_folder_ending) return {};
  file.replace_extension();
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) ? file.lexically_normal() : fs::path();
}

std::string rest_of_run(const Recording& recording) {
  if (!recording.lone_ledger || !recording.receipt || recording.receipt->processes.size() <= 1) return {};
  return fmt::format("This is one of the run's {} process images. For all of them, name {}",
                     format_count(recording.receipt->processes.size()),
                     shell_quote(side_folder_of(recording.path).string()));
}

}  // namespace tinyprof::analyzer
