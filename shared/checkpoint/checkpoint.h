// What a checkpoint holds: all that the events before it have led to. The collector writes it, and the replay can start
// from it. It is stored field by field, so a change to any type in it is a new version of the packed format.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "shared/base/fields.h"
#include "shared/ledger/packed/column.h"
#include "shared/metrics/heap_meter.h"
#include "shared/metrics/pages.h"
#include "shared/metrics/rss_history.h"
#include "shared/metrics/stack_history.h"
#include "shared/metrics/timeline.h"
#include "shared/metrics/tree_peak.h"

namespace tinyprof::ledger {

struct LiveBlock {
  uint64_t id = 0;
  uint64_t address = 0;
  uint64_t len = 0;
  uint32_t stack = 0;  // Of the call that last sized it.
  uint32_t scope = 0;
  // The number of the last checkpoint before that call, if the block is older than that checkpoint. Otherwise 0.
  uint32_t resized_after = 0;
  Call call = Call::malloc;  // One that stands for its family: malloc, new, pymalloc or annotated.
};

// There may be tens of millions, so they are kept encoded. In order of address they take least room.
struct EncodedBlocks {
  uint64_t count = 0;
  std::vector<std::string> columns;
  TINYPROF_FIELDS(count, columns);

  // By id. Throws DamagedLedger.
  [[nodiscard]] std::vector<LiveBlock> decode(uint32_t stacks) const;
};

class BlockEncoder {
 public:
  void add(const LiveBlock& block);
  EncodedBlocks take();

 private:
  std::array<packed::ColumnWriter, 5> columns_;
  LiveBlock last_;
  uint64_t count_ = 0;
};

// The heap, or the blocks of the annotated allocators that have one label. Lists of stacks are by their id, from 0.
struct HeapState {
  struct StackSums {
    uint64_t calls = 0;
    uint64_t bytes = 0;
    uint64_t temporary = 0;
    uint32_t called = 0;  // A bit for each Call that it made.
    TINYPROF_FIELDS(calls, bytes, temporary, called);
  };
  struct Fold {
    uint64_t peak_time_ns = 0;
    std::vector<Amount> at_peak;
    std::vector<Amount> at_tree_peak;
    TINYPROF_FIELDS(peak_time_ns, at_peak, at_tree_peak);
  };
  // A block since which its thread has allocated no other, so that its free would make it temporary.
  struct Newest {
    uint64_t id = 0;
    uint32_t thread = 0;  // 0: it has ended.
    TINYPROF_FIELDS(id, thread);
  };

  std::string pool;
  std::vector<StackSums> stacks;
  std::vector<Fold> folds;
  HeapMeter meter;
  double calls_variance = 0;
  Timeline timeline;
  StackHistory::State history;
  std::vector<Newest> newest;  // By id.
  EncodedBlocks blocks;
  TINYPROF_FIELDS(pool, stacks, folds, meter, calls_variance, timeline, history, newest, blocks);
};

// A page operation that still has an effect, cut to the addresses where it has.
struct PageOperation {
  uint64_t seq = 0;
  uint64_t time_ns = 0;
  uint64_t parent = 0;  // While it waits for that operation.
  uint64_t address = 0;
  uint64_t len = 0;
  uint64_t old_address = 0;
  uint64_t old_len = 0;
  uint32_t own_stack = 0;
  uint32_t stack = 0;  // This and the next three are as in PageChange.
  uint32_t protection = 0;
  uint32_t flags = 0;
  bool by_allocator = false;
  Kind kind = Kind::map;
  Call call = Call::mmap;
  TINYPROF_FIELDS(seq, time_ns, parent, address, len, old_address, old_len, own_stack, stack, protection, flags,
                  by_allocator, kind, call);

  [[nodiscard]] Event event() const;
  [[nodiscard]] PageChange change(const Event& own_event) const {
    return {own_event, protection, flags, by_allocator, stack};
  }
};

struct PageState {
  struct StackSums {
    uint32_t stack = 0;
    uint64_t growth = 0;
    uint64_t mappings = 0;
    TINYPROF_FIELDS(stack, growth, mappings);
  };

  std::vector<StackSums> stacks;
  std::vector<PageOperation> mappings;     // The program's, and then the allocator's.
  std::vector<PageOperation> protections;  // The allocator's changes to those, or to older ones.
  std::vector<PageOperation> waiting;
  TINYPROF_FIELDS(stacks, mappings, protections, waiting);
};

struct Checkpoint {
  struct FirstMark {
    std::string name;
    uint64_t seq = 0;
    TINYPROF_FIELDS(name, seq);
  };
  static constexpr size_t max_marks = 4096;

  uint32_t number = 0;  // From 1.
  uint32_t stacks = 0;  // The highest id that is defined.
  uint64_t next_operation_id = 0;
  uint64_t untracked_frees = 0;
  uint64_t first_scan_seq = 0;   // 0: there has been none.
  std::vector<FirstMark> marks;  // The first use of each name, up to max_marks.
  TreePeak::Moments tree_peak;   // Of the whole run so far.
  RssHistory rss;
  Timeline rss_timeline;
  PageState pages;
  std::vector<HeapState> heaps;  // The heap, and then the pools.
  TINYPROF_FIELDS(number, stacks, next_operation_id, untracked_frees, first_scan_seq, marks, tree_peak, rss,
                  rss_timeline, pages, heaps);
};

std::string encode(const Checkpoint& checkpoint);
// Throws DamagedLedger unless its lists fit each other, and every stack that it names is at most `stacks`.
Checkpoint decode_checkpoint(std::string bytes);

}  // namespace tinyprof::ledger
