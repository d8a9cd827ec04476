// Decides, as the events go by, which of them are in a window.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>

#include "analyzer/replay/replay.h"

namespace tinyprof::analyzer {

class WindowFilter {
 public:
  // If the window picks threads, their names must be foreseen.
  WindowFilter(const Window& window, const Threads& threads);

  // Call it for every event, in order. Throws MissingScopeDefinition.
  bool includes(const ledger::Event& event) { return whole_ || test(event); }
  // The time of a run of events, and a number that none of them is above.
  struct Reach {
    uint64_t time_ns = 0;
    uint64_t seq = 0;
  };
  // What includes() would give for each event from `next_seq` on, if that is sure to be the same and to change nothing.
  [[nodiscard]] std::optional<bool> includes_all(uint64_t next_seq, Reach reach) const {
    return whole_ ? true : test_all(next_seq, reach);
  }
  // Whether every event from the last one on is past the window.
  [[nodiscard]] bool closed() const { return closed_; }
  // Whether a call was left out only because the name of its thread is unknown.
  [[nodiscard]] bool met_unknown_thread() const { return met_unknown_thread_; }

  void scope_defined(uint32_t id, const std::string& path);
  void mark_seen(const std::string& name);
  void thread_named() { last_thread_.reset(); }
  void pool_declared(const std::string& name) { pools_.insert(name); }
  void add_matches(WindowMatches& matches) const;

 private:
  bool test(const ledger::Event& event);
  [[nodiscard]] std::optional<bool> test_all(uint64_t next_seq, Reach last) const;
  bool includes_thread(uint32_t id);

  const Window& window_;
  const Threads& threads_;
  bool whole_;
  bool opened_;
  bool closed_ = false;
  bool until_mark_seen_ = false;
  bool timed_ = false;
  std::optional<uint32_t> last_thread_;
  bool last_thread_included_ = false;
  bool met_unknown_thread_ = false;
  bool scope_seen_;
  std::unordered_map<uint32_t, bool> scope_included_;
  std::set<std::string> pools_;
};

}  // namespace tinyprof::analyzer
