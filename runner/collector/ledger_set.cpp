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
      store_(options_.destination->folder, options_.max_bytes, run_for_store()),
      symbolizer_(options_.planner->debug_files()),
      closed_(std::make_shared<ClosedImages>(options_.destination->folder)),
      peak_(ledger::folds_for(options_.sample_bytes)) {}

LedgerStore::Run LedgerSet::run_for_store() {
  const auto add_peaks = [this](ledger::DroppedPast& past) {
    past.tree_peak = peak_.moments();
    past.peak_rss = closed_->peak_rss_so_far(histories_in_memory());
  };
  return {add_peaks, std::bind_front(&LedgerSet::must_keep, this), std::bind_front(&LedgerSet::forget, this)};
}

// The command, and those that have a part in the peak or may yet prove to.
bool LedgerSet::must_keep(uint32_t image, Span lifetime_ns) const {
  if ((command_ != nullptr && image == command_->process.image) || lifetime_ns.end > last_round_ns_) return true;
  return std::ranges::any_of(peak_.moments(), [&](const ledger::TreePeak::Moment& moment) {
    return moment.bytes != 0 && lifetime_ns.start <= moment.time_ns && moment.time_ns <= lifetime_ns.end;
  });
}

std::unique_ptr<ledger::Writer> LedgerSet::open_in_folder(CollectedImage& summary) {
  // Its entry grows by its figures and a blind spot or two. The command's line stands twice more at the top.
  constexpr uint64_t entry_growth = 512;
  summary.ledger = name_in_folder(summary.process);
  const uint64_t entry_bytes = store_.has_limit() ? text_of(receipt_entry_for(summary)).size() + entry_growth : 0;
  return store_.open(summary.process.image, summary.ledger, entry_bytes * (summary.process.image == 1 ? 3 : 1));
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
      {[this, path](std::string_view bytes) { append_leaving_room(main_ledger_.get(), bytes, path); }, path},
      ledger::encoding_for(file.name));
}

// The content moves, and not the file: that may be a link, or lie on another volume.
void LedgerSet::move_main_ledger_to_folder(const Destination::MainLedger& file) {
  close_all();
  const std::string name = name_in_folder(command_->process);
  const Fd copy = options_.destination->folder.create(name);
  read_pieces(proc::path_of(main_ledger_),
              [&](std::string_view piece) { append_leaving_room(copy.get(), piece, name); });
  command_->ledger = name;
  if (ftruncate(main_ledger_.get(), 0) != 0) {
    throw_errno("FileUnwritable", "cannot empty the file", file.name);
  }
}

std::unique_ptr<ImageLedger> LedgerSet::begin(ledger::ProcessNote process, const ProcessId& id,
                                              protocol::BlindSpot blind_spot, bool has_agent, bool is_command,
                                              uint64_t time_ns) {
  process.image = ++begun_count_;
  process.pid = id.pid != 0 ? id.pid : id.own.pid;
  process.heap_recorded = options_.heap;
  process.sample_bytes = options_.sample_bytes;
  process.run_start_unix_ns = start_unix_ns_;
  process.argv = options_.secrets.masked(std::move(process.argv));

  HeldImage& held = held_[process.image];
  CollectedImage& summary = held.summary;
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
  held.rss = &image->memory().history();
  checkpoints_.add(*image);
  if (is_command) {
    const CollectedImage* earlier = std::exchange(command_, &summary);
    open_command_ = image.get();
    if (earlier != nullptr) move_out_if_unused(earlier->process.image);
  }
  return image;
}

void LedgerSet::end_round(std::span<ImageLedger* const> read, uint64_t time_ns) {
  for (ImageLedger* image : read) peak_.add(time_ns, image->summary().process.image, image->end_round());
  peak_.end_round();
  last_round_ns_ = time_ns;
  const ledger::TreePeak::Moments moments = peak_.moments();
  for (ImageLedger* image : read) image->settle_round(time_ns, moments);
  checkpoints_.after_round(read, time_ns, moments);
}

