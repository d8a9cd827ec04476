#include "runner/recording/run_receipt.h"

#include <utility>

#include "runner/collector/closed_images.h"

namespace tinyprof::runner {
namespace {

// The collector goes on closing images, so one may be in both places. The closed entry is then the newer.
void each_entry(const RunReceipt& receipt, auto visit_held, auto visit_text) {
  auto held = receipt.processes.begin();
  for (uint32_t image = 0; receipt.closed;) {
    const std::optional<ClosedImages::Entry> entry = receipt.closed->entry_after(image);
    if (!entry) break;
    image = entry->image;
    for (; held != receipt.processes.end() && held->image <= image; ++held) {
      if (held->image != image) visit_held(*held);
    }
    visit_text(entry->text);
  }
  for (; held != receipt.processes.end(); ++held) visit_held(*held);
}

}  // namespace

void RunReceipt::list(const CollectorResult& result) {
  processes.clear();
  for (const CollectedImage& image : result.images) processes.push_back(receipt_entry_for(image));
  closed = result.closed;
}

void RunReceipt::for_each_process(const std::function<void(const Process&)>& visit) const {
  each_entry(*this, visit, [&](const std::string& text) { visit(process_from_text(text)); });
}

void RunReceipt::write(const std::function<void(std::string_view)>& append) const {
  constexpr size_t piece_bytes = 64 << 10;
  std::string piece = text_before_processes(*this);
  const char* separator = "";
  const auto add_entry = [&](const std::string& text) {
    piece.append(std::exchange(separator, ",")).append(text);
    if (piece.size() < piece_bytes) return;
    append(piece);
    piece.clear();
  };
  each_entry(*this, [&](const Process& process) { add_entry(text_of(process)); }, add_entry);
  append(piece.append(text_after_processes));
}

}  // namespace tinyprof::runner
