#include "analyzer/definitions/threads.h"

#include "shared/base/error.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Naming;
using ledger::ThreadNote;

class ThreadNoteReader final : public ledger::Sink {
 public:
  explicit ThreadNoteReader(Threads& threads) : threads_(threads) {}

  void executable(const Digest& /*sha256*/) override {}
  void coverage(const ledger::Coverage& /*coverage*/) override {}
  void stack(const ledger::Stack& /*stack*/, const ledger::FrameTree& /*tree*/) override {}
  void events(std::span<const ledger::Event> events) override {
    for (const ledger::Event& event : events) {
      if (event.kind == ledger::Kind::snapshot && event.detail != nullptr &&
          event.detail->note.topic == ThreadNote::topic) {
        threads_.add(ledger::from_note<ThreadNote>(event.detail->note));
      }
    }
  }

 private:
  Threads& threads_;
};

}  // namespace

void Threads::foresee(const std::filesystem::path& ledger, ledger::HeldLedgers* held) {
  Threads ahead;
  ThreadNoteReader reader(ahead);
  try {
    ledger::open_reader(ledger, held)->read(reader);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The replay meets the same fault, and can say where it is.
  }
  first_names_ = std::move(ahead.first_names_);
  is_foreseen_ = true;
}

void Threads::add(const ThreadNote& note) {
  has_names_ = true;
  if (note.how != Naming::inherited && note.name) given_names_.insert(*note.name);
  if (note.how == Naming::renamed) return rename(note);
  if (note.how != Naming::idle) begin(note);
}

void Threads::begin(const ThreadNote& note) {
  const size_t number = begun_++;
  // A ledger that is being written may have grown since it was read ahead.
  if (number == first_names_.size()) first_names_.push_back(note.name);
  by_id_[note.thread] = {first_names_[number], note.how == Naming::inherited && !is_foreseen_, number};
}

void Threads::rename(const ThreadNote& note) {
  Thread& thread = by_id_[note.thread];
  thread.name = note.name;
  if (!std::exchange(thread.is_provisional, false)) return;
  first_names_[thread.number] = note.name;
  if (thread.first != no_entry) entries_[thread.first].name = note.name;
}

uint32_t Threads::index_of(uint32_t id) {
  Thread& thread = by_id_[id];
  const auto next = static_cast<uint32_t>(entries_.size());
  if (thread.first == no_entry) {
    thread.first = next;
  } else if (entries_[thread.first].name == thread.name) {
    return thread.first;
  } else if (const auto [entry, added] = later_entries_.try_emplace({thread.first, thread.name}, next); !added) {
    return entry->second;
  }
  const uint32_t namesake = thread.is_provisional ? next : namesakes_.try_emplace(thread.name, next).first->second;
  entries_.push_back({id, thread.first, namesake, thread.name});
  return next;
}

const ThreadName& Threads::name_of(uint32_t id) const {
  static const ThreadName unknown;
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? unknown : found->second.name;
}

std::set<std::string> Threads::names() const {
  std::set<std::string> all = given_names_;
  for (const ThreadName& name : first_names_) {
    if (name) all.insert(*name);
  }
  return all;
}

}  // namespace tinyprof::analyzer
