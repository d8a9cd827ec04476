#include "runner/checkpoints/ledger_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "shared/base/error.h"
#include "shared/base/units.h"
#include "shared/freestanding/saturating.h"
#include "shared/ledger/packed/packed.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t spared_share = 8;
// Ended images go in batches of this share of the limit, as dropped.json is written for each.
constexpr uint64_t batch_share = 32;
constexpr size_t max_batch_images = 256;
// The folder itself, and the receipt's head and dropped.json, each with the draft that replaces it.
constexpr uint64_t other_bytes = 48 << 10;

// The limit holds for `du` too, which counts whole blocks.
constexpr uint64_t on_disk(uint64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

}  // namespace

LedgerStore::LedgerStore(const Folder& folder, uint64_t max_bytes, Run run)
    : folder_(folder), max_bytes_(max_bytes), run_(std::move(run)) {}

std::string LedgerStore::Ledger::file_name(size_t index) const {
  return index == 0 ? name : ledger::segment_file_name(name, first_file + static_cast<uint32_t>(index));
}

// A file is opened for each write, since a run has more ledgers than it may have descriptors.
std::unique_ptr<ledger::Writer> LedgerStore::open(uint32_t image, const std::string& name, uint64_t receipt_bytes) {
  using Bytes = std::string_view;
  if (!has_limit()) {
    folder_.create(name);
    return ledger::packed::make_writer(
        {[this, name](Bytes bytes) { folder_.append(name, bytes); }, name},
        {[this, name](uint64_t offset, Bytes bytes) { folder_.overwrite(name, offset, bytes); }, {}});
  }
  make_room(2 * excess(receipt_bytes_ + receipt_bytes, most_receipt_bytes_));
  most_receipt_bytes_ = std::max(most_receipt_bytes_, receipt_bytes_ += receipt_bytes);
  Ledger& ledger = ledgers_[image];
  ledger.name = name;
  ledger.receipt_bytes = receipt_bytes;
  folder_.create(name);
  return ledger::packed::make_writer(
      {[this, image](Bytes bytes) { append(image, bytes); }, name},
      {[this, &ledger](uint64_t offset, Bytes bytes) { folder_.overwrite(ledger.newest_name(), offset, bytes); },
       [this, image](uint64_t time_ns, Bytes bytes) { begin_file(image, time_ns, bytes); }});
}

void LedgerStore::append(uint32_t image, std::string_view bytes) {
  Ledger& ledger = ledgers_.at(image);
  const uint64_t more = on_disk(ledger.file_bytes.back() + bytes.size()) - on_disk(ledger.file_bytes.back());
  make_room(more);
  folder_.append(ledger.newest_name(), bytes);
  ledger.file_bytes.back() += bytes.size();
  file_bytes_ += more;
  ledger.open_bytes += bytes.size();
  open_bytes_ += bytes.size();
}

void LedgerStore::begin_file(uint32_t image, uint64_t time_ns, std::string_view bytes) {
  Ledger& ledger = ledgers_.at(image);
  make_room(on_disk(bytes.size()));
  ledger.file_bytes.push_back(bytes.size());
  folder_.create(ledger.newest_name());
  folder_.append(ledger.newest_name(), bytes);
  file_bytes_ += on_disk(bytes.size());
  open_bytes_ -= std::exchange(ledger.open_bytes, 0);
  droppable_.emplace(time_ns, Droppable{image, false});
}

void LedgerStore::closed(uint32_t image, Span lifetime_ns, const ledger::ForgottenImages& totals) {
  Ledger& ledger = ledgers_.at(image);
  ledger.lifetime_ns = lifetime_ns;
  ledger.totals = totals;
  open_bytes_ -= std::exchange(ledger.open_bytes, 0);
  droppable_.emplace(lifetime_ns.end, Droppable{image, true});
}

uint64_t LedgerStore::open_bytes(uint32_t image) const {
  const auto found = ledgers_.find(image);
  return found == ledgers_.end() ? 0 : found->second.open_bytes;
}

// The receipt is replaced by a draft, and lists an image for a while after that has gone.
uint64_t LedgerStore::used_bytes() const { return file_bytes_ + 2 * most_receipt_bytes_ + other_bytes; }

// Counts the least busy of the spared images as gone. False if each must stay.
bool LedgerStore::pick_ended_image() {
  const auto picked = std::ranges::find_if(
      spared_, [&](const auto& entry) { return !run_.must_keep(entry.second, ledgers_.at(entry.second).lifetime_ns); });
  if (picked == spared_.end()) return false;
  const uint32_t image = spared_.extract(picked).value().second;
  const Ledger& ledger = ledgers_.at(image);
  file_bytes_ -= on_disk(ledger.file_bytes.back());
  spared_bytes_ -= on_disk(ledger.file_bytes.back());
  receipt_bytes_ -= ledger.receipt_bytes;
  past_.forgotten += ledger.totals;
  past_.events_from_ns = std::max(past_.events_from_ns, ledger.lifetime_ns.end + 1);
  past_.last_forgotten.push_back(image);
  return true;
}

void LedgerStore::make_room(uint64_t bytes) {
  while (used_bytes() + bytes > max_bytes_) {
    std::vector<std::pair<std::string, std::string>> renames;
    past_.last_forgotten.clear();
    const auto lacks_room = [&] {
      return used_bytes() + bytes + (renames.empty() ? max_bytes_ / batch_share : 0) > max_bytes_;
    };
    while (lacks_room() && past_.last_forgotten.size() < max_batch_images) {
      if ((droppable_.empty() || spared_bytes_ > max_bytes_ / spared_share) && pick_ended_image()) continue;
      if (droppable_.empty()) break;
      const uint64_t time_ns = droppable_.begin()->first;
      const auto [image, is_last] = droppable_.extract(droppable_.begin()).mapped();
      Ledger& ledger = ledgers_.at(image);
      if (is_last) {
        spared_.emplace(ledger.totals.allocated.blocks, image);
        spared_bytes_ += on_disk(ledger.file_bytes.back());
        continue;
      }
      renames.emplace_back(ledger.file_name(1), ledger.name);
      file_bytes_ -= on_disk(ledger.file_bytes.front());
      ledger.file_bytes.pop_front();
      ++ledger.first_file;
      past_.events_from_ns = std::max(past_.events_from_ns, time_ns + 1);
    }
    if (renames.empty() && past_.last_forgotten.empty()) {
      throw Error("SizeLimitTooSmall",
                  fmt::format("--max-size {} is too small for the live blocks with their stacks and names, which are "
                              "never dropped; give at least {}",
                              format_bytes(max_bytes_), format_bytes(2 * (used_bytes() + bytes))));
    }
    run_.add_peaks(past_);
    folder_.replace(std::string(ledger::DroppedPast::file_name), text_of(past_));
    for (const auto& [from, to] : renames) folder_.rename(from, to);
    for (const uint32_t image : past_.last_forgotten) {
      folder_.remove(ledgers_.extract(image).mapped().name);
      run_.forget(image);
    }
  }
}

}  // namespace tinyprof::runner
