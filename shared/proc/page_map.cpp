#include "shared/proc/page_map.h"

#include <sys/ioctl.h>

#include <array>

#include "shared/arch/arch.h"
#include "shared/proc/process.h"

namespace tinyprof::proc {
namespace {

using arch::page_size;

// The kernel's pm_scan_arg and page_region, which older headers lack.
struct ScanRequest {
  uint64_t size = sizeof(ScanRequest);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t walk_end = 0;
  uint64_t results = 0;
  uint64_t capacity = 0;
  uint64_t max_pages = 0;
  uint64_t inverted = 0;
  uint64_t required = 0;
  uint64_t any_of = 0;
  uint64_t reported = 0;
};
struct ScanResult {
  uint64_t start;
  uint64_t end;
  uint64_t categories;
};
constexpr unsigned long scan_request = _IOWR('f', 16, ScanRequest);
constexpr uint64_t is_file = 1 << 2;
constexpr uint64_t is_present = 1 << 3;
constexpr uint64_t is_swapped = 1 << 4;
constexpr uint64_t is_zero_page = 1 << 5;
constexpr uint64_t is_guard = 1 << 8;
constexpr uint64_t address_space_end = arch::address_limit - page_size;

// Bits of a word of the file.
constexpr uint64_t present_bit = 1ULL << 63;
constexpr uint64_t swapped_bit = 1ULL << 62;
constexpr uint64_t file_bit = 1ULL << 61;
constexpr uint64_t exclusive_bit = 1ULL << 56;

}  // namespace

PageMap::PageMap(pid_t pid) : file_(open(pid, "pagemap")) {}

// Appends the pages that are in any `wanted` category, and in none that is `excluded`.
bool PageMap::scan_range(Span range, std::vector<Span>& present, uint64_t wanted, uint64_t excluded) const {
  std::array<ScanResult, 512> results;
  ScanRequest request{.start = range.start,
                      .end = range.end,
                      .results = reinterpret_cast<uint64_t>(results.data()),
                      .capacity = results.size(),
                      .inverted = is_zero_page | excluded,
                      .required = is_zero_page | excluded,
                      .any_of = wanted,
                      .reported = is_present};
  while (request.start < range.end) {
    const int count = ioctl(file_.get(), scan_request, &request);
    if (count < 0) return false;
    for (const ScanResult& result : std::span(results).first(count)) append(present, {result.start, result.end});
    if (static_cast<size_t>(count) < results.size()) break;
    request.start = results.back().end;
  }
  return true;
}

std::optional<std::vector<Span>> PageMap::scan(std::span<const Span> known) const {
  std::vector<Span> present;
  uint64_t from = 0;
  for (const Span span : known) {
    if (!scan_range({from, span.start}, present, is_present)) return std::nullopt;
    append(present, span);
    from = span.end;
  }
  if (!scan_range({from, address_space_end}, present, is_present)) return std::nullopt;
  return present;
}

uint64_t PageMap::written_bytes(Span span) const {
  std::vector<Span> written;
  scan_range(span, written, is_present, is_file);
  return bytes_within(written, span);
}

std::vector<Span> PageMap::guards(Span span) const {
  std::vector<Span> guards;
  scan_range(span, guards, is_guard);
  return guards;
}

// Calls visit(address, word) for each page. False if the process has gone.
bool PageMap::each_word(Span span, auto visit) const {
  std::array<uint64_t, 2048> words;
  for (uint64_t page = span.start / page_size; page < span.end / page_size;) {
    const std::span wanted = std::span(words).first(std::min<uint64_t>(words.size(), span.end / page_size - page));
    if (pread(file_.get(), wanted.data(), wanted.size_bytes(), static_cast<off_t>(page * sizeof words[0])) !=
        static_cast<ssize_t>(wanted.size_bytes())) {
      return false;
    }
    for (const uint64_t word : wanted) visit(page++ * page_size, word);
  }
  return true;
}

std::optional<std::vector<Span>> PageMap::scan_for_data(std::span<const Span> shared) const {
  constexpr uint64_t has_data = is_present | is_swapped;
  std::vector<Span> data;
  uint64_t from = 0;
  for (const Span span : shared) {
    if (!scan_range({from, span.start}, data, has_data, is_file) || !scan_range(span, data, has_data))
      return std::nullopt;
    from = span.end;
  }
  if (!scan_range({from, address_space_end}, data, has_data, is_file)) return std::nullopt;
  return data;
}

std::optional<std::vector<Span>> PageMap::locate_data(std::span<const Mapping> mappings,
                                                      std::span<const Span> shared) const {
  std::vector<Span> data;
  for (const Mapping& mapping : mappings) {
    const bool is_shared = contains(shared, mapping.start);
    // The counters leave out the pages of hugetlbfs.
    const bool may_have_data = (is_shared ? mapping.pages.rss : mapping.pages.anonymous) + mapping.pages.swap != 0 ||
                               mapping.path.find("hugepage") != std::string::npos;
    const auto add = [&](uint64_t page, uint64_t word) {
      if ((word & (present_bit | swapped_bit)) != 0 && (is_shared || (word & file_bit) == 0))
        append(data, {page, page + page_size});
    };
    if (may_have_data && !each_word({mapping.start, mapping.end}, add)) return std::nullopt;
  }
  return data;
}

std::optional<PageMap::Counts> PageMap::count(Span span) const {
  Counts counts;
  const auto add = [&](uint64_t, uint64_t word) {
    if ((word & present_bit) == 0) return;
    // The page of zeros is neither a file's nor exclusive.
    if ((word & file_bit) != 0) {
      counts.mapped += page_size;
    } else if ((word & exclusive_bit) != 0) {
      counts.anonymous += page_size;
    }
  };
  return each_word(span, add) ? std::optional(counts) : std::nullopt;
}

void PageMap::locate(const Mapping& mapping, std::vector<Span>& present) const {
  const uint64_t resident = mapping.pages.rss << 10;
  Span unread{mapping.start, mapping.end};
  if (resident == unread.size()) return append(present, unread);

  // The page of zeros is never exclusive. Where other pages are shared too, the two cannot be told apart.
  const bool shares = mapping.pages.shared_clean + mapping.pages.shared_dirty != 0;
  const uint64_t wanted = shares ? present_bit : present_bit | exclusive_bit;
  const uint64_t most_read = (4ULL << 30) + 16 * resident;
  std::array<uint64_t, 2048> words;
  std::vector<Span> found;
  uint64_t missing = resident;
  // Heaps fill from below and stacks from above, so the two ends take turns.
  for (uint64_t read = 0, turn = 0; missing != 0 && unread.size() != 0 && read < most_read; ++turn) {
    const uint64_t bytes = std::min(unread.size(), words.size() * page_size);
    const uint64_t start = turn % 2 == 0 ? (unread.start += bytes) - bytes : (unread.end -= bytes);
    const ssize_t got = pread(file_.get(), words.data(), bytes / page_size * sizeof words[0],
                              static_cast<off_t>(start / page_size * sizeof words[0]));
    if (got <= 0) break;
    read += bytes;
    for (uint64_t index = 0; index < got / sizeof words[0] && missing != 0; ++index) {
      if ((words[index] & wanted) != wanted) continue;
      const uint64_t page = start + index * page_size;
      if (found.empty() || found.back().end != page) found.push_back({page, page});
      found.back().end += page_size;
      missing -= page_size;
    }
  }
  for (const Span span : united(std::move(found))) append(present, span);
}

}  // namespace tinyprof::proc
