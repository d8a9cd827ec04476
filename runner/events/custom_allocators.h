// Turns what the allocators of tinyprof.h report into events.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runner/events/event_stream.h"
#include "runner/events/threads.h"

namespace tinyprof::runner {

class CustomAllocators {
 public:
  CustomAllocators(EventStream& events, StackTree& stacks, OperationCounter& operations);
  ~CustomAllocators();

  // `kind` is a tinyprof_kind.
  void declare(uint32_t number, uint64_t kind, const std::string& name);
  // For a pool whose functions have hooks. The user has said which arguments mean what, and may be wrong.
  void declare_hooked(uint32_t number, const std::string& name);
  void add(const Record& record, Thread& thread, uint32_t node);
  // Closes the thread's requests beyond the first `kept`, which will get no report.
  void abandon_requests(Thread& thread, size_t kept = 0);

  struct Misread {
    std::string pool;
    bool is_size;  // Otherwise the block that is freed.
  };
  // A hooked pool whose arguments make no sense. `has_seen_all`: none of its blocks is older than the image.
  [[nodiscard]] std::optional<Misread> misread_pool(bool has_seen_all) const;

 private:
  struct Allocator;
  struct Report;

  ledger::Event& add_event(ledger::Kind kind, const Report& report);
  void allocated(const Report& report, const protocol::Annotation& annotation, uint32_t alignment, uint64_t stamp);
  void freed(const Report& report, uint64_t address, uint64_t stamp);
  void reset(const Report& report, bool destroyed);

  std::map<uint32_t, std::unique_ptr<Allocator>> allocators_;
  EventStream& events_;
  StackTree& stacks_;
  OperationCounter& operations_;
};

}  // namespace tinyprof::runner
