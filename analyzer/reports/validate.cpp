// `validate`: the verdict on every ledger of a recording, and its reasons.
#include "analyzer/costs/sampling.h"
#include "analyzer/reports/reports.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

// A mistyped window or path says nothing about the ledger.
bool is_verdict(const Error& error, const Image& image) {
  std::error_code ignored;
  return !error.name().ends_with("Window") && error.name() != "UnknownProcess" &&
         (image.ledger == "-" || std::filesystem::exists(image.ledger, ignored));
}

void write_invalid(const Invocation& invocation, const Error& error) {
  Output& out = invocation.out();
  if (invocation.format() == Format::text) {
    out.print("{}\n", out.styled(Style::warning, "invalid"));
  } else {
    const std::string reason = fmt::format("{}: {}", error.name(), error.cause());
    Row(out, Format::jsonl, "validate").word("integrity", "invalid").texts("reasons", {&reason, 1});
    Row(out, Format::jsonl, "reason")
        .text("name", error.name())
        .text("place", error.place())
        .text("cause", error.cause());
  }
  out.finish();
}

void write_text(Output& out, const Analysis& analysis, uint64_t events) {
  if (analysis.ending().is_abrupt()) out.print("{}\n", out.styled(Style::warning, analysis.ending().notice()));
  const size_t images = analysis.images().size();
  out.print("{}: {} events{}\n",
            analysis.complete() ? out.styled(Style::good, "complete") : out.styled(Style::warning, "incomplete"),
            format_count(events), images == 1 ? "" : fmt::format(" of {} process images", format_count(images)));
  for (const Reason& reason : analysis.reasons()) {
    out.print("  {}{}\n", terminal_safe(refusal(reason).what()),
              reason.remedy.empty() ? "" : "; " + terminal_safe(reason.remedy));
  }
  if (analysis.sample_bytes() != 0) out.print("sampled: {}\n", sampling_notice(analysis.sample_bytes()));
}

void write_jsonl(Output& out, const Analysis& analysis, uint64_t events) {
  analysis.ending().add_fields(Row(out, Format::jsonl, "validate")
                                   .word("integrity", analysis.complete() ? "complete" : "incomplete")
                                   .texts("reasons", analysis.reason_lines())
                                   .number("events", events)
                                   .number("processes", analysis.images().size())
                                   .number("sample_bytes", analysis.sample_bytes()));
  for (const Reason& reason : analysis.reasons()) {
    Row(out, Format::jsonl, "reason")
        .text("name", reason.name)
        .text("place", reason.place)
        .text("cause", reason.cause)
        .text("remedy", reason.remedy)
        .text("code", reason.code);
  }
}

int run_validate(const Invocation& invocation) {
  Analysis analysis = invocation.analysis();
  const bool strict = std::exchange(analysis.options().strict, false);
  uint64_t events = 0;
  for (const Image& image : analysis.images()) {
    try {
      const Ledger ledger = analysis.replay(image, {});
      ledger.names.check();
      events += ledger.events;
    } catch (const Error& error) {
      if (is_verdict(error, image)) write_invalid(invocation, error);
      throw;
    }
  }
  (invocation.format() == Format::text ? write_text : write_jsonl)(invocation.out(), analysis, events);
  if (analysis.complete()) return 0;
  if (!strict) return 1;
  invocation.out().finish();
  throw refusal(analysis.reasons().front());
}

}  // namespace

Command validate_command() {
  return {
      "validate",
      "Whether the recording is complete (exit 0), incomplete (1) or invalid (2), and why",
      {recording_argument()},
      {"tinyprof-analyze validate RECORDING", "zcat events.jsonl.gz | tinyprof-analyze validate - --binary ./bench"},
      run_validate,
      {"--debug-dir"}};
}

}  // namespace tinyprof::analyzer
