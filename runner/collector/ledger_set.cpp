#include "runner/collector/ledger_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/ledger/files/open.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

std::string name_in_folder(const ledger::ProcessNote& process) {
  return fmt::format("{}.{}.ledger", process.pid, process.image);
}

// A new program's agent reports its image before it has asked for any detour.
bool will_hook_malloc(DetourPlanner& planner, const ImageSymbolizer& names, const std::string& executable, pid_t pid) {
  const auto plan = plan_of(planner, names.executable_file(), executable, pid, true);
  return plan && std::ranges::any_of(*plan, [](auto& set) { return set.has_malloc && !set.detours.empty(); });
}

}  // namespace

LedgerSet::LedgerSet(CollectorOptions options, uint64_t start_monotonic_ns, uint64_t start_unix_ns)
    : options_(std::move(options)),
      start_unix_ns_(start_unix_ns),
      files_{options_.files,
             options_.compiler_traces ? std::make_unique<TraceFolder>(options_.destination->folder) : nullptr,
             start_monotonic_ns, start_unix_ns},
      symbolizer_(options_.planner->debug_files()),
      peak_(ledger::folds_for(options_.sample_bytes)) {}

// The file is opened for each append, since a run has more ledgers than it may have descriptors.
std::unique_ptr<ledger::Writer> LedgerSet::open_in_folder(CollectedImage& summary) const {
  const Folder& folder = options_.destination->folder;
  const std::string& name = summary.ledger = name_in_folder(summary.process);
  folder.create(name);
  return ledger::open_writer({[&folder, name](std::string_view bytes) { folder.append(name, bytes); }, name},
                             ledger::Encoding::packed);
}

// No image is known to be the command's last until it ends. So each of the command's images starts in the main ledger,
// and is moved into the folder if another follows.
std::unique_ptr<ledger::Writer> LedgerSet::open_main_ledger(CollectedImage& summary,
                                                            const Destination::MainLedger& file) {
  if (main_ledger_) {
    move_main_ledger_to_folder(file);
  } else {
    main_ledger_ = file.parent.create_through_link(file.name);
  }
  summary.ledger = "../" + file.name;
  const std::filesystem::path path = file.parent.path() / file.name;
  return ledger::open_writer(
      {[this, path](std::string_view bytes) { write_all(main_ledger_.get(), bytes, path); }, path},
      ledger::encoding_for(file.name));
}

// The content moves, and not the file: that may be a link, or lie on another volume.
void LedgerSet::move_main_ledger_to_folder(const Destination::MainLedger& file) {
  close_all();
  const std::string name = name_in_folder(command_->process);
  const Fd copy = options_.destination->folder.create(name);
  read_pieces(proc::path_of(main_ledger_), [&](std::string_view piece) { write_all(copy.get(), piece, name); });
  command_->ledger = name;
  if (ftruncate(main_ledger_.get(), 0) != 0) {
    throw_errno("FileUnwritable", "cannot empty the file", file.name);
  }
}

std::unique_ptr<ImageLedger> LedgerSet::begin(ledger::ProcessNote process, const ProcessId& id,
                                              protocol::BlindSpot blind_spot, bool has_agent, bool is_command,
                                              uint64_t time_ns) {
  process.image = static_cast<uint32_t>(summaries_.size() + 1);
  process.pid = id.pid != 0 ? id.pid : id.own.pid;
  process.heap_recorded = options_.heap;
  process.sample_bytes = options_.sample_bytes;
  process.run_start_unix_ns = start_unix_ns_;
  process.argv = options_.secrets.masked(std::move(process.argv));

  CollectedImage& summary = summaries_.emplace_back();
  summary.process = std::move(process);
  summary.start_ns = time_ns;
  const std::optional<Destination::MainLedger>& main = options_.destination->main_ledger;
  auto writer = is_command && main && !main->is_stream ? open_main_ledger(summary, *main) : open_in_folder(summary);
  const pid_t listed = id.pid == 0 ? 0 : proc::listed_as(id.pid);
  // A build is traced for its timing, and has many short processes. With no stacks to name, none needs its executable.
  const bool is_light = !options_.heap && (options_.files || options_.compiler_traces) && !is_command;
  auto names = is_light ? symbolizer_.begin_image(0, 0, "")
                        : symbolizer_.begin_image(listed, id.own.pid, summary.process.executable);
  if (blind_spot == protocol::BlindSpot::own_allocator && summary.process.origin == Origin::exec &&
      will_hook_malloc(*options_.planner, *names, summary.process.executable, listed)) {
    blind_spot = protocol::BlindSpot::none;
    summary.process.allocator = summary.process.executable;
  }
  auto image = std::make_unique<ImageLedger>(summary, listed, std::move(writer), std::move(names), blind_spot,
                                             has_agent, files_, options_.scan, options_.planner.get());
  if (is_light) image->keep_to_memory_totals();
  if (is_command) {
    command_ = &summary;
    open_command_ = image.get();
  }
  return image;
}

void LedgerSet::end_round(ImageLedger& image, uint64_t time_ns) {
  peak_.add(time_ns, image.summary().process.image, image.end_round());
}

void LedgerSet::end(std::unique_ptr<ImageLedger> image, ledger::EndNote how) {
  if (image.get() == open_command_) open_command_ = nullptr;
  image->end(std::move(how));
  CollectedImage& summary = summaries_[image->summary().process.image - 1];
  end_round(*image, summary.end_ns);
  ledger::RssHistory& history = rss_.emplace_back(image->memory().history());
  if (summary.end.ended_ns) history.end(*summary.end.ended_ns);
  history.add(summary.end);
  if (const auto peak = ledger::peak_rss(std::array{&std::as_const(history)})) summary.peak_rss_bytes = peak->bytes;
  ended_.push_back(std::move(image));
}

CollectorResult LedgerSet::result() const {
  CollectorResult result{{summaries_.begin(), summaries_.end()}, {}};
  result.peak_bytes = summaries_.size() == 1 ? summaries_.front().heap.peak_bytes : peak_.result().bytes;
  if (rss_.size() != summaries_.size()) return result;
  std::vector<const ledger::RssHistory*> histories;
  histories.reserve(rss_.size());
  for (const ledger::RssHistory& history : rss_) histories.push_back(&history);
  if (const auto peak = ledger::peak_rss(histories, true)) result.peak_rss_bytes = peak->bytes;
  if (result.images.size() == 1) result.images.front().peak_rss_bytes = result.peak_rss_bytes;
  return result;
}

void LedgerSet::add_blind_spot_of_run(const ledger::BlindSpotNote& spot) {
  if (open_command_ != nullptr) {
    open_command_->add_blind_spot(spot);
  } else if (command_ != nullptr &&
             std::ranges::count(command_->blind_spots, spot.code, &ledger::BlindSpotNote::code) == 0) {
    command_->blind_spots.push_back(spot);
  }
}

bool LedgerSet::close_ready() {
  for (auto entry = ended_.begin(); entry != ended_.end();) {
    if (!(*entry)->can_close()) {
      ++entry;
      continue;
    }
    const std::unique_ptr<ImageLedger> image = std::move(*entry);
    entry = ended_.erase(entry);
    image->close();
    const std::optional<Destination::MainLedger>& main = options_.destination->main_ledger;
    if (main && &image->summary() == command_ && command_->end.how != ledger::EndKind::exec) {
      image->copy_executable(main->parent, ledger::executable_copy_of(main->name));
    }
  }
  return ended_.empty();
}

void LedgerSet::close_all() {
  while (!close_ready()) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace tinyprof::runner
