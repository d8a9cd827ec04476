// Which module each code address of an image belongs to, as libraries come and go.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runner/events/event_stream.h"
#include "runner/symbolizer/allocator_recognizer.h"
#include "runner/symbolizer/symbolizer.h"
#include "shared/freestanding/span.h"
#include "shared/ledger/model/allocator_note.h"

namespace tinyprof::runner {

class CodeMap {
 public:
  enum class Role : uint8_t { no_module, executable, loader, libc, library };
  struct Place {
    Role role = Role::no_module;
    uint32_t module = 0;  // As ImageSymbolizer numbers them.
    uint64_t file_address = 0;
  };

  struct Loaded {
    Role role;
    uint32_t number;
    std::string_view path;
    Span extent;     // In the process.
    uint64_t shift;  // What the ledger's addresses add to that.
  };

  CodeMap(EventStream& events, ImageSymbolizer& names);
  ~CodeMap();

  // `module` has the process's own addresses.
  void load(ledger::ModuleNote module, bool is_agent);
  void unload(uint64_t start);
  // The allocator that is built into the module at this address of the process is recorded from here on.
  void set_built_in_allocator(uint64_t start, ledger::AllocatorFamily family);

  [[nodiscard]] bool is_agent(uint64_t address) const { return address - agent_start_ < agent_size_; }
  // Translates a process's address into the ledger's. Code that is loaded where other code has been is shifted above
  // the address space, so that one ledger address has one name.
  [[nodiscard]] uint64_t ledger_address(uint64_t address) const {
    return address - reused_start_ < reused_size_ ? address + shift_of(address) : address;
  }
  // By address.
  [[nodiscard]] std::vector<Loaded> loaded() const;
  // Where the C library begins in the process, or 0.
  [[nodiscard]] uint64_t libc_start() const;
  // Asks for the name of a ledger address, unless that has been done.
  void want_name(uint64_t address);
  // Gives new ledger addresses to generated code that the perf map now names differently. True if there was any.
  bool notice_replaced_code();
  // For a ledger address from before that, the one that the same place has now.
  [[nodiscard]] uint64_t current_address(uint64_t address) const;
  // Of a ledger address.
  [[nodiscard]] Place place_of(uint64_t address) const;
  [[nodiscard]] const std::string& path_of(uint32_t module) const { return modules_[module].note.path; }
  [[nodiscard]] std::optional<ledger::AllocatorFamily> built_in_allocator(uint32_t module) const {
    return modules_[module].built_in_allocator;
  }

 private:
  struct Module {
    ledger::ModuleNote note;  // With the ledger's addresses.
    uint64_t shift = 0;       // What they add to the process's.
    Role role = Role::library;
    std::optional<ledger::AllocatorFamily> built_in_allocator = {};
  };
  struct Wanted;

  void mark_reused(uint64_t start, uint64_t end);
  [[nodiscard]] uint64_t shift_of(uint64_t address) const;
  [[nodiscard]] bool is_generated(uint64_t address) const;
  [[nodiscard]] bool is_taken(uint64_t start, uint64_t end) const;

  uint64_t agent_start_ = 0;
  uint64_t agent_size_ = 0;
  uint64_t reused_start_ = 0;  // With the size, spans all code that has been unloaded or shifted.
  uint64_t reused_size_ = 0;
  std::vector<Module> modules_;
  std::map<uint64_t, uint32_t> by_ledger_start_;
  std::map<uint64_t, uint32_t> loaded_by_start_;
  std::map<uint64_t, uint64_t> generated_shifts_;  // By the address in the process, once its code has been replaced.
  std::unique_ptr<Wanted> wanted_;
  EventStream& events_;
  ImageSymbolizer& names_;
};

}  // namespace tinyprof::runner
