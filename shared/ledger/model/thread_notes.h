// The note that tells a thread's name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shared/base/fields.h"
#include "shared/ledger/model/notes.h"

namespace tinyprof::ledger {

// The first two begin a thread, before its first event. An earlier thread of that id has then ended.
enum class Naming : uint8_t {
  inherited,  // It has the name of its creator or its program.
  named,      // It has been given a name already, or is older than the attach.
  renamed,
  idle,  // The name was given to a thread that had no event so far. `thread` is 0.
};
constexpr auto names_of(Naming) { return name_list("inherited", "named", "renamed", "idle"); }

struct ThreadNote {
  static constexpr std::string_view topic = "thread";
  uint32_t thread = 0;
  Naming how = Naming::inherited;
  std::optional<std::string> name;  // None if a seccomp filter forbade asking.
  TINYPROF_FIELDS(thread, how, name);
};

}  // namespace tinyprof::ledger
