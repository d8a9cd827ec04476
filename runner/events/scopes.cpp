#include "runner/events/scopes.h"

#include "shared/base/text.h"

namespace tinyprof::runner {

constexpr size_t max_scopes = 1 << 20;
constexpr size_t max_path_bytes = 4096;  // Escaped, a path and its label still fit one line of v3.

Scopes::Scopes(EventStream& events) : scopes_(1), events_(events) { scopes_[0].names.scope = "root"; }

void Scopes::enter(Thread& thread, std::string label) {
  auto key = std::pair(thread.scope, std::move(label));
  auto known = ids_.find(key);
  if (known == ids_.end() && thread.scopes_past_limit == 0) {
    Scope scope{thread.scope, {}};
    scope.names.label = valid_utf8(key.second);
    scope.names.scope = scopes_[thread.scope].names.scope + "/" + scope.names.label;
    if (scopes_.size() < max_scopes && scope.names.scope.size() <= max_path_bytes) {
      known = ids_.emplace(std::move(key), scopes_.size()).first;
      scopes_.push_back(std::move(scope));
    }
  }
  if (known == ids_.end() || thread.scopes_past_limit != 0) {
    ++thread.scopes_past_limit;
    overflowed_ = true;
    return;
  }
  ledger::Event& event = events_.add(ledger::Kind::scope_enter);
  event.scope_id = thread.scope = known->second;
  event.thread = thread.id;
  event.detail = &scopes_[thread.scope].names;
}

// A forked child leaves scopes that its parent entered.
void Scopes::exit(Thread& thread) {
  if (thread.scopes_past_limit != 0) {
    --thread.scopes_past_limit;
  } else if (thread.scope != 0) {
    ledger::Event& event = events_.add(ledger::Kind::scope_exit);
    event.scope_id = std::exchange(thread.scope, scopes_[thread.scope].parent);
    event.thread = thread.id;
  }
}

}  // namespace tinyprof::runner
