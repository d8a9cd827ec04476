#include "runner/events/thread_names.h"

#include <cstring>

#include "shared/ledger/model/thread_notes.h"

namespace tinyprof::runner {
namespace {

std::string text_of(protocol::ThreadName name) { return {name.text, strnlen(name.text, sizeof name.text)}; }

}  // namespace

void ThreadNames::take(const protocol::ThreadNameMessage& message, uint32_t sender) {
  using Cause = protocol::ThreadNameMessage::Cause;
  using ledger::Naming;
  if (message.cause == Cause::renamed)
    return rename(message.id != 0 ? message.id : sender, message.serial, text_of(message.name));

  ledger::ThreadNote note{sender, message.cause == Cause::named ? Naming::named : Naming::inherited, {}};
  if (message.is_known != 0) note.name = text_of(message.name);
  // The thread may have read its name just before another changed it. One that has named itself may have done so since.
  Holder& holder = holders_[sender];
  if (holder.serial == message.serial && !holder.has_begun && (note.how == Naming::inherited || !note.name))
    note = {sender, Naming::named, holder.early_name};
  holder = {message.serial, true};
  events_.note(note);
}

// A newer thread may have the id by now, and an early name.
void ThreadNames::forget(uint32_t id) {
  if (const auto holder = holders_.find(id); holder != holders_.end() && holder->second.has_begun)
    holders_.erase(holder);
}

// Nothing tells of the end of a thread that never had a ring. If such a thread does begin, it reads its name itself.
void ThreadNames::forget_old_idle_threads(uint32_t newest_serial) {
  constexpr uint32_t kept = 4096;
  if (holders_.size() < forget_idle_at_) return;
  absl::erase_if(holders_, [&](const auto& entry) {
    return !entry.second.has_begun && uint64_t{entry.second.serial} + kept < newest_serial;
  });
  forget_idle_at_ = 2 * holders_.size() + kept;
}

void ThreadNames::rename(uint32_t id, uint32_t serial, const std::string& name) {
  forget_old_idle_threads(serial);
  Holder& holder = holders_[id];
  if (holder.has_begun && holder.serial == serial)
    return events_.note(ledger::ThreadNote{id, ledger::Naming::renamed, name});
  if (serial >= holder.serial) holder = {serial, false, name};
  events_.note(ledger::ThreadNote{0, ledger::Naming::idle, name});
}

void ThreadNames::take_idle_names(const protocol::RingHeader& first_ring) {
  for (const protocol::ThreadName& listed : first_ring.idle_thread_names) {
    if (const std::string name = text_of(listed); !name.empty())
      events_.note(ledger::ThreadNote{0, ledger::Naming::idle, name});
  }
}

}  // namespace tinyprof::runner
