#include "shared/base/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <span>

#include "shared/base/error.h"
#include "shared/base/text.h"

namespace tinyprof {
namespace {

struct Unit {
  std::string_view name;  // In lower case.
  uint64_t scale;
};

struct Quantity {
  const char* error;
  const char* expected;
  std::span<const Unit> units;
  uint64_t max;
  bool has_parts = false;  // As "1h30m" has, from the largest unit down.
};

constexpr uint64_t kib = 1024, mib = kib * kib, gib = mib * kib, tib = gib * kib;
constexpr uint64_t microsecond = 1000, millisecond = 1000 * microsecond, second = 1000 * millisecond;

// clang-format off
constexpr auto size_units = std::to_array<Unit>({
    {"", 1}, {"b", 1}, {"k", kib}, {"kb", kib}, {"kib", kib}, {"m", mib}, {"mb", mib}, {"mib", mib},
    {"g", gib}, {"gb", gib}, {"gib", gib}, {"t", tib}, {"tb", tib}, {"tib", tib}});
constexpr auto duration_units = std::to_array<Unit>({
    {"ns", 1}, {"us", microsecond}, {"µs", microsecond}, {"ms", millisecond}, {"s", second},
    {"m", 60 * second}, {"min", 60 * second}, {"h", 3600 * second}, {"d", 86400 * second}});
// clang-format on

// Decimal arithmetic throughout, so that "0.1s" is exact. A fraction of the smallest unit is dropped.
uint64_t parse(std::string_view typed, const Quantity& quantity) {
  const auto refuse = [&](std::string_view why) {
    return Error(quantity.error, fmt::format("'{}' {}", terminal_safe(typed), why));
  };
  constexpr std::string_view numeric = "0123456789.";
  std::string_view text = trim(typed);
  if (text == "0") return 0;

  unsigned __int128 value = 0;
  for (uint64_t last_scale = UINT64_MAX; last_scale == UINT64_MAX || !text.empty();) {
    const std::string_view number = text.substr(0, text.find_first_not_of(numeric));
    const std::string_view part =
        quantity.has_parts ? text.substr(0, text.find_first_of(numeric, number.size())) : text;
    std::string unit_name(trim(part.substr(number.size())));
    std::ranges::transform(unit_name, unit_name.begin(), [](unsigned char c) { return std::tolower(c); });
    const auto unit = std::ranges::find(quantity.units, unit_name, &Unit::name);
    if (unit == quantity.units.end() || unit->scale >= last_scale || number.empty() || number == "." ||
        std::ranges::count(number, '.') > 1) {
      throw refuse(fmt::format("is not {}", quantity.expected));
    }

    const size_t point = std::min(number.find('.'), number.size());
    unsigned __int128 whole = 0;
    for (const char digit : number.substr(0, point)) {
      whole = whole * 10 + (digit - '0');
      if (whole > quantity.max) throw refuse("is too large");
    }
    uint64_t fraction = 0;
    for (size_t i = number.size() - 1; i > point; --i) fraction = (fraction + (number[i] - '0') * unit->scale) / 10;
    value += whole * unit->scale + fraction;
    if (value > quantity.max) throw refuse("is too large");
    last_scale = unit->scale;
    text.remove_prefix(part.size());
  }
  return static_cast<uint64_t>(value);
}

}  // namespace

std::chrono::nanoseconds parse_duration(std::string_view text) {
  // Half the range, so that adding a duration to a clock's reading cannot overflow.
  constexpr Quantity duration{"InvalidDuration", "a duration with a unit, such as 250ms, 30s or 1h30m", duration_units,
                              std::numeric_limits<int64_t>::max() / 2, true};
  return std::chrono::nanoseconds(parse(text, duration));
}

uint64_t parse_size(std::string_view text) {
  constexpr Quantity size{"InvalidSize", "a size such as 4096, 512K or 64MiB", size_units,
                          std::numeric_limits<uint64_t>::max()};
  return parse(text, size);
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < kib) return fmt::format("{} B", bytes);
  constexpr std::array names{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / kib;
  size_t unit = 0;
  for (; value >= 1023.95; ++unit) value /= kib;
  return fmt::format("{:.1f} {}", value, names[unit]);
}

std::string format_count(uint64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_duration(uint64_t nanoseconds) {
  const auto in = [&](uint64_t unit) { return static_cast<double>(nanoseconds) / static_cast<double>(unit); };
  if (nanoseconds < microsecond) return fmt::format("{} ns", nanoseconds);
  if (in(microsecond) < 999.95) return fmt::format("{:.1f} us", in(microsecond));
  if (in(millisecond) < 999.95) return fmt::format("{:.1f} ms", in(millisecond));
  const uint64_t seconds = nanoseconds / second;
  if (seconds < 60) return fmt::format("{:.2f} s", in(second));
  if (seconds < 3600) return fmt::format("{}m {:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h {:02}m", seconds / 3600, seconds / 60 % 60);
}

}  // namespace tinyprof
