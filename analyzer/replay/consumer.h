// What a report implements to take part in the replay.
#pragma once

#include <cstdint>
#include <span>

#include "analyzer/replay/lost_heap.h"
#include "analyzer/replay/result.h"
#include "shared/ledger/model/call_run.h"
#include "shared/metrics/pages.h"

namespace tinyprof::ledger {
struct Checkpoint;
struct HeapState;
}  // namespace tinyprof::ledger

namespace tinyprof::analyzer {

// A live block. It is kept small, since there may be tens of millions: a consumer that needs more, such as the
// address or the time of birth, keeps it in a BlockTable of its own under BlockChange::key.
struct Block {
  uint64_t len = 0;
  StackIndex stack = 0;        // Of the call that last sized it.
  StackIndex first_stack = 0;  // Of the call that made it, as are `layer` and `producer`.
  uint32_t thread = 0;         // That last sized it: an index into ReplayResult::threads.
  ledger::Layer layer = {};
  ledger::Producer producer = {};
  bool heap : 1 = false;             // Counts towards the heap, where each byte is counted once; or is in Window::pool.
  bool root : 1 = false;             // Made by a root operation, and not empty then: the blocks that v3 follows.
  bool annotated : 1 = false;        // Handed out by an arena, a pool or the like.
  bool owned : 1 = false;            // Taken by such an allocator for itself, in the call that is its parent.
  bool in_window : 1 = false;        // The call that last sized it is in the window.
  bool first_in_window : 1 = false;  // The call that made it is.
};

// An allocation has no `before`, a free has no `after`, and a resize has both.
struct BlockChange {
  const ledger::Event& event;  // Its `detail` may have been dropped.
  uint64_t key = 0;            // Unique among live blocks. 0 for a call whose block the recorder could not follow:
                               // `after` then gives the call's size and stack, and no free will come.
  uint64_t old_key = 0;        // Differs from `key` only when a block that has no allocation id moves.
  const Block* before = nullptr;
  const Block* after = nullptr;
  bool in_window = true;   // Of `event`.
  bool temporary = false;  // A free before the block's thread allocated again.
};

// The same for a compact call, on a block that has a size and is a root and the heap's.
struct CallChange {
  const ledger::CompactCall* call;
  uint64_t seq;
  Block block;  // A remap takes two of these: one frees the old block, and the next makes the new.
  bool frees;
  bool temporary;
};

class Consumer;

// Those of one time that follow each other.
struct CallChanges {
  std::span<const CallChange> changes;
  uint64_t time_ns;
  uint64_t operation_id_less_seq;  // Of each call's first event.
  bool in_window;

  // Gives each to take(const CallChange&), if can_take() allows that for all of its call's. The other calls go to the
  // consumer's heap_changed().
  [[gnu::always_inline]] void give_to(Consumer& consumer, auto can_take, auto take) const {
    for (const CallChange *change = changes.data(), *end = change + changes.size(); change != end; ++change) {
      if (change->call->shape.kind != ledger::Kind::remap) [[likely]] {
        can_take(*change) ? take(*change) : announce(consumer, change);
      } else if (const CallChange* const old = change++; can_take(*old) && can_take(*change)) {
        take(*old);
        take(*change);
      } else {
        announce(consumer, old);
      }
    }
  }
  void announce(Consumer& consumer, const CallChange* change) const;
};

using ledger::PageChange;

// What a consumer needs of the events for which a checkpoint can stand. The replay reads what the neediest does.
enum class Past : uint8_t {
  blocks,  // The live blocks and mappings will do.
  sums,    // So will the checkpoint's sums.
  window,  // Each event of the window, but none before or after it. Of those that were dropped, the checkpoint will do.
  kept,    // Each event that has not been dropped.
  all,     // The same, and none of the window may have been.
};

// The replay goes on from a checkpoint.
struct Resumption {
  const ledger::Checkpoint& checkpoint;
  const ledger::HeapState* heap;  // Or Window::pool's. Null if that has not been declared.
  uint64_t seq;
  uint64_t time_ns;
  bool in_window;  // The window holds all the time before it; otherwise none of what was not read.
  bool has_sums;   // And picks no blocks, so the sums are its own.
};

// For Consumer::audit. `what` is the figure.
inline void require_match(bool matches, const std::string& what) {
  if (!matches) throw Error("CheckpointMismatch", "this checkpoint and the events before it disagree on " + what);
}

class Consumer {
 public:
  // Which of the frequent callbacks a consumer wants. The others are not called, to save time.
  struct Interests {
    bool operations = false;
    bool heap = false;
    bool root_blocks = false;
    bool owned_blocks = false;
    bool annotated_blocks = false;
    bool thread_names = false;  // Not a callback: it wants them foreseen, if the ledger can be read twice.
    // The rest decide which segments are read.
    Past past = Past::kept;
    bool sums = false;               // It needs them, whatever else `past` asks for.
    bool scans = false;              // With less than Past::kept, it may otherwise miss scans,
    bool temporary = false;          // and which frees after the window are temporary.
    uint64_t from_seq = UINT64_MAX;  // Reading starts no later than after this event.
  };

  virtual ~Consumer() = default;
  [[nodiscard]] virtual Interests interests() const { return {}; }

  void begin(const ReplayResult& ledger) { ledger_ = &ledger; }
  // Each event that is no operation: start and stop, allocators, scopes, and snapshots with their notes.
  virtual void other(const ledger::Event& /*event*/, bool /*in_window*/) {}
  // Each memory operation and lifecycle event, in file order, before the changes that it causes.
  virtual void operation(const ledger::Event& /*event*/, StackIndex /*stack*/, bool /*in_window*/) {}
  // Changes come whether or not they are in the window, for blocks whose `heap`, `root`, `annotated` or `owned` is set.
  virtual void heap_changed(const BlockChange& /*change*/) {}
  // In place of heap_changed(), for nearly all changes in a ledger of ours. Each consumer is given all of these before
  // the next is given any.
  virtual void calls_changed(const CallChanges& calls) {
    calls.give_to(*this, [](const CallChange&) { return false; }, [](const CallChange&) {});
  }
  virtual void root_block_changed(const BlockChange& /*change*/) {}
  virtual void annotated_block_changed(const BlockChange& /*change*/) {}
  virtual void owned_block_changed(const BlockChange& /*change*/) {}
  // A call to an annotated allocator, after the calls that it made. Not called for one that made none.
  virtual void annotated_call_ended(const ledger::Event& /*event*/) {}
  // Successful page operations only.
  virtual void pages_changed(const PageChange& /*change*/) {}
  // At a scan, which is the last of ReplayResult::scans, whether or not it is in the window.
  virtual void scanned(const LostHeap& /*lost*/) {}
  // Some time after it, if it has anything to name.
  virtual void scan_named(uint32_t /*number*/, const ledger::ScanNames& /*names*/) {}
  // After the changes that have brought the live blocks and mappings to those of a checkpoint.
  virtual void resumed(const Resumption& /*resumption*/) {}
  // With Reading::audit, at each later checkpoint. Calls require_match.
  virtual void audit(const Resumption& /*sums*/) {}
  // The events from here on are all past the window. Not called for a window that lasts to the end.
  virtual void window_closed() {}
  // The ledger is complete or incomplete; for an invalid one the replay throws instead.
  virtual void end(const ReplayResult& /*ledger*/) {}

 protected:
  const ReplayResult* ledger_ = nullptr;  // It stays in place, and keeps filling, until end().
};

}  // namespace tinyprof::analyzer
