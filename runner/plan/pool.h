// A pool that --pool names by its two functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tinyprof::runner {

struct PoolSpec {
  static constexpr uint8_t max_argument = 6;  // Those that registers hold.
  static constexpr size_t max_pools = 16;

  std::string alloc;  // Also the pool's name.
  std::string free;
  uint8_t size = 0;   // Which argument of `alloc`, from 1.
  uint8_t block = 1;  // Which argument of `free`.
};

}  // namespace tinyprof::runner
