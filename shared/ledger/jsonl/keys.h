// The keys of JSONL lines, listed once for the reader and the writer.
#pragma once

#include <array>
#include <string_view>
#include <tuple>

#include "shared/base/member_pointer.h"
#include "shared/ledger/model/event.h"
#include "shared/ledger/model/stack.h"

namespace tinyprof::ledger::jsonl {

inline constexpr uint64_t trace_version = 3;
inline constexpr std::string_view executable_meta = "memtrace.executable";
inline constexpr std::string_view coverage_meta = "memtrace.coverage";
inline constexpr std::string_view stack_meta = "memtrace.stack";

// A note's topic and its object.
inline constexpr std::string_view topic_key = "tinyprof";
inline constexpr std::string_view note_key = "note";

// Whether a key is part of v3 or our extension. Another writer may use an extension's name for something else, so there
// a value of the wrong type is ignored.
enum class KeyKind : bool { v3, extension };

template <class Owner, class Value>
struct Key {
  constexpr Key(std::string_view key, MemberPointer<Owner, Value> field, KeyKind of = KeyKind::v3)
      : name(key), member(field), kind(of) {}
  std::string_view name;
  MemberPointer<Owner, Value> member;
  KeyKind kind;
};

// What follows `v`, `seq` and `kind`, in the order written. A key at its default is left out.
inline constexpr std::tuple event_keys{
    Key{"allocator_id", &Event::allocator_id},
    Key{"allocation_id", &Event::allocation_id},
    Key{"scope_id", &Event::scope_id},
    Key{"address", &Event::address},
    Key{"old_address", &Event::old_address},
    Key{"len", &Event::len},
    Key{"old_len", &Event::old_len},
    Key{"alignment", &Event::alignment},
    Key{"return_address", &Detail::return_address},
    Key{"stack_id", &Event::stack_id},
    Key{"succeeded", &Event::succeeded},
    Key{"tracked", &Event::tracked},
    Key{"recording_failures", &Detail::recording_failures},
    Key{"retains_freed_memory", &Detail::retains_freed_memory},
    Key{"layer", &Event::layer},
    Key{"operation_id", &Event::operation_id},
    Key{"parent_operation_id", &Event::parent_operation_id},
    Key{"producer_id", &Detail::producer_id},
    Key{"producer", &Event::producer},
    Key{"generation", &Detail::generation},
    Key{"owner_cookie", &Detail::owner_cookie},
    Key{"lifecycle_disposition", &Detail::lifecycle_disposition},
    Key{"lifecycle_reason", &Detail::lifecycle_reason},
    Key{"lifecycle_instrumented", &Detail::lifecycle_instrumented},
    Key{"observation_prefix_complete", &Detail::observation_prefix_complete},
    Key{"label", &Detail::label},
    Key{"scope", &Detail::scope},
    Key{"time_ns", &Event::time_ns, KeyKind::extension},
    Key{"thread", &Event::thread, KeyKind::extension},
    Key{"call", &Event::call, KeyKind::extension},
    Key{"protection", &Detail::protection, KeyKind::extension},
    Key{"page_flags", &Detail::page_flags, KeyKind::extension},
};

// v3's are always written, and required.
inline constexpr auto stack_flags = std::to_array<Key<Stack, bool>>({
    {"truncated", &Stack::truncated},
    {"unwind_failed", &Stack::unwind_failed},
    {"missing_return_address", &Stack::missing_return_address},
    {"no_unwind_info", &Stack::no_unwind_info, KeyKind::extension},
});

// The member that a key names, in an event or in its detail.
template <class Owner, class Value, class SomeEvent, class SomeDetail>
constexpr auto& member_of(const Key<Owner, Value>& key, SomeEvent& event, SomeDetail& detail) {
  if constexpr (std::is_same_v<Owner, Event>) {
    return event.*key.member;
  } else {
    return detail.*key.member;
  }
}

}  // namespace tinyprof::ledger::jsonl
