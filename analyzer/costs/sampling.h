// Turns the blocks of a sampled run into estimates, and says how good they are.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analyzer/costs/cost.h"
#include "analyzer/replay/result.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof::analyzer {

using ledger::sample_weight;
using ledger::weighted_bytes;

// Half the width of the 95% interval of a cost's estimate, as a share of it. An upper bound, and 0 for a cost that is
// exact. For `calls`, use margin_of_error.
double relative_error(Cost cost, uint64_t estimate, uint64_t sample_bytes);

// How far the truth may lie above the estimate, with 97.5% confidence. Unlike relative_error, it holds for few samples
// or none.
uint64_t margin_of_error(Cost cost, uint64_t estimate, uint64_t sample_bytes, double calls_variance);

// One sentence for a report to print: that its figures are estimates, and how good.
std::string sampling_notice(uint64_t sample_bytes);

// Throws the Error SampledRecording if the ledger is sampled. `what` names the thing that needs every block.
void require_every_block(const ReplayResult& ledger, std::string_view what);
// The same if the cost needs every block.
void require_cost(const ReplayResult& ledger, Cost cost);

}  // namespace tinyprof::analyzer
