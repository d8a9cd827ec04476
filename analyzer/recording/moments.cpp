#include "analyzer/recording/moments.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <set>

#include "analyzer/costs/accumulator.h"
#include "analyzer/costs/rss.h"
#include "analyzer/recording/analysis.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr int64_t ns_per_second = 1'000'000'000;
constexpr int64_t seconds_per_day = 86'400;
constexpr std::string_view holds_no_times = "is not in the recording, which holds no times";

tm local_fields(time_t seconds) {
  tm fields{};
  localtime_r(&seconds, &fields);
  return fields;
}

// In a form that --at takes.
std::string local_text(int64_t unix_ns) {
  const tm fields = local_fields(unix_ns / ns_per_second);
  std::array<char, 64> text{};
  return {text.data(), strftime(text.data(), text.size(), "%FT%T%z", &fields)};
}

// The Unix times from `first_ns` to `last_ns` at which a clock shows `time`. libc reads TZ in all its forms.
std::set<int64_t> times_showing(const ClockTime& time, int64_t first_ns, int64_t last_ns) {
  tzset();
  std::set<int64_t> found;
  const int64_t first_day = time.has_date ? 0 : first_ns / ns_per_second / seconds_per_day - 1;
  const int64_t last_day = time.has_date ? 0 : last_ns / ns_per_second / seconds_per_day + 1;
  for (int64_t day = first_day; day <= last_day; ++day) {
    const int64_t shown = day * seconds_per_day + time.seconds;
    // Where daylight saving time ends, an hour is shown twice: with the offset of the day before, and of the day after.
    for (const int64_t near : {shown - seconds_per_day, shown + seconds_per_day}) {
      const int64_t seconds = shown - time.utc_offset.value_or(local_fields(near).tm_gmtoff);
      if (!time.utc_offset && seconds + local_fields(seconds).tm_gmtoff != shown) continue;
      const __int128 unix_ns = __int128{seconds} * ns_per_second + time.fraction_ns;
      if (unix_ns >= first_ns && unix_ns <= last_ns) found.insert(static_cast<int64_t>(unix_ns));
    }
  }
  return found;
}

bool changes_at(const HeapCurve& curve, uint64_t time_ns) {
  for (HeapCurve::Reader reader(curve); reader.next() && reader.time_ns() <= time_ns;) {
    if (reader.time_ns() == time_ns) return true;
  }
  return false;
}

}  // namespace

void Bounds::apply_to(Window& window) const {
  window.since = since;
  window.until = until;
  window.first_seq = first_seq;
  window.last_seq = last_seq;
}

Error MomentResolver::invalid(std::string_view flag, std::string_view moment, std::string_view why) const {
  return {"InvalidTimeWindow", fmt::format("{} {} {}", flag, moment, why), analysis_.recording().path};
}

void MomentResolver::require_file(std::string_view flag, std::string_view moment) const {
  if (analysis_.can_replay_again()) return;
  throw Error("InvalidArgument",
              fmt::format("{0} {1} reads the ledger twice, which a pipe does not allow; save it as a "
                          "file. For a mark of that name, write mark:{1}",
                          flag, moment));
}

const MomentResolver::ImageTimes& MomentResolver::times_of(const RecordedImage& image) {
  times_.resize(analysis_.images().size());
  std::optional<ImageTimes>& times = times_[&image - analysis_.images().data()];
  if (times) return *times;
  ReplayResult ledger = analysis_.replay_again(image, {}, {});
  return times.emplace(
      ImageTimes{ledger.end_ns, ledger.process ? ledger.process->run_start_unix_ns : 0, std::move(ledger.marks)});
}

const std::vector<Mark>& MomentResolver::marks_of(const RecordedImage& image) { return times_of(image).marks; }

MomentResolver::MarkUses MomentResolver::uses_of(const std::string& name,
                                                 const std::function<bool(size_t image, const Mark&)>& counts) {
  MarkUses uses;
  for (const RecordedImage& image : analysis_.images()) {
    const std::vector<Mark>& all = marks_of(image);
    const auto found = std::ranges::find_if(
        all, [&](const Mark& mark) { return mark.name == name && (!counts || counts(uses.by_image.size(), mark)); });
    uses.by_image.push_back(found == all.end() ? nullptr : &*found);
    if (found != all.end()) uses.first_ns = std::min(uses.first_ns.value_or(UINT64_MAX), found->time_ns);
  }
  return uses;
}

bool MomentResolver::has_mark(const std::string& name) {
  return std::ranges::any_of(analysis_.images(), [&](const RecordedImage& image) {
    return std::ranges::count(marks_of(image), name, &Mark::name) != 0;
  });
}

