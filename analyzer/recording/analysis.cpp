#include "analyzer/recording/analysis.h"

#include <algorithm>
#include <map>

#include "analyzer/costs/accumulator.h"
#include "analyzer/costs/histograms.h"
#include "analyzer/costs/rss.h"
#include "analyzer/costs/sampling.h"
#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_reason_lines = 8;

// The runner may learn of one after the ledger has ended.
void add_blind_spots(ReplayResult& ledger, const Receipt::Process& process) {
  for (const ledger::BlindSpotNote& spot : process.blind_spots) {
    if (std::ranges::count(ledger.reasons, spot.cause, &Reason::cause) != 0) continue;
    ledger.reasons.push_back({"BlindSpot", spot.cause, ledger.path, spot.remedy, true, spot.code});
  }
}

// The result for an image that the receipt lists, and that has no ledger file.
ReplayResult absent_ledger(const Recording& recording, const RecordedImage& image,
                           const std::vector<Consumer*>& consumers) {
  const Receipt::Process& process = image.process;
  ReplayResult ledger;
  ledger.path = recording.path;
  ledger::ProcessNote& note = ledger.process.emplace();
  note.identity() = process;
  note.heap_recorded = false;
  if (process.ended != ledger::EndKind::none) ledger.end = {process.ended, process.exit_code, process.signal};
  ledger.start_ns = process.start_ns;
  ledger.end_ns = std::max(process.start_ns, process.end_ns);

  add_blind_spots(ledger, process);
  if (process.ledger || (ledger.complete() && recording.receipt && recording.receipt->heap_recorded)) {
    ledger.reasons.push_back(
        {"MissingLedger", fmt::format("the ledger of process {} is not there", process.pid), recording.path, "", true});
  } else if (ledger.complete()) {
    ledger.reasons.push_back(heap_not_recorded(recording.path));
  }
  for (Consumer* consumer : consumers) consumer->begin(ledger);
  for (Consumer* consumer : consumers) consumer->end(ledger);
  return ledger;
}

// With --max-size, the ledger of a process that has ended may go at any time while the run lasts.
ReplayResult replay_if_there(const Recording& recording, const RecordedImage& image, const ReplayOptions& options,
                             const std::vector<Consumer*>& consumers) {
  try {
    if (!image.ledger.empty()) return replay(image.ledger, options, consumers);
  } catch (const Error& error) {
    std::error_code ignored;
    if (error.name() != "FileUnreadable" || recording.lone_ledger || exists(image.ledger, ignored)) throw;
  }
  return absent_ledger(recording, image, consumers);
}

Row& with_side(Row&& row, std::string_view side) { return side.empty() ? row : row.word("recording", side); }

Ending ending_of(const Recording& recording) {
  if (!recording.receipt) return {};
  const Receipt& receipt = *recording.receipt;
  // A start-up round is ended with a signal once it has been measured.
  std::error_code ignored;
  if (receipt.status == Receipt::Status::stopped && exists(recording.path / "startup.json", ignored)) return {};
  Ending ending{.exit_code = receipt.exit_code,
                .signal = receipt.signal,
                .timed_out = receipt.status == Receipt::Status::timed_out,
                .oom_killed = receipt.oom_killed};
  for (const Receipt::Process& process : receipt.processes) {
    if (process.oom_killed && process.pid != receipt.pid) ending.others_oom_killed.push_back(process.pid);
  }
  return ending;
}

}  // namespace

