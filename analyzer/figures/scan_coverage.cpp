#include "analyzer/figures/scan_coverage.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/render/cells.h"
#include "analyzer/resident/explanation.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_named_images = 3;
constexpr size_t program_width = 24;

std::string brief_list(std::vector<std::string> items) {
  if (const size_t count = items.size(); count > max_named_images) {
    items.resize(max_named_images);
    items.push_back(fmt::format("and {} more", format_count(count - max_named_images)));
  }
  return fmt::format("{}", fmt::join(items, "; "));
}

}  // namespace

ScanCoverage::ScanCoverage(ScanRequest request, const Recording& recording)
    : request_(std::move(request)), path_(recording.path), command_(recording.main) {}

void ScanCoverage::add(const ImageSummary& summary, const ReplayResult& ledger, const Profile& profile) {
  const Receipt::Process& process = summary.process;
  const std::string program = process.argv.empty() ? "" : program_name(process.argv.front());
  const bool is_command = images_.size() == command_;
  Image& image = images_.emplace_back(Image{
      process.pid, process.image, program.empty() ? "unknown program" : clipped(terminal_safe(program), program_width),
      summary.ending(), process.ended == ledger::EndKind::exec, process.signal.has_value(), ledger.scans.size()});
  has_retainers_ |= std::ranges::any_of(ledger.scans, [](const Scan& scan) { return scan.note.with_retainers; });
  const std::optional<Error> no_mark = unknown_mark(request_.at, ledger);
  has_mark_ |= !no_mark;
  if (is_command) unknown_mark_ = no_mark;

  if (profile.scan) {
    image.scan = profile.scan->scan;
    ++scanned_;
  } else if (ledger.scans.empty()) {
    image.why_not = process.not_scanned;
  } else {
    image.why_not = no_mark ? "it does not have that mark" : "none of its scans has retainers";
  }
}

void ScanCoverage::require(std::string_view what) const {
  if (any()) return;
  if (!has_mark_ && unknown_mark_) throw Error(*unknown_mark_);
  const bool has_scans = std::ranges::any_of(images_, [](const Image& image) { return image.scans != 0; });
  const std::string why = fmt::format(
      "{}: {}", images_.at(command_).scans == 0 ? "the command was not scanned" : "the command has no scan to use",
      why_not());
  const char* on_request = "scan a program while it runs with `tinyprof-run --control RECORDING scan`";
  if (request_.needs_retainers) {
    throw Error(has_scans ? "NoRetainers" : "NotScanned",
                fmt::format("{} are unknown, as {}. Record with `--scan retainers`, or {}", what, why, on_request),
                path_);
  }
  throw Error("NotScanned",
              fmt::format("{} is unknown, as {}. Record with `--preload` or `--attach PID --scan leaks`, without "
                          "`--sample`, and let the program exit; or {}. `top --by leaked` needs no scan",
                          what, why, on_request),
              path_);
}

// Empty for the scan at exit, unless another moment was asked for.
std::string ScanCoverage::when(const Image& image) const {
  if (!image.scan) return {};
  const ledger::ScanNote& note = image.scan->note;
  if (note.cause == ledger::ScanCause::exit && request_.at.which == At::Which::exit) return {};
  const std::string which = image.scans == 1 ? "the scan" : fmt::format("scan {} of {},", note.number, image.scans);
  const std::string time = format_duration(image.scan->time_ns);
  if (note.cause == ledger::ScanCause::request) return fmt::format("{} on request at {}", which, time);
  return fmt::format("{} at {} ({})", which, name_of(note.cause), time);
}

std::string ScanCoverage::moments_notice() const {
  std::vector<std::string> moments;
  bool passed_over = false;
  for (const Image& image : images_) {
    const std::string text = when(image);
    if (text.empty()) continue;
    moments.push_back(images_.size() == 1 ? text : fmt::format("{} in {} (pid {})", text, image.program, image.pid));
    passed_over |= image.scan && image.scan->note.number < image.scans;
  }
  if (moments.empty()) return {};
  const At& at = request_.at;
  const std::string nearest = at.which == At::Which::time   ? format_duration(at.time_ns)
                              : at.which == At::Which::mark ? fmt::format("the mark \"{}\"", terminal_safe(at.name))
                              : at.which == At::Which::peak ? "the heap's peak"
                                                            : "";
  const char* kind = request_.needs_retainers ? " with retainers" : "";
  const std::string why = !nearest.empty() ? fmt::format(": the nearest{} to {}", kind, nearest)
                          : passed_over    ? fmt::format(": the latest{}", kind)
                                           : "";
  return fmt::format("Measured at {}{}.", brief_list(std::move(moments)), why);
}

std::string ScanCoverage::left_out_notice() const {
  std::vector<const Image*> left_out;
  for (const Image& image : images_) {
    if (!image.scan) left_out.push_back(&image);
  }
  if (left_out.empty()) return {};
  // An exec takes the whole heap away, so those images matter least.
  std::ranges::stable_sort(
      left_out, {}, [&](const Image* image) { return std::pair(image != &images_[command_], image->ended_in_exec); });
  std::vector<std::string> items;
  for (const Image* image : left_out) {
    const bool ending_says_why = image->scans == 0 && (image->ended_in_exec || image->was_killed);
    items.push_back(fmt::format("{}{} ({})", image == &images_[command_] ? "the command itself, " : "", image->program,
                                ending_says_why ? image->ending : terminal_safe(image->why_not)));
  }
  return fmt::format("The scans cover {} of {}, and not: {}.", format_count(scanned_),
                     count_of(images_.size(), "image"), brief_list(std::move(items)));
}

std::vector<std::string> ScanCoverage::notices() const {
  if (!any()) return {};
  std::vector<std::string> lines{moments_notice(), left_out_notice()};
  std::erase(lines, "");
  return lines;
}

void ScanCoverage::write(Output& out, std::string_view side) const {
  if (out.is_text()) {
    for (const std::string& line : notices()) {
      out.line(has_command() ? Style::plain : Style::warning, "{}{}{}", side, side.empty() ? "" : ": ", line);
    }
    return;
  }
  for (const Image& image : images_) {
    Row row(out, image.scan ? "scan" : "not_scanned");
    if (!side.empty()) row.word("recording", side);
    row.signed_number("pid", image.pid).number("image", image.number);
    if (!image.scan) {
      row.text("reason", image.why_not);
      continue;
    }
    row.number("number", image.scan->note.number)
        .number("scans", image.scans)
        .word("cause", name_of(image.scan->note.cause))
        .number("time_ns", image.scan->time_ns)
        .number("pause_ns", image.scan->note.pause_ns);
  }
}

}  // namespace tinyprof::analyzer
