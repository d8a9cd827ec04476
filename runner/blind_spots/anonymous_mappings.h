// Follows the anonymous memory that an image maps outside libc: who mapped it, which parts became resident, and which
// parts held a recorded block. An allocator's resident memory that held none is a heap that no hook saw.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "runner/blind_spots/unseen_heap.h"
#include "runner/events/code_map.h"
#include "runner/events/stack_tree.h"
#include "shared/base/range_map.h"
#include "shared/ledger/model/resident_notes.h"

namespace tinyprof::runner {

class AnonymousMappings {
 public:
  // Whether the call at this address of libc's is that of `main`.
  using CallsMain = std::function<bool(uint64_t address)>;

  AnonymousMappings(const CodeMap& code, const StackTree& stacks, uint64_t sample_bytes, CallsMain calls_main);
  ~AnonymousMappings();

  void add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path);

  // For each record of a heap call. Nearly always, nothing is followed or the block's granule is known.
  [[gnu::always_inline]] void add_heap_call(const Record& record) {
    if (mappings_.ranges().empty() || record.head.type == protocol::Type::free) [[likely]]
      return;
    const auto [address, size] = record.fixed<protocol::Allocate>();  // A Reallocate starts with the same.
    const Span known = recent_[address / granule_bytes % recent_.size()];
    if (address < known.start || address + size > known.end) add_block(address, size, record.head.alignment_log2);
  }
  void add_block(uint64_t address, uint64_t size, uint8_t alignment_log2);

  // For each note of the memory sampler, at its place among the events.
  void add_memory_note(const ledger::Note& note, uint64_t time_ns);

  // At the image's end.
  [[nodiscard]] std::vector<MappingSite> sites() const;

 private:
  // Touching one block may make a whole transparent huge page resident.
  static constexpr uint64_t granule_bytes = arch::huge_page_size;

  using Mapper = std::pair<uint64_t, uint64_t>;  // The two innermost addresses of a page operation's stack.
  struct SiteState;
  struct Mapping {
    uint64_t time_ns;
    std::shared_ptr<SiteState> state;
  };

  std::shared_ptr<SiteState> state_of(const Record& record, uint64_t size, const StackPath& path);

  void replace(Span span, std::shared_ptr<SiteState> state, uint64_t time_ns);
  void add_snapshot(uint64_t time_ns);
  [[nodiscard]] bool is_in_constructor(const std::vector<CodeMap::Place>& places) const;

  const CodeMap& code_;
  const StackTree& stacks_;
  uint64_t sample_bytes_;
  CallsMain calls_main_;
  RangeMap<Mapping> mappings_;
  uint64_t mapped_bytes_ = 0;
  std::array<Span, 256> recent_{};  // By granule: a part of it in which another block would change nothing.
  std::map<uint32_t, std::shared_ptr<SiteState>> states_by_node_;  // Of the stacks under no hook, after start-up.
  std::vector<std::shared_ptr<SiteState>> other_resident_states_;
  std::set<Mapper> allocators_mappers_;  // Of the pages that a hooked call mapped, or that held a block.
  ledger::Snapshot snapshot_;            // While its notes arrive.
};

}  // namespace tinyprof::runner