Analysis::Analysis(RecordingRequest request)
    : request_(std::move(request)),
      recording_(open_recording(request_.path, request_.pid)),
      ending_(ending_of(recording_)),
      figures_known_(recording_.reasons.empty()),
      reasons_(recording_.reasons) {
  if (!request_.replay.workers)
    request_.replay.workers = std::make_shared<WorkerPool>(usable_cores() - 1, "tinyprof-read");
  request_.replay.events_from_ns = events_read_.from_ns();
  if (!recording_.reasons.empty()) request_.replay.held = std::make_shared<ledger::HeldLedgers>();
  request_.replay.may_be_unwritten = !recording_.reasons.empty() || !recording_.lone_ledger;
  if (const std::string line = rest_of_run(recording_); !line.empty() && !request_.is_repeated)
    fmt::print(stderr, "tinyprof-analyze: {}\n", line);
  if (!request_.process_patterns.empty() && !recording_.lone_ledger) {
    update_from_ledgers();
    keep_matching(recording_, request_.process_patterns);
  }
  moments_.resolve(std::exchange(request_.unresolved, {}), request_.replay.window);
  events_read_.require(window(), !request_.process_patterns.empty());
}

Bounds Analysis::bounds_of(const RecordedImage& image) const {
  const auto own = request_.bounds_by_ledger.find(image.ledger);
  return own != request_.bounds_by_ledger.end() ? own->second : Bounds::of(window());
}

// The receipt of a run that has not ended is behind its ledgers.
void Analysis::update_from_ledgers() {
  if (std::exchange(figures_known_, true) || images().size() == 1) return;
  for (RecordedImage& image : recording_.images) {
    CostAccumulator accumulator;
    RssCounter rss;
    const ReplayResult ledger = replay_again(image, {&accumulator, &rss});
    if (ledger.process) image.process.identity() = *ledger.process;
    image.process.peak_bytes = accumulator.take().totals[Cost::peak];
    if (const auto peak = rss.peak()) image.process.peak_rss_bytes = peak->bytes;
  }
}

const RecordedImage& Analysis::primary() {
  update_from_ledgers();
  const RecordedImage* primary = &images()[recording_.main];
  for (const RecordedImage& image : images()) {
    if (display_priority(image.process) > display_priority(primary->process)) primary = &image;
  }
  return *primary;
}

ReplayResult Analysis::replay(const RecordedImage& image, const std::vector<Consumer*>& consumers) {
  if (images().size() == 1) return replay_one(image, consumers, nullptr);
  ReplayResult ledger = replay_one(image, consumers, &matches_);
  if (++replayed_ == images().size()) {
    progress_.clear();
    matches_.require(request_.replay.window, recording_.path);
  }
  return ledger;
}

ReplayResult Analysis::replay_alone(const RecordedImage& image, const std::vector<Consumer*>& consumers) {
  return replay_one(image, consumers, nullptr);
}

ReplayResult Analysis::replay_command(const std::vector<Consumer*>& consumers) {
  constexpr uint64_t far_larger = 4;
  constexpr uint64_t notable_bytes = 1 << 20;
  const RecordedImage& own = images()[recording_.main];
  const Reading reading = std::exchange(request_.replay.reading, Reading::whole);
  ReplayResult ledger = replay_alone(own, consumers);
  request_.replay.reading = reading;
  if (ending_.needs_notice()) fmt::print(stderr, "tinyprof-analyze: {}\n", ending_.notice());
  const Receipt::Process& largest = primary().process;
  const uint64_t size = display_priority(largest).first;
  if (size >= notable_bytes && size / far_larger > display_priority(own.process).first) {
    fmt::print(stderr, "tinyprof-analyze: this is the command's own image, and {} is far larger; --pid {} shows that\n",
               largest.argv.empty() ? "another" : shell_quote(largest.argv.front()), largest.pid);
  }
  return ledger;
}

ReplayResult Analysis::replay_again(const RecordedImage& image, const std::vector<Consumer*>& consumers) {
  return replay_again(image, consumers, bounds_of(image));
}

ReplayResult Analysis::replay_again(const RecordedImage& image, const std::vector<Consumer*>& consumers,
                                    const Bounds& bounds) {
  WindowMatches known;
  ReplayOptions options = options_for(image);
  bounds.apply_to(options.window);
  options.matches = &known;
  options.copy = nullptr;
  options.strict = false;
  options.reading = Reading::as_needed;
  options.progress = [this](double share) { progress_.update(share); };
  ReplayResult ledger = replay_if_there(recording_, image, options, consumers);
  progress_.clear();
  return ledger;
}

