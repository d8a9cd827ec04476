// Turns the blocks of a sampled run into estimates, and says how good they are.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analyzer/replay/ledger.h"
#include "shared/ledger/sample_weight.h"

namespace tinyprof::analyzer {

using ledger::sample_weight;
using ledger::weighted_bytes;

// Half the width of the 95% interval of an estimate of bytes, as a share of it. An upper bound.
double relative_error(uint64_t estimated_bytes, uint64_t sample_bytes);

// One sentence for a report to print: that its figures are estimates, and how good.
std::string sampling_notice(uint64_t sample_bytes);

// Throws the Error SampledRecording if the ledger is sampled. `what` names the thing that needs every block.
void require_every_block(const Ledger& ledger, std::string_view what);

}  // namespace tinyprof::analyzer
