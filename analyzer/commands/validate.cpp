// `validate`: the verdict on every ledger of a recording, and its reasons.
#include "analyzer/commands/commands.h"
#include "analyzer/costs/accumulator.h"
#include "analyzer/costs/sampling.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

// A mistyped window or path says nothing about the ledger.
bool is_verdict(const Error& error, const RecordedImage& image) {
  std::error_code ignored;
  return !error.name().ends_with("Window") && error.name() != "UnknownProcess" && error.name() != "DroppedEvents" &&
         (image.ledger == "-" || std::filesystem::exists(image.ledger, ignored));
}

void write_invalid(Output& out, const Error& error) {
  if (out.is_text()) {
    out.line(Style::warning, "invalid");
  } else {
    const std::string reason = fmt::format("{}: {}", error.name(), error.cause());
    Row(out, "validate").word("integrity", "invalid").texts("reasons", {&reason, 1});
    Row(out, "reason").text("name", error.name()).text("place", error.place()).text("cause", error.cause());
  }
  out.finish();
}

void write_text(Output& out, const Analysis& analysis, uint64_t events) {
  analysis.write_ending(out);
  const size_t images = analysis.events_read().images();
  out.print("{}: {} events{}\n",
            analysis.complete() ? out.styled(Style::good, "complete") : out.styled(Style::warning, "incomplete"),
            format_count(events), images == 1 ? "" : fmt::format(" of {} process images", format_count(images)));
  for (const Reason& reason : analysis.reasons()) {
    out.print("  {}{}\n", terminal_safe(refusal(reason).what()),
              reason.remedy.empty() ? "" : "; " + terminal_safe(reason.remedy));
  }
  if (analysis.sample_bytes() != 0) out.print("sampled: {}\n", sampling_notice(analysis.sample_bytes()));
  for (const std::string& line : analysis.events_read().lines()) out.print("{}\n", line);
}

void write_jsonl(Output& out, const Analysis& analysis, uint64_t events) {
  analysis.ending().add_fields(Row(out, "validate")
                                   .word("integrity", analysis.complete() ? "complete" : "incomplete")
                                   .texts("reasons", analysis.reason_lines())
                                   .number("events", events)
                                   .number("processes", analysis.events_read().images())
                                   .number("sample_bytes", analysis.sample_bytes()));
  analysis.events_read().write_rows(out, {});
  for (const Reason& reason : analysis.reasons()) {
    Row(out, "reason")
        .text("name", reason.name)
        .text("place", reason.place)
        .text("cause", reason.cause)
        .text("remedy", reason.remedy)
        .text("code", reason.code);
  }
}

}  // namespace

int validate(RecordingRequest request, Output& out) {
  const bool strict = std::exchange(request.replay.strict, false);
  request.replay.reading = Reading::audit;
  Analysis analysis(std::move(request));
  for (const RecordedImage& image : analysis.images()) {
    try {
      CostAccumulator sums;
      std::vector<Consumer*> consumers;
      if (analysis.window().whole() && ledger::checkpoints_in(image.ledger) != ledger::Checkpoints::none)
        consumers.push_back(&sums);
      analysis.replay(image, consumers).names.check();
    } catch (const Error& error) {
      if (is_verdict(error, image)) write_invalid(out, error);
      throw;
    }
  }
  (out.is_text() ? write_text : write_jsonl)(out, analysis, analysis.events_read().events());
  if (analysis.complete()) return 0;
  if (!strict) return 1;
  out.finish();
  throw refusal(analysis.reasons().front());
}

}  // namespace tinyprof::analyzer