uint64_t MomentResolver::end_ns() {
  if (end_ns_) return *end_ns_;
  const Recording& recording = analysis_.recording();
  uint64_t last = 0;
  if (recording.receipt) {
    for (const Receipt::Process& process : recording.receipt->processes) last = std::max(last, process.end_ns);
  }
  if (last == 0 || recording.receipt->status == Receipt::Status::running || recording.receipt->failure) {
    for (const RecordedImage& image : recording.images) last = std::max(last, times_of(image).end_ns);
  }
  return end_ns_.emplace(last);
}

bool MomentResolver::had_ended(const ReplayResult& ledger, const std::optional<Moment>& until) {
  const auto* time_ns = part_of<uint64_t>(until);
  return time_ns != nullptr && !ledger.is_whole_run && ledger.ended_ns().value_or(UINT64_MAX) < *time_ns &&
         *time_ns < end_ns();
}

void MomentResolver::require_not_past_end(uint64_t time_ns, std::string_view flag) {
  if (time_ns <= end_ns()) return;
  throw invalid(flag, format_duration(time_ns),
                end_ns() == 0 ? std::string(holds_no_times)
                              : fmt::format("is after the end of the recording, at {}", format_duration(end_ns())));
}

void MomentResolver::require_at_not_past_end(const ReplayResult& ledger) {
  if (!at_ns_ || *at_ns_ <= ledger.end_ns) return;
  if (!analysis_.can_replay_again()) end_ns_ = ledger.end_ns;
  require_not_past_end(*at_ns_, "--at");
}

uint64_t MomentResolver::time_of_clock(const At& at, std::string_view flag) {
  uint64_t start = 0;
  for (auto image = analysis_.images().rbegin(); start == 0 && image != analysis_.images().rend(); ++image)
    start = times_of(*image).run_start_unix_ns;
  constexpr uint64_t latest = INT64_MAX;
  if (start == 0 || start > latest || end_ns() > latest - start)
    throw invalid(flag, at.name, "is a time of day, and the recording does not say when it began");
  const auto first = static_cast<int64_t>(start);
  const auto last = static_cast<int64_t>(start + end_ns());
  // The second in which the recording began counts as its start, and for --since so does the minute.
  const int64_t unit = (flag == "--since" ? 60 : 1) * ns_per_second;
  const std::set<int64_t> times = times_showing(at.clock, first - first % unit, last);
  if (times.empty()) {
    throw invalid(
        flag, at.name,
        fmt::format("is not in the recording, which lasts from {} to {}", local_text(first), local_text(last)));
  }
  if (times.size() > 1) {
    throw invalid(flag, at.name,
                  fmt::format("is ambiguous: the clock showed it {} times during the recording. Write {} for the "
                              "first, or {} for the last",
                              times.size(), local_text(*times.begin()), local_text(*times.rbegin())));
  }
  return static_cast<uint64_t>(std::max(*times.begin(), first) - first);
}

At MomentResolver::resolve(const At& at, std::string_view flag) {
  if (at.which != At::Which::before_end && at.which != At::Which::clock) return at;
  require_file(flag, at.name);
  if (end_ns() == 0) throw invalid(flag, at.name, holds_no_times);
  if (at.which == At::Which::clock) return {.which = At::Which::time, .time_ns = time_of_clock(at, flag)};
  if (at.time_ns > end_ns()) {
    throw invalid(flag, at.name,
                  fmt::format("is before the start of the recording, which lasts {}", format_duration(end_ns())));
  }
  return {.which = At::Which::time, .time_ns = end_ns() - at.time_ns};
}

// Many events share one time, so a block may come and go within it. Only an event's number gives the peak exactly. The
// folds of a sampled run each have their own, and there the time must do.
MomentResolver::Peak MomentResolver::heap_peak() {
  const bool is_tree = analysis_.images().size() > 1;
  std::vector<HeapCurve> curves;
  for (const RecordedImage& image : analysis_.images()) {
    CostAccumulator accumulator;
    accumulator.need_only(std::array{Cost::peak});
    if (is_tree) {
      accumulator.keep_curve();
      accumulator.need_every_round();
    }
    const ReplayResult ledger = analysis_.replay_again(image, {&accumulator}, {});
    Profile profile = accumulator.take();
    if (!is_tree) return {profile.peak_time_ns, {profile.peak_seqs.size() == 1 ? profile.peak_seqs.front() : 0}};
    HeapCurve& curve = curves.emplace_back(std::move(profile.curve));
    curve.image = image.process.image;
    curve.ended_ns = ledger.ended_ns();
  }
  // Of dropped events, only the peak of all images together is known.
  const auto& dropped = analysis_.recording().dropped;
  if (dropped.events_from_ns != 0 && (!analysis_.has_every_image() || analysis_.window().pool))
    throw analysis_.events_read().refusal("the moment of the peak of this part of the run");
  const PeakOfTree of_tree = peak_of_tree(curves, dropped.tree_peak);
  Peak peak{of_tree.time_ns, {}};
  for (size_t index = 0; index < curves.size(); ++index) {
    const PeakSeqs& seqs = of_tree.seqs[index];
    peak.seqs.push_back(
        seqs.size() == 1 && seqs.front() < share_in_checkpoint && changes_at(curves[index], peak.time_ns) ? seqs.front()
                                                                                                          : 0);
  }
  return peak;
}

