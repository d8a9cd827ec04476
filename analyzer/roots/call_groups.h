// The two ways in which v3's reports group calls: by stack, and by source, which is a site with its caller.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/definitions/stacks.h"
#include "shared/ledger/model/event.h"

namespace tinyprof::analyzer {

// Its members are in the order that breaks ties in a report.
struct CallClass {
  ledger::Kind kind = {};
  ledger::Layer layer = {};
  ledger::Producer producer = {};
  bool failed = false;

  static CallClass of(const ledger::Event& event) {
    return {event.kind, event.layer, event.producer, !event.succeeded};
  }
  [[nodiscard]] bool allocates() const { return kind == ledger::Kind::alloc || kind == ledger::Kind::map; }
  auto operator<=>(const CallClass&) const = default;
};

struct SourceKey {
  CallClass call;
  uint64_t site = 0;
  uint64_t caller = 0;  // 0: the stack does not tell.

  static SourceKey of(CallClass call, StackIndex stack, const Stacks& stacks) {
    return {call, stacks.site(stack), stacks.v3_caller(stack)};
  }
  auto operator<=>(const SourceKey&) const = default;
};

// Counters for each stack and class of call. A stack has few classes, so they are chained and nothing is hashed.
template <class Counters>
class StackGroups {
 public:
  struct Group {
    StackIndex stack = 0;
    CallClass call;
    uint32_t next = 0;  // Like `first_`, an index plus one.
    Counters counters{};
  };

  uint32_t index_of(StackIndex stack, CallClass call) {
    if (stack >= first_.size()) first_.resize(size_t{stack} + 1);
    for (uint32_t link = first_[stack]; link != 0; link = groups_[link - 1].next) {
      if (groups_[link - 1].call == call) return link - 1;
    }
    groups_.push_back({stack, call, first_[stack]});
    first_[stack] = static_cast<uint32_t>(groups_.size());
    return first_[stack] - 1;
  }
  Counters& at(StackIndex stack, CallClass call) { return groups_[index_of(stack, call)].counters; }
  std::vector<Group>& all() { return groups_; }

 private:
  std::vector<uint32_t> first_;
  std::vector<Group> groups_;
};

}  // namespace tinyprof::analyzer
