// Makes a ledger of a list of numbers: mostly what a program would do, with every field now and then set at random.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/ledger/transcript.h"

namespace tinyprof::test {

// Each number is one step. The sample in fixtures/formats was made by this, so what it gives must never change.
Play script(std::vector<uint64_t> steps);

// 1, 2, ... `count`.
std::vector<uint64_t> numbered_steps(size_t count);

}  // namespace tinyprof::test
