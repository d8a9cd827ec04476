#include "runner/recording/control_handler.h"

#include <algorithm>

#include "runner/recording/scans.h"

namespace tinyprof::runner {
namespace {

constexpr const char* nothing_is_live = "no process is being recorded at the moment";

ControlReply set_mark(const std::string& name, Collector& collector) {
  const auto is_live = [](const CollectedImage& image) { return image.end.how == ledger::EndKind::none; };
  if (std::ranges::none_of(collector.so_far().images, is_live)) return {false, {nothing_is_live}};
  collector.mark(name);
  return {collector.flush(), {}};
}

ControlReply scan_now(Collector& collector) {
  ControlReply reply;
  for (const ScanOutcome& outcome : collector.scan(ScanMode::retainers, ledger::ScanCause::request)) {
    reply.done |= outcome.scan.has_value();
    reply.lines.push_back(describe(outcome));
  }
  if (reply.lines.empty()) reply.lines = {nothing_is_live};
  return reply;
}

}  // namespace

void ControlHandler::serve(Collector& collector, const ReceiptUpdate& update_receipt) {
  std::optional<ControlCall> call = server_.take_call();
  if (!call) return;
  const ControlRequest& request = call->request;
  if (request.action == ControlAction::stop) {
    stop_ = std::move(call);
    return;
  }
  ControlReply reply = request.action == ControlAction::mark ? set_mark(request.mark, collector) : scan_now(collector);
  const CollectorResult so_far = collector.so_far();
  update_receipt(so_far);
  if (so_far.failure) reply = {false, {"the recording has failed: " + *so_far.failure}};
  call->answer(reply);
}

void ControlHandler::finish(const std::optional<std::string>& line) {
  close();
  if (!stop_) return;
  stop_->answer({true, line ? std::vector{*line} : std::vector<std::string>()});
  stop_.reset();
}

}  // namespace tinyprof::runner