MomentResolver::Peak MomentResolver::rss_peak() {
  std::vector<RssCounter> counters(analysis_.images().size());
  std::vector<const ledger::RssHistory*> histories;
  for (const RecordedImage& image : analysis_.images()) {
    RssCounter& counter = counters[histories.size()];
    analysis_.replay_again(image, {&counter}, {});
    histories.push_back(&counter.history());
  }
  const auto peak = ledger::peak_rss(histories, analysis_.has_every_image());
  if (!peak) throw Error("NoMemorySamples", "with no sample of RSS, its peak is unknown", analysis_.recording().path);
  return {peak->time_ns, std::vector<uint64_t>(counters.size())};
}

// None for the exit and the peak, which may be finer than a time.
std::optional<Moment> MomentResolver::bound_of(const At& at, std::string_view flag, const UnresolvedBounds& bounds) {
  if (at.which != At::Which::peak && at.which != At::Which::exit) return resolve(at, flag).bound();
  std::string word = at.which == At::Which::peak ? "peak" : "exit";
  require_file(flag, word);
  if (has_mark(word)) return word;
  if (at.which == At::Which::peak && !peak_) peak_ = bounds.peak_is_of_rss ? rss_peak() : heap_peak();
  return std::nullopt;
}

void MomentResolver::resolve(const UnresolvedBounds& bounds, Window& window) {
  Bounds all = Bounds::of(window);
  if (bounds.since) all.since = bound_of(*bounds.since, "--since", bounds);
  if (bounds.until) all.until = bound_of(*bounds.until, bounds.until_is_at ? "--at" : "--until", bounds);
  if (bounds.until_is_at && bounds.until && bounds.until->which == At::Which::time) at_ns_ = bounds.until->time_ns;
  const bool from_peak = bounds.since && !all.since && bounds.since->which == At::Which::peak;
  const bool to_peak = bounds.until && !all.until && bounds.until->which == At::Which::peak;
  if (bounds.since && !all.since && !from_peak) {
    if (end_ns() == 0) throw invalid("--since", "exit", holds_no_times);
    all.since = end_ns();
  }
  const auto narrowed = [&](Bounds own, uint64_t seq) {
    if (from_peak) own.first_seq = std::max(own.first_seq.value_or(0), seq + 1);
    if (to_peak) own.last_seq = std::min(own.last_seq.value_or(UINT64_MAX), std::max<uint64_t>(seq, 1));
    return own;
  };
  if (from_peak && to_peak) throw invalid("--since", "peak", "and --until peak leave nothing between them");
  if (peak_ && peak_->time_ns == 0 && end_ns() == 0) {
    all = narrowed(all, peak_->seqs.front());
  } else if (peak_) {
    (from_peak ? all.since : all.until) = peak_->time_ns;
    for (size_t index = 0; index < peak_->seqs.size(); ++index) {
      if (peak_->seqs[index] != 0) analysis_.set_bounds(analysis_.images()[index], narrowed(all, peak_->seqs[index]));
    }
  }
  if (bounds.until_is_at && !all.since) time_mark_for_others(all);
  all.apply_to(window);
  window.validate();
}

// An image that lacks the mark is measured at the time of its first use in any, and not at its own end.
void MomentResolver::time_mark_for_others(Bounds bounds) {
  const auto* name = part_of<std::string>(bounds.until);
  if (name == nullptr || analysis_.images().size() == 1) return;
  const auto [marks, first_ns] = uses_of(*name);
  if (!first_ns) return;
  bounds.until = *first_ns;
  for (size_t index = 0; index < marks.size(); ++index) {
    if (marks[index] == nullptr) analysis_.set_bounds(analysis_.images()[index], bounds);
  }
}

}  // namespace tinyprof::analyzer
