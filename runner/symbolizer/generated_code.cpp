#include "runner/symbolizer/generated_code.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <vector>

#include "shared/arch/arch.h"
#include "shared/base/error.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

constexpr int64_t second = 1'000'000'000;

int64_t now_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * second + time.tv_nsec;
}

// An attached process is older than its image.
int64_t start_unix_ns(const ImageOwner& owner) {
  const std::optional<proc::Process> process = proc::read_process(owner.pid);
  if (!process) return owner.begun_unix_ns;
  const int64_t boot = now_ns(CLOCK_REALTIME) - now_ns(CLOCK_BOOTTIME);
  return std::min(owner.begun_unix_ns, boot + static_cast<int64_t>(process->start_ns));
}

// Our own /tmp is the last resort, once the process has gone, and only if it shares our process numbers.
std::filesystem::path map_path(const ImageOwner& owner) {
  const std::string path = fmt::format("/tmp/perf-{}.map", owner.own_pid);
  const bool gone = access(proc::as_seen_by(owner.pid, "/").c_str(), X_OK) != 0;
  return gone && owner.pid == owner.own_pid ? std::filesystem::path(path) : proc::as_seen_by(owner.pid, path);
}

}  // namespace

bool GeneratedCode::want(uint64_t ledger_address) {
  if (!process_start_unix_ns_) {
    process_start_unix_ns_ = start_unix_ns(owner_);
    read_map(false);
  }
  const uint64_t address = ledger_address % arch::address_limit;
  Wanted& wanted = wanted_[address] = {ledger_address};
  if (is_behind_) {
    changed_.push_back({address, address + 1});
  } else {
    name(address, wanted);
  }
  return wanted.frame.has_value();
}

std::optional<proc::Mapping> GeneratedCode::file_at(uint64_t ledger_address) {
  const uint64_t address = ledger_address % arch::address_limit;
  const auto find = [&]() -> const proc::Mapping* {
    const auto found = std::ranges::upper_bound(mappings_, address, {}, &proc::Mapping::end);
    return found != mappings_.end() && found->start <= address ? &*found : nullptr;
  };
  const proc::Mapping* mapping = find();
  if ((mapping == nullptr || mapping->inode != 0) && !std::exchange(has_fresh_mappings_, true)) {
    if (auto now = proc::read_maps(owner_.pid); now && !now->empty()) mappings_ = std::move(*now);
    mapping = find();
  }
  if (mapping == nullptr || mapping->inode == 0) return std::nullopt;
  proc::Mapping file = *mapping;
  file.offset += address - file.start;
  return file;
}

bool GeneratedCode::name(uint64_t address, Wanted& wanted) {
  const std::string* text = map_.name_at(address);
  if (text == nullptr) return true;
  const ledger::SourceFrame frame = symbols::frame_of_perf_name(*text);
  if (wanted.frame) return frame == *wanted.frame;
  wanted.frame = frame;
  names_.symbols.push_back({wanted.ledger_address, {frame}});
  return true;
}

std::vector<uint64_t> GeneratedCode::refresh(bool last) {
  std::vector<uint64_t> replaced;
  if (!process_start_unix_ns_) return replaced;
  has_fresh_mappings_ = false;
  read_map(last);
  if (is_behind_ && !last) return replaced;
  std::vector<Span> changed = map_.take_added();
  changed.insert(changed.end(), changed_.begin(), changed_.end());
  changed_.clear();
  for (const Span code : changed) {
    for (auto at = wanted_.lower_bound(code.start); at != wanted_.end() && at->first < code.end;) {
      if (name(at->first, at->second)) {
        ++at;
        continue;
      }
      replaced.push_back(at->second.ledger_address);
      at = wanted_.erase(at);
    }
  }
  return replaced;
}

void GeneratedCode::read_map(bool last) {
  const std::filesystem::path path = map_path(owner_);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return;
  const std::pair<int64_t, int64_t> now{status.st_size, status.st_mtim.tv_sec * second + status.st_mtim.tv_nsec};
  if (now == size_and_time_ && !is_behind_ && !last) return;
  size_and_time_ = now;
  is_behind_ = false;
  try {
    // Nobody removes these files, so one may be left from an earlier process with the same number.
    const symbols::HeldFile file(path);
    if (file.version().changed_unix_ns >= process_start_unix_ns_.value_or(0) - second) read_from(file, last);
  } catch (const Error&) {
    size_and_time_ = {};
  }
}

void GeneratedCode::read_from(const symbols::HeldFile& file, bool last) {
  // The program may be waiting for the collector, so a map that has grown for days is read over many rounds.
  constexpr uint64_t most_bytes_at_once = 512 << 10;
  constexpr size_t tail_bytes = 256;
  const uint64_t size = file.version().size;

  // Java writes its whole map anew each time.
  std::string piece(offset_ <= size ? tail_.size() : 0, '\0');
  if (!piece.empty()) file.read(offset_ - piece.size(), piece);
  if (piece != tail_) {
    map_ = {};
    offset_ = 0;
    tail_.clear();
  }
  while (offset_ < size && !is_behind_) {
    piece.resize(std::min(most_bytes_at_once, size - offset_));
    file.read(offset_, piece);
    map_.append(piece);
    offset_ += piece.size();
    tail_ += std::string_view(piece).substr(piece.size() - std::min(piece.size(), tail_bytes));
    tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_bytes));
    is_behind_ = offset_ < size && !last;
  }
  if (last) map_.finish();
}

}  // namespace tinyprof::runner
