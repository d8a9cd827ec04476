// Decides, as the events go by, which of them are in a window.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "analyzer/replay/replay.h"

namespace tinyprof::analyzer {

class WindowFilter {
 public:
  explicit WindowFilter(const Window& window);

  // Call it for every event, in order. Throws MissingScopeDefinition.
  bool includes(const ledger::Event& event) { return whole_ || test(event); }
  [[nodiscard]] bool whole() const { return whole_; }
  // Whether every event from the last one on is past the window.
  [[nodiscard]] bool closed() const { return closed_; }

  void scope_defined(uint32_t id, const std::string& path);
  void mark_seen(const std::string& name);
  void add_matches(WindowMatches& matches) const;

 private:
  bool test(const ledger::Event& event);

  const Window& window_;
  bool whole_;
  bool opened_;
  bool closed_ = false;
  bool until_mark_seen_ = false;
  bool timed_ = false;
  bool scope_seen_;
  std::unordered_map<uint32_t, bool> scope_included_;
};

}  // namespace tinyprof::analyzer