bool Analysis::has_every_image() const {
  return !recording_.receipt || images().size() >= recording_.receipt->processes.size();
}

bool Analysis::can_replay_again() const {
  std::error_code ignored;
  return !recording_.lone_ledger || (recording_.path != "-" && is_regular_file(recording_.path, ignored));
}

ReplayOptions Analysis::options_for(const RecordedImage& image) const {
  ReplayOptions options = request_.replay;
  bounds_of(image).apply_to(options.window);
  options.is_whole_run = images().size() == 1 && has_every_image();
  if (&image != &images()[recording_.main]) options.binary.reset();
  return options;
}

// Checks --pid and --process for a lone ledger, whose process is known only after its replay.
void Analysis::check_selection(const ReplayResult& ledger) const {
  if (request_.pid && (!ledger.process || ledger.process->pid != *request_.pid)) {
    throw Error("UnknownProcess", fmt::format("this is not the ledger of process {}", *request_.pid), recording_.path);
  }
  if (!request_.process_patterns.empty() &&
      (!ledger.process || !command_matches(ledger.process->argv, request_.process_patterns))) {
    throw no_matching_process(recording_, request_.process_patterns);
  }
}

void Analysis::note_ending(const ReplayResult& ledger) {
  if (!ledger.end || !ledger.process || ending_.is_abrupt()) return;
  const bool is_command = !recording_.receipt || recording_.receipt->pid == ledger.process->pid;
  // For the command, the receipt's status is preferred, unless the receipt is missing or out of date.
  if (is_command ? recording_.receipt && recording_.receipt->status != Receipt::Status::running : !ledger.end->signal)
    return;
  ending_.exit_code = ledger.end->exit_code;
  ending_.signal = ledger.end->signal;
  ending_.oom_killed = ledger.end->oom_killed;
  std::erase(ending_.others_oom_killed, ledger.process->pid);
  if (!is_command || ledger.process->parent_image != 0) ending_.who = fmt::format("process {}", ledger.process->pid);
}

void Analysis::note_memory_limit() {
  const std::string finding = memory_limit_.finding();
  if (finding.empty() || (recording_.receipt && recording_.receipt->failure)) return;
  const auto cut_short = std::ranges::find_if(reasons_, [](const Reason& reason) {
    return reason.name == "UnfinishedRun" || reason.name == "IncompleteEventSequence";
  });
  if (cut_short != reasons_.end()) cut_short->remedy = finding;
}

ReplayResult Analysis::replay_one(const RecordedImage& image, const std::vector<Consumer*>& consumers,
                                  WindowMatches* matches) {
  const bool alone = matches == nullptr;
  ReplayOptions options = options_for(image);
  options.matches = matches;
  options.progress = [&](double share) {
    progress_.update(alone ? share : (static_cast<double>(replayed_) + share) / static_cast<double>(images().size()));
  };
  std::vector<Consumer*> all = consumers;
  if (image.process.ended == ledger::EndKind::none) all.push_back(&memory_limit_);
  ReplayResult ledger = replay_if_there(recording_, image, options, all);
  if (alone) progress_.clear();
  add_blind_spots(ledger, image.process);
  events_read_.add(ledger, window());

  if (recording_.lone_ledger) check_selection(ledger);
  if (&image == &images()[recording_.main]) note_ending(ledger);
  reasons_.insert(reasons_.end(), ledger.reasons.begin(), ledger.reasons.end());
  if (!ledger.end) note_memory_limit();
  if (request_.replay.strict && !complete()) throw refusal(reasons_.front());
  sample_bytes_ = std::max(sample_bytes_, ledger.sample_bytes());
  heap_recorded_ |= ledger.heap_recorded();
  return ledger;
}

bool Analysis::figures_partial() const { return std::ranges::any_of(reasons_, &Reason::figures_partial); }

