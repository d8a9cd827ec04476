// What the runner and the reports say about each thing that cannot be observed.
#pragma once

#include <cstdint>
#include <string>

#include "shared/base/error.h"
#include "shared/ledger/model/allocator_note.h"
#include "shared/ledger/model/notes.h"
#include "shared/protocol/layout.h"
#include "shared/protocol/python.h"
#include "shared/protocol/records.h"

namespace tinyprof::runner {

inline constexpr char own_allocator_code[] = "own_allocator";

// `program` is the executable's path.
ledger::BlindSpotNote describe_blind_spot(protocol::BlindSpot blind_spot, const std::string& program);
ledger::BlindSpotNote embedded_allocator_spot(const std::string& allocator, const std::string& program);
// In these, `module` is the path of the executable or library that has the allocator, and `obstacle` is as in
// DetourSet.
ledger::BlindSpotNote unhooked_allocator_spot(ledger::AllocatorFamily family, bool has_malloc,
                                              const std::string& module, const std::string& obstacle);
ledger::BlindSpotNote unseen_allocations_spot(const std::string& module, uint64_t freed);
ledger::BlindSpotNote unhooked_pool_spot(const std::string& pool, const std::string& module,
                                         const std::string& obstacle);
ledger::BlindSpotNote unseen_heap_spot(const std::string& module, uint64_t bytes);
ledger::BlindSpotNote misread_pool_spot(const std::string& pool, bool is_size);
// For DetourPlanner::unknown_function.
ledger::BlindSpotNote unknown_pool_spot(const Error& error);
ledger::BlindSpotNote unseen_frees_spot(uint64_t count);
ledger::BlindSpotNote unknown_python_spot(const protocol::PythonMessage& python, const std::string& program);
ledger::BlindSpotNote scope_limit_spot();
// A seccomp filter has kept the agent from recording something.
ledger::BlindSpotNote seccomp_loss_spot(const std::string& program);
// For a descendant that refused an attach.
ledger::BlindSpotNote not_attached_spot(const std::string& cause);
// For processes that have no ledger in which to say it.
ledger::BlindSpotNote refusal_spot(protocol::Refusal why, uint32_t processes);

// Whether the allocator whose blocks are recorded may have served calls that were not.
bool hides_heap_calls(const ledger::BlindSpotNote& spot);

}  // namespace tinyprof::runner
