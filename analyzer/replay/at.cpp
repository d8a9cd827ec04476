#include "analyzer/replay/at.h"

#include <array>
#include <cctype>
#include <ctime>

namespace tinyprof::analyzer {

std::optional<ClockTime> ClockTime::parse(std::string_view text) {
  struct Form {
    const char* format;
    bool has_seconds;
  };
  constexpr std::array forms{Form{"%Y-%m-%dT%H:%M:%S", true}, Form{"%Y-%m-%d %H:%M:%S", true},
                             Form{"%Y-%m-%dT%H:%M", false},   Form{"%Y-%m-%d %H:%M", false},
                             Form{"%Y%m%dT%H%M%S", true},     Form{"%Y-%m-%d", false},
                             Form{"%H:%M:%S", true},          Form{"%H:%M", false}};
  const std::string terminated(text);
  for (const auto& [format, has_seconds] : forms) {
    ClockTime time{.has_date = format[1] == 'Y'};
    // strptime also takes the 2 of "2-1-1" for a year.
    if (time.has_date && text.find_first_not_of("0123456789") < 4) continue;
    tm fields{};
    fields.tm_year = 70;
    fields.tm_mday = 1;
    const char* rest = strptime(terminated.c_str(), format, &fields);
    if (rest == nullptr) continue;
    if (has_seconds && (*rest == '.' || *rest == ',')) {
      for (uint64_t unit = 100'000'000; std::isdigit(static_cast<unsigned char>(*++rest)) != 0; unit /= 10)
        time.fraction_ns += static_cast<uint64_t>(*rest - '0') * unit;
    }
    if (*rest != '\0') {
      tm zone{};
      rest = strptime(rest, "%z", &zone);
      if (rest == nullptr || *rest != '\0') continue;
      time.utc_offset = zone.tm_gmtoff;
    }
    const int day = fields.tm_mday;
    time.seconds = timegm(&fields);
    if (fields.tm_mday == day) return time;  // timegm makes March of February 30.
  }
  return std::nullopt;
}

At At::parse(std::string_view text) {
  if (text == "peak") return peak();
  if (text == "exit") return exit();
  const Moment moment = parse_moment(text);
  if (const auto* time = std::get_if<uint64_t>(&moment)) return {.which = Which::time, .time_ns = *time};
  if (text.starts_with('-')) {
    const Moment distance = parse_moment(text.substr(1));
    if (const auto* time = std::get_if<uint64_t>(&distance)) return {Which::before_end, *time, std::string(text)};
  }
  if (const auto time = ClockTime::parse(text)) return {Which::clock, 0, std::string(text), *time};
  return {.which = Which::mark, .name = std::get<std::string>(moment)};
}

std::optional<Moment> At::bound() const {
  if (which == Which::time) return time_ns;
  if (which == Which::mark) return name;
  return std::nullopt;
}

}  // namespace tinyprof::analyzer
