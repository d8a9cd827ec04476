// The events of a ledger that later ones depend on, such as stacks, names and allocators. Each checkpoint repeats them.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "shared/checkpoint/checkpoint.h"
#include "shared/ledger/io/segments.h"
#include "shared/ledger/model/thread_notes.h"

namespace tinyprof::runner {

class Definitions {
 public:
  Definitions();

  void add(const Digest& executable) { lasting_->executable(executable); }
  void add(const ledger::Coverage& coverage) { lasting_->coverage(coverage); }
  void add(const ledger::Stack& stack, const ledger::FrameTree& tree);
  // For each event that is no memory operation.
  void add(const ledger::Event& event);
  void add(const ledger::Event& event, const ledger::ThreadNote& note);
  void forget_thread(uint32_t id) { threads_.erase(id); }

  // Fills in their parts of both.
  void add_to(ledger::CheckpointContent& content, ledger::Checkpoint& checkpoint);
  // A guess at the room that they take in a checkpoint.
  [[nodiscard]] uint64_t expected_bytes() const;
  [[nodiscard]] size_t stacks() const { return stacks_.size(); }
  [[nodiscard]] uint64_t site_of(uint32_t stack_id) const { return (*tree_)[stacks_[stack_id - 1].leaf].address; }

 private:
  struct KeptEvent {
    explicit KeptEvent(const ledger::Event& given) : event(given), detail(*given.detail) {}
    ledger::Event event;
    ledger::Detail detail;
  };

  bool is_lasting(const ledger::Event& event);
  bool is_first_mark(const ledger::Event& event);

  // Stacks are encoded only for a checkpoint, as most ledgers never have one.
  std::vector<ledger::Stack> stacks_;
  size_t stacks_written_ = 0;
  const ledger::FrameTree* tree_ = nullptr;
  std::string lasting_bytes_;
  std::unique_ptr<ledger::Writer> lasting_;
  size_t unwritten_text_ = 0;
  absl::flat_hash_set<uint32_t> scopes_;
  std::vector<ledger::Checkpoint::FirstMark> marks_;
  absl::flat_hash_set<std::string> mark_names_;
  std::map<uint32_t, KeptEvent> allocators_;
  std::map<uint32_t, std::vector<KeptEvent>> threads_;  // The note that began each, and its latest renaming.
};

}  // namespace tinyprof::runner
