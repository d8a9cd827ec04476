#include "runner/checkpoints/definitions.h"

#include <algorithm>

#include "shared/ledger/model/allocator_note.h"
#include "shared/ledger/model/file_notes.h"
#include "shared/ledger/model/glibc_note.h"
#include "shared/ledger/packed/packed.h"

namespace tinyprof::runner {
namespace {

using ledger::Event;
using ledger::Kind;

// Names wait uncompressed up to this size. A run may have thousands of live images.
constexpr size_t most_unwritten_text = 32 << 10;

constexpr std::array lasting_topics{ledger::ProcessNote::topic,     ledger::ModuleNote::topic,
                                    ledger::SymbolsNote::topic,     ledger::BuiltInAllocatorNote::topic,
                                    ledger::BlindSpotNote::topic,   ledger::RefusalNote::topic,
                                    ledger::FileOptionsNote::topic, ledger::GlibcNote::topic};

std::unique_ptr<ledger::Writer> writer_into(std::string& bytes) {
  return ledger::packed::make_writer({[&bytes](std::string_view more) { bytes.append(more); }, "a checkpoint"});
}

}  // namespace

Definitions::Definitions() : lasting_(writer_into(lasting_bytes_)) {}

void Definitions::add(const ledger::Stack& stack, const ledger::FrameTree& tree) {
  stacks_.push_back(stack);
  tree_ = &tree;
}

bool Definitions::is_first_mark(const Event& event) {
  if (marks_.size() == ledger::Checkpoint::max_marks) return false;
  const std::string name = ledger::from_note<ledger::MarkNote>(event.detail->note).name;
  if (!mark_names_.insert(name).second) return false;
  marks_.push_back({name, event.seq});
  return true;
}

bool Definitions::is_lasting(const Event& event) {
  if (event.kind == Kind::scope_enter) return scopes_.insert(event.scope_id).second;
  if (event.kind != Kind::snapshot) return event.kind == Kind::trace_start;
  const std::string& topic = event.detail->note.topic;
  return topic == ledger::MarkNote::topic ? is_first_mark(event) : std::ranges::count(lasting_topics, topic) != 0;
}

void Definitions::add(const Event& event) {
  if (event.kind == Kind::allocator) {
    allocators_.insert_or_assign(event.allocator_id, KeptEvent(event));
  } else if (event.kind == Kind::lifecycle && event.detail->lifecycle_disposition == ledger::Disposition::end) {
    allocators_.erase(event.allocator_id);
  } else if (is_lasting(event)) {
    lasting_->events({&event, 1});
    unwritten_text_ += event.detail != nullptr ? event.detail->note.json.size() : 0;
    if (unwritten_text_ <= most_unwritten_text) return;
    lasting_->flush();
    unwritten_text_ = 0;
  }
}

void Definitions::add(const Event& event, const ledger::ThreadNote& note) {
  if (note.how == ledger::Naming::idle) return;
  std::vector<KeptEvent>& notes = threads_[note.thread];
  const size_t kept = note.how == ledger::Naming::renamed ? 1 : 0;
  while (notes.size() > kept) notes.pop_back();
  notes.emplace_back(event);
}

void Definitions::add_to(ledger::CheckpointContent& content, ledger::Checkpoint& checkpoint) {
  for (; stacks_written_ < stacks_.size(); ++stacks_written_) lasting_->stack(stacks_[stacks_written_], *tree_);
  lasting_->flush();
  unwritten_text_ = 0;
  content.lasting = lasting_bytes_;
  checkpoint.stacks = static_cast<uint32_t>(stacks_.size());
  checkpoint.marks = marks_;

  std::vector<Event> current;
  const auto keep = [&](const KeptEvent& kept) { current.emplace_back(kept.event).detail = &kept.detail; };
  for (const auto& [id, allocator] : allocators_) keep(allocator);
  for (const auto& [id, notes] : threads_) std::ranges::for_each(notes, keep);
  std::ranges::sort(current, {}, &Event::seq);
  const auto writer = writer_into(content.current);
  writer->events(current);
  writer->flush();
}

uint64_t Definitions::expected_bytes() const {
  const size_t unwritten_nodes = stacks_written_ == 0 && tree_ != nullptr ? tree_->size() : 0;
  return lasting_bytes_.size() + unwritten_text_ / 4 + unwritten_nodes + 2 * (stacks_.size() - stacks_written_);
}

}  // namespace tinyprof::runner
