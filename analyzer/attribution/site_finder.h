// Finds the call site of a stack: its innermost frame that is the program's, and no wrapper's.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analyzer/costs/accumulator.h"
#include "analyzer/replay/result.h"
#include "shared/attribution/installed_code.h"
#include "shared/attribution/wrappers.h"

namespace tinyprof::analyzer {

// One frame of a stack, where inlined frames count too. It is false beyond the outermost.
struct FramePosition {
  uint64_t address = 0;
  uint32_t inlined = 0;  // An index into Names::frames(address).
  uint32_t next = 0;     // The node of the next address outwards.
  explicit operator bool() const { return address != 0; }
  bool operator==(const FramePosition&) const = default;
};

// For a ledger that has been replayed.
class SiteFinder {
 public:
  // The profile tells which stacks allocate, from which the wrappers of a stripped program are inferred.
  SiteFinder(const ReplayResult& ledger, const Profile& profile, const Wrappers& wrappers);

  // In a stack with no frame of the program's, the innermost of the first Provenance that it has, or else the innermost
  // that is no allocator. False if it has no frames.
  FramePosition site(StackIndex stack);
  // The next frame outwards that is the program's.
  FramePosition caller(FramePosition position);
  // The function that the site called, past the runtime's own. Empty if it called the allocator itself.
  std::string callee_of_site(StackIndex stack);

  // These two leave no frame out.
  [[nodiscard]] FramePosition innermost(StackIndex stack) const;
  FramePosition outer(FramePosition position);

  // Python's, or generated code that has a name.
  [[nodiscard]] bool is_managed(uint64_t address) const;
  Role role(FramePosition position) { return code_at(position.address).roles[position.inlined]; }

 private:
  struct Code {
    std::vector<Role> roles;              // Of each inlined frame.
    std::optional<Provenance> installed;  // Set if that makes any of them Role::library.
    bool named = false;
    std::optional<uint32_t> heap_entry;  // The outermost of its frames that is surely a heap allocator's.
    bool is_runtimes = false;            // Whatever its roles.
  };

  const Code& code_at(uint64_t address) {
    auto& [recent, code] = recent_[address * 0x9e3779b97f4a7c15 >> (64 - recent_bits)];
    if (code == nullptr || recent != address) std::tie(recent, code) = std::pair(address, &look_up(address));
    return *code;
  }
  const Code& look_up(uint64_t address);
  [[nodiscard]] Provenance provenance_of(uint64_t address, const ledger::SourceFrame& frame) const;
  [[nodiscard]] std::string_view file_at(FramePosition position) const;  // Its module, or else its source.
  FramePosition best_installed(FramePosition start);
  [[nodiscard]] FramePosition at_node(uint32_t node) const;
  FramePosition past_pool(FramePosition start);
  [[nodiscard]] std::string sole_first_function();
  [[nodiscard]] bool is_name_of_pool(const std::string& function) const;
  FramePosition past_allocator(FramePosition start);
  [[nodiscard]] bool makes_heap_calls(StackIndex stack);
  [[nodiscard]] const ledger::SourceFrame& frame_at(FramePosition position) const {
    return ledger_.names.frames(position.address)[position.inlined];
  }
  FramePosition past_declared(FramePosition start);
  FramePosition program_from(FramePosition position);
  uint32_t past_installed(uint32_t first);
  bool serves_allocator(FramePosition position);
  FramePosition find_site(StackIndex stack);
  FramePosition site_by_names(StackIndex stack);
  bool is_cgo_malloc(FramePosition position);
  void find_unnamed_wrappers();

  const ReplayResult& ledger_;
  const Profile& profile_;
  const Wrappers& wrappers_;
  std::optional<InstalledCode> installed_;  // Only for a program in another language.
  std::unordered_map<uint64_t, Code> code_;
  static constexpr unsigned recent_bits = 11;
  std::array<std::pair<uint64_t, const Code*>, 1 << recent_bits> recent_{};
  std::vector<FramePosition> sites_;      // By stack, once found.
  std::vector<uint32_t> past_installed_;  // By node.
  std::string pool_function_;             // The pool's own, where debug information does not tell.
  std::vector<bool> makes_heap_calls_;    // By stack, once it is asked for.
  bool has_met_unnamed_site_ = false;
  absl::flat_hash_set<uint64_t> unnamed_wrappers_;  // Their addresses, from then on.
};

}  // namespace tinyprof::analyzer
