// Sizes, durations and counts, as people type and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace tinyprof {

// "250ms", "1.5s", "1h30m". The units are ns, us, ms, s, m (or min), h and d; only 0 may go without one.
// Throws the Error InvalidDuration, whose cause quotes the text.
std::chrono::nanoseconds parse_duration(std::string_view text);

// "4096", "512K", "1.5 GiB". K, M, G and T, in either case, alone or followed by B or iB, are all powers of 1024.
// Throws the Error InvalidSize, whose cause quotes the text.
uint64_t parse_size(std::string_view text);

std::string format_bytes(uint64_t bytes);           // "512 B", "1.5 KiB", "64.0 MiB"
std::string format_count(uint64_t count);           // "1,234,567"
std::string format_duration(uint64_t nanoseconds);  // "850 ns", "12.3 ms", "1.50 s", "2m 05s"
// "1 block", "1,024 blocks".
std::string count_of(uint64_t count, std::string_view noun);

}  // namespace tinyprof
