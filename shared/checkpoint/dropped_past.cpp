#include "shared/checkpoint/dropped_past.h"

#include <algorithm>

#include "shared/ledger/model/receipt_json.h"

namespace tinyprof::ledger {

void ForgottenImages::operator+=(const ForgottenImages& other) {
  using Self = ForgottenImages;
  for (const auto amount : {&Self::allocated, &Self::leaked, &Self::runtime, &Self::lost, &Self::reachable}) {
    this->*amount += other.*amount;
  }
  for (const auto sum : {&Self::images, &Self::temporary, &Self::growth, &Self::mappings, &Self::mapped, &Self::events,
                         &Self::lost_events}) {
    this->*sum += other.*sum;
  }
  largest_peak_bytes = std::max(largest_peak_bytes, other.largest_peak_bytes);
  for (const BlindSpotNote& spot : other.blind_spots) {
    if (std::ranges::count(blind_spots, spot.code, &BlindSpotNote::code) == 0) blind_spots.push_back(spot);
  }
}

std::string text_of(const DroppedPast& past) {
  return as_json<ReceiptJson>(past).dump(-1, ' ', false, ReceiptJson::error_handler_t::replace) + "\n";
}

DroppedPast read_dropped_past(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / DroppedPast::file_name;
  std::error_code ignored;
  if (!exists(path, ignored)) return {};
  return read_receipt_file(path, {"events_from_ns", "tree_peak", "forgotten"}, [](const ReceiptJson& json) {
    DroppedPast past;
    from_json_fields(json, past);
    return past;
  });
}

}  // namespace tinyprof::ledger
