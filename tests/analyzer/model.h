// Generated programs, the ledgers that they would leave, and a slow and obvious account of their figures.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "shared/ledger/model/event.h"
#include "tests/analyzer/ledger_text.h"

namespace tinyprof::test {

// One thing that a program does. Any values make sense, so a failing list shrinks well.
struct Step {
  uint8_t action = 0;
  uint8_t choice = 0;  // Of a stack, a thread, and whether the kernel is called.
  uint8_t target = 0;  // Which live block or page.
  uint16_t len = 0;
};

// The events of a valid ledger, without its start and stop. Their `seq` is their index.
std::vector<ledger::Event> run_program(const std::vector<Step>& steps);
Lines event_lines(const std::vector<ledger::Event>& events);

// The events whose index is in [first, last], and that are in scope 1 if `scoped`.
struct ModelWindow {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;
  bool scoped = false;
};

using Figures = std::map<std::string, uint64_t>;

// By the name of each cost, what is charged to this stack.
Figures model_costs(const std::vector<ledger::Event>& events, const ModelWindow& window, uint32_t stack);
// The keys of the summary of `roots --selection all`.
Figures model_roots(const std::vector<ledger::Event>& events, const ModelWindow& window);

}  // namespace tinyprof::test