void LedgerSet::end(std::unique_ptr<ImageLedger> image, ledger::EndNote how) {
  if (image.get() == open_command_) open_command_ = nullptr;
  HeldImage& held = held_.at(image->summary().process.image);
  held.rss = nullptr;
  image->end(std::move(how));
  CollectedImage& summary = held.summary;
  checkpoints_.remove(*image);
  peak_.add(summary.end_ns, summary.process.image, image->end_round());
  ledger::RssHistory& history = held.final_rss = image->memory().history();
  held.rss = &history;
  ++ended_count_;
  last_end_ns_ = std::max(last_end_ns_, summary.end_ns);
  history.start(summary.start_ns);
  if (const std::optional<uint64_t> ended_ns = summary.end.ended_ns) {
    history.end(*ended_ns);
    peak_.close(*ended_ns, summary.process.image);
  }
  history.add(summary.end);
  if (const auto peak = ledger::peak_rss(std::array{&std::as_const(history)})) summary.peak_rss_bytes = peak->bytes;
  ended_.push_back(std::move(image));
}

ClosedImages::Histories LedgerSet::histories_in_memory() const {
  ClosedImages::Histories histories;
  for (const auto& [image, held] : held_) {
    if (held.rss != nullptr) histories[image] = held.rss;
  }
  return histories;
}

void LedgerSet::move_out_if_unused(uint32_t image) {
  const HeldImage& held = held_.at(image);
  const bool is_root = image == 1 || &held.summary == command_ || held.summary.process.origin == Origin::attach;
  if (held.is_closed && !is_root) move_out(image);
}

void LedgerSet::move_out(uint32_t image) {
  const HeldImage& held = held_.at(image);
  closed_->add(receipt_entry_for(held.summary), held.final_rss);
  if (&held.summary == command_) command_ = nullptr;
  held_.erase(image);
}

void LedgerSet::forget(uint32_t image) {
  if (held_.contains(image)) move_out(image);
  closed_->forget(image, [this] { return histories_in_memory(); });
  ++forgotten_count_;
}

std::optional<ledger::ImageIdentity> LedgerSet::identity_of(uint32_t image) const {
  if (const auto held = held_.find(image); held != held_.end()) return held->second.summary.process;
  const std::optional<ClosedImages::Entry> entry = closed_->entry_after(image - 1);
  if (!entry || entry->image != image) return std::nullopt;
  return process_from_text(entry->text);
}

CollectorResult LedgerSet::result() const {
  CollectorResult result{.images = {}, .failure = {}, .closed = closed_, .last_end_ns = last_end_ns_};
  for (const auto& [image, held] : held_) result.images.push_back(held.summary);
  const bool is_alone = begun_count_ == 1 && !held_.empty();
  result.peak_bytes = is_alone ? result.images.front().heap.peak_bytes : peak_.result().bytes;
  if (ended_count_ != begun_count_) return result;
  if (const auto peak = closed_->peak_rss(histories_in_memory())) result.peak_rss_bytes = peak->bytes;
  if (is_alone) result.images.front().peak_rss_bytes = result.peak_rss_bytes;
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
    std::unique_ptr<ImageLedger> image = std::move(*entry);
    entry = ended_.erase(entry);
    image->close();
    const std::optional<Destination::MainLedger>& main = options_.destination->main_ledger;
    if (main && &image->summary() == command_ && command_->end.how != ledger::EndKind::exec) {
      image->copy_executable(main->parent, ledger::executable_copy_of(main->name));
    }
    const uint32_t number = image->summary().process.image;
    if (store_.has_limit())
      store_.closed(number, {image->summary().start_ns, image->summary().end_ns}, image->totals());
    image.reset();  // It refers to its summary.
    held_.at(number).is_closed = true;
    move_out_if_unused(number);
  }
  return ended_.empty();
}

void LedgerSet::close_all() {
  while (!close_ready()) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace tinyprof::runner
