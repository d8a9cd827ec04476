#include "runner/collector/closed_images.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "shared/base/error.h"
#include "shared/metrics/batched_rss_peak.h"

namespace tinyprof::runner {
namespace {

constexpr size_t storage_block_bytes = 64 << 10;
constexpr size_t fewest_worth_compacting = 64;

// Only this process reads these bytes, so a value is stored as it lies in memory.
template <class Value>
void store_plain(const Value& value, std::string& out) {
  if constexpr (std::is_trivially_copyable_v<Value>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (List<Value>) {
    store_plain(value.size(), out);
    for (const auto& element : value) store_plain(element, out);
  } else {
    for_each_field(value, [&](std::string_view, const auto& member) { store_plain(member, out); });
  }
}

template <class Value>
void load_plain(std::string_view& in, Value& value) {
  if constexpr (std::is_trivially_copyable_v<Value>) {
    in.remove_prefix(in.copy(reinterpret_cast<char*>(&value), sizeof value));
  } else if constexpr (List<Value>) {
    size_t size = 0;
    load_plain(in, size);
    value.resize(size);
    for (auto& element : value) load_plain(in, element);
  } else {
    for_each_field(value, [&](std::string_view, auto& member) { load_plain(in, member); });
  }
}

}  // namespace

uint64_t ClosedImages::Storage::append(std::string_view bytes, const Folder& folder) {
  const uint64_t offset = file_bytes_ + tail_.size();
  tail_ += bytes;
  if (tail_.size() < storage_block_bytes || has_failed_) return offset;
  try {
    if (!file_) file_ = folder.create_unnamed();
    append_leaving_room(file_.get(), tail_, folder.path());
    file_bytes_ += tail_.size();
    tail_.clear();
  } catch (const Error&) {
    has_failed_ = true;  // On a full disk, the next append to a ledger ends the recording.
  }
  return offset;
}

std::string ClosedImages::Storage::read(uint64_t offset, size_t count) const {
  if (offset >= file_bytes_) return tail_.substr(offset - file_bytes_, count);
  std::string bytes(count, '\0');
  if (pread(file_.get(), bytes.data(), count, static_cast<off_t>(offset)) != static_cast<ssize_t>(count)) {
    throw_errno("FileUnreadable", "cannot read back the list of the processes that have ended");
  }
  return bytes;
}

void ClosedImages::add(const Receipt::Process& process, const ledger::RssHistory& rss) {
  std::string bytes = text_of(process);
  Place place{.image = process.image, .forked_from = rss.forked_from()};
  place.entry_bytes = static_cast<uint32_t>(bytes.size());
  store_plain(rss, bytes);
  place.history_bytes = static_cast<uint32_t>(bytes.size() - place.entry_bytes);
  const std::lock_guard lock(mutex_);
  place.offset = storage_.append(bytes, folder_) & (UINT64_MAX >> 2);
  places_.insert(std::ranges::upper_bound(places_, place.image, {}, &Place::image), place);
}

void ClosedImages::forget(uint32_t image, const std::function<Histories()>& others) {
  const auto place = std::ranges::lower_bound(places_, image, {}, &Place::image);
  if (place == places_.end() || place->image != image || place->is_forgotten) return;
  if (!place->is_counted) peak_rss_so_far(others());
  {
    const std::lock_guard lock(mutex_);
    place->is_forgotten = true;
  }
  if (++forgotten_ >= std::max(fewest_worth_compacting, places_.size() / 4)) compact(others());
}

// The history of a forgotten image stays while one of its forks does, as it tells which pages those share.
void ClosedImages::compact(const Histories& others) {
  const auto is_listed = [](const Place& place) { return !place.is_forgotten; };
  const LastForks forks = last_forks(others, is_listed);
  Storage storage;
  std::deque<Place> places;
  for (Place place : places_) {
    if (!is_listed(place) && !forks.contains(place.image)) continue;
    const std::string bytes = storage_.read(place.offset, size_t{place.entry_bytes} + place.history_bytes);
    place.offset = storage.append(bytes, folder_) & (UINT64_MAX >> 2);
    places.push_back(place);
  }
  const std::lock_guard lock(mutex_);
  storage_ = std::move(storage);
  places_ = std::move(places);
  forgotten_ = 0;
}

std::optional<ClosedImages::Entry> ClosedImages::entry_after(uint32_t image) const {
  const std::lock_guard lock(mutex_);
  const auto place = std::find_if(std::ranges::upper_bound(places_, image, {}, &Place::image), places_.end(),
                                  [](const Place& each) { return !each.is_forgotten; });
  if (place == places_.end()) return std::nullopt;
  return Entry{place->image, storage_.read(place->offset, place->entry_bytes)};
}

// Of `others`, of the wanted images and of their ancestors.
ClosedImages::LastForks ClosedImages::last_forks(const Histories& others,
                                                 const std::function<bool(const Place&)>& wanted) const {
  LastForks forks;
  const auto add_fork = [&](uint32_t parent, uint32_t image) {
    if (parent != 0) forks[parent] = std::max(forks[parent], image);
  };
  for (const auto& [image, history] : others) add_fork(history->forked_from(), image);
  for (auto place = places_.rbegin(); place != places_.rend(); ++place) {
    if (wanted(*place) || forks.contains(place->image)) add_fork(place->forked_from, place->image);
  }
  return forks;
}

std::optional<ledger::PeakRss> ClosedImages::peak_with(const Histories& others,
                                                       const std::function<bool(const Place&)>& wanted) const {
  const LastForks forks = last_forks(others, wanted);
  ledger::BatchedRssPeak peak(counted_peak_);
  const auto add_image = [&](uint32_t image, ledger::RssHistory history) {
    const auto last = forks.find(image);
    peak.add(std::move(history), last == forks.end() ? 0 : last->second);
  };
  auto other = others.begin();
  const auto add_others_before = [&](uint64_t image) {
    for (; other != others.end() && other->first < image; ++other) add_image(other->first, *other->second);
  };
  for (const Place& place : places_) {
    if (!wanted(place) && !forks.contains(place.image)) continue;
    add_others_before(place.image);
    const std::string bytes = storage_.read(place.offset + place.entry_bytes, place.history_bytes);
    std::string_view rest = bytes;
    ledger::RssHistory history;
    load_plain(rest, history);
    add_image(place.image, std::move(history));
  }
  add_others_before(UINT64_MAX);
  return peak.finish();
}

std::optional<ledger::PeakRss> ClosedImages::peak_rss(const Histories& others) const {
  return peak_with(others, [](const Place& place) { return !place.is_forgotten; });
}

std::optional<ledger::PeakRss> ClosedImages::peak_rss_so_far(const Histories& others) {
  counted_peak_ = peak_with(others, [](const Place& place) { return !place.is_counted; });
  const std::lock_guard lock(mutex_);
  for (Place& place : places_) place.is_counted = true;
  return counted_peak_;
}

}  // namespace tinyprof::runner