void Analysis::require_heap() const {
  if (heap_recorded_) return;
  const Reason why = complete() ? heap_not_recorded(recording_.path) : reasons_.back();
  throw Error("HeapNotRecorded", why.remedy.empty() ? why.cause : why.cause + "; " + why.remedy, recording_.path);
}

std::vector<std::string> Analysis::reason_lines() const {
  struct Line {
    const Reason* first;
    size_t count = 0;
  };
  std::vector<Line> distinct;
  std::map<std::pair<std::string_view, std::string_view>, size_t> places;
  for (const Reason& reason : reasons_) {
    const auto [entry, added] = places.try_emplace({reason.name, reason.cause}, distinct.size());
    if (added) distinct.push_back({&reason});
    ++distinct[entry->second].count;
  }
  std::stable_partition(distinct.begin(), distinct.end(),
                        [](const Line& line) { return line.first->name == "BlindSpot"; });

  std::vector<std::string> lines;
  for (const auto& [reason, count] : distinct) {
    std::string& line = lines.emplace_back(fmt::format("{}: {}", reason->name, reason->cause));
    if (!reason->remedy.empty()) line += "; " + reason->remedy;
    // One ledger gives the same report whatever its name and encoding, so only a tree's reasons say where.
    if (images().size() == 1) continue;
    line += count == 1 ? fmt::format(" ({})", reason->place) : fmt::format(" ({} images)", format_count(count));
  }
  return lines;
}

std::vector<std::string> Analysis::gap_lines() const {
  std::vector<std::string> lines = reason_lines();
  if (lines.size() > max_reason_lines) {
    const size_t more = lines.size() - (max_reason_lines - 1);
    lines.resize(max_reason_lines);
    lines.back() = fmt::format("and {} more reasons, which validate lists", format_count(more));
  }
  for (std::string& line : lines) line = "incomplete: " + terminal_safe(line);
  if (sample_bytes_ != 0) lines.push_back("sampled: " + sampling_notice(sample_bytes_));
  return lines;
}

void Analysis::write_caveats(Output& out) const {
  write_ending(out);
  write_gaps(out);
}

void Analysis::write_ending(Output& out, std::string_view side) const {
  if (!ending_.needs_notice()) return;
  if (!out.is_text()) return ending_.add_fields(with_side(Row(out, "ending"), side));
  Ending ending = ending_;
  if (!side.empty()) ending.who = fmt::format("in {}, {}", terminal_safe(recording_.path.native()), ending.who);
  out.line(Style::warning, "{}", ending.notice());
}

void Analysis::write_gaps(Output& out, std::string_view side) const {
  if (out.is_text()) {
    const std::vector<std::string> lines = gap_lines();
    if (!lines.empty() && !side.empty())
      out.line(Style::warning, "{}, {}:", side, terminal_safe(recording_.path.native()));
    for (const std::string& line : lines) out.line(Style::warning, "{}", line);
    for (const std::string& line : events_read_.lines()) out.print("{}{}{}\n", side, side.empty() ? "" : ", ", line);
    return;
  }
  events_read_.write_rows(out, side);
  if (!complete())
    with_side(Row(out, "integrity"), side).word("integrity", "incomplete").texts("reasons", reason_lines());
  if (sample_bytes_ == 0) return;
  Row row(out, "sampling");
  if (!side.empty()) row.word("recording", side);
  row.number("sample_bytes", sample_bytes_);
  if (side.empty()) row.text("notice", sampling_notice(sample_bytes_));
}

std::vector<std::string> Analysis::caveat_lines() const {
  std::vector<std::string> lines = gap_lines();
  if (ending_.needs_notice()) lines.insert(lines.begin(), ending_.notice());
  std::ranges::move(events_read_.lines(), std::back_inserter(lines));
  return lines;
}

void Analysis::warn() const {
  for (const std::string& line : caveat_lines()) fmt::print(stderr, "tinyprof-analyze: {}\n", line);
}

}  // namespace tinyprof::analyzer
