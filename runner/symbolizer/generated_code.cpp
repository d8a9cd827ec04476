#include "runner/symbolizer/generated_code.h"

#include <fmt/core.h>
#include <unistd.h>

#include <ctime>
#include <vector>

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

void GeneratedCode::name(std::span<const uint64_t> addresses, bool last, ledger::SymbolsNote& note) {
  const auto update = [&](uint64_t address, std::string& known) {
    const std::string* name = map_.name_at(address);
    if (name == nullptr || *name == known) return;
    known = *name;
    note.symbols.push_back({address, {{*name, "", 0, 0}}});
  };
  if (addresses.empty() && names_.empty()) return;
  if (read_map(last)) {
    for (auto& [address, known] : names_) update(address, known);
  }
  for (const uint64_t address : addresses) update(address, names_[address]);
}

bool GeneratedCode::read_map(bool last) {
  if (!process_start_unix_ns_) process_start_unix_ns_ = start_unix_ns(owner_);
  try {
    const symbols::HeldFile file(map_path(owner_));
    const symbols::FileVersion& now = file.version();
    // Nobody removes these files, so one may be left from an earlier process with the same number.
    if (now.changed_unix_ns < *process_start_unix_ns_ - second || (now == read_ && !last)) return false;

    // Java writes its whole map anew each time.
    const bool grew = now.inode == read_.inode && now.size > read_.size && !last;
    if (!grew) map_ = {};
    std::vector<char> piece(size_t{64} << 10);
    for (uint64_t offset = grew ? read_.size : 0; offset < now.size; offset += piece.size()) {
      piece.resize(std::min(piece.size(), now.size - offset));
      file.read(offset, piece);
      map_.append({piece.data(), piece.size()});
    }
    if (last) map_.finish();
    read_ = now;
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tinyprof::runner
