// The threads of a ledger, and the names that their allocations count under.
//
// That is the name which a thread has at the time, with one exception: until it is first named, a thread counts under
// that first name, and not under the one that it inherited. Most threads allocate a little before they are named.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shared/base/error.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/model/thread_notes.h"

namespace tinyprof::analyzer {

using ThreadName = std::optional<std::string>;  // None if the ledger does not have it.

// One thread under one of its names. Block::thread is the index of one.
struct NamedThread {
  uint32_t id = 0;        // The kernel's, which another thread may have later.
  uint32_t first = 0;     // The index of the same thread's first entry.
  uint32_t namesake = 0;  // The index of an entry of the same name: the first, if the name was foreseen.
  ThreadName name;
};

class Threads {
 public:
  // Reads the ledger's notes ahead of the replay, so that each name is final as soon as its thread begins. Otherwise
  // names are final only at the end. The file must not be a pipe.
  void foresee(const std::filesystem::path& ledger, ledger::HeldLedgers* held);
  void add(const ledger::ThreadNote& note);

  // Of the thread that has this id now. It makes the entry at its first use.
  uint32_t index_of(uint32_t id);
  [[nodiscard]] const ThreadName& name_of(uint32_t id) const;

  [[nodiscard]] const NamedThread& operator[](uint32_t index) const { return entries_[index]; }
  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] bool is_foreseen() const { return is_foreseen_; }
  // False for a ledger of another writer, or of an earlier version.
  [[nodiscard]] bool has_names() const { return has_names_; }
  // At the end: all that count, with those of threads that made no memory call.
  [[nodiscard]] std::set<std::string> names() const;

 private:
  static constexpr uint32_t no_entry = UINT32_MAX;
  struct Thread {
    ThreadName name;
    bool is_provisional = false;  // Its first naming will replace `name`, for the past too.
    size_t number = 0;            // In the order in which threads begin.
    uint32_t first = no_entry;
  };

  void begin(const ledger::ThreadNote& note);
  void rename(const ledger::ThreadNote& note);

  absl::flat_hash_map<uint32_t, Thread> by_id_;
  std::vector<ThreadName> first_names_;  // By Thread::number.
  size_t begun_ = 0;
  std::set<std::string> given_names_;
  std::vector<NamedThread> entries_;
  absl::flat_hash_map<std::pair<uint32_t, ThreadName>, uint32_t> later_entries_;  // By `first` and name.
  absl::flat_hash_map<ThreadName, uint32_t> namesakes_;
  bool is_foreseen_ = false;
  bool has_names_ = false;
};

inline Error missing_thread_names(const std::string& place) {
  return {"MissingThreadNames",
          "this recording has no names of threads: an earlier tinyprof or another tool made it, or the agent was not "
          "loaded; "
          "`top --group thread` shows any ids",
          place};
}

}  // namespace tinyprof::analyzer
