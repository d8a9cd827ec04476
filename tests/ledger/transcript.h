// A ledger as a list of sentences, one for each event or piece of metadata, for tests to compare.
#pragma once

#include <sys/mman.h>

#include <functional>
#include <string>
#include <vector>

#include "shared/base/fd.h"
#include "shared/ledger/files/open.h"

namespace tinyprof::test {

struct MemoryFile {
  Fd fd{memfd_create("ledger", MFD_CLOEXEC)};
  std::string path = "/proc/self/fd/" + std::to_string(fd.get());
};

// For a sink that wants only the events.
struct EventSink : ledger::Sink {
  void executable(const Digest& /*sha256*/) override {}
  void coverage(const ledger::Coverage& /*coverage*/) override {}
  void stack(const ledger::Stack& /*stack*/, const ledger::FrameTree& /*tree*/) override {}
};

class Transcript final : public ledger::Sink {
 public:
  void executable(const Digest& sha256) override;
  void coverage(const ledger::Coverage& coverage) override;
  void stack(const ledger::Stack& stack, const ledger::FrameTree& tree) override;
  void events(std::span<const ledger::Event> events) override;

  std::vector<std::string> items;
  bool whole = true;  // These four tell how reading ended.
  std::string error;
  std::string place;  // Without the file's name.
  std::string cause;
};

using Play = std::function<void(ledger::Sink& sink, const std::function<void()>& flush)>;

std::vector<std::string> items_of(const Play& play);
std::string encoded(ledger::Encoding encoding, const Play& play, WorkerPool* workers = nullptr);
Transcript decoded(std::string_view bytes, WorkerPool* workers = nullptr);
Transcript decoded_file(const std::string& path, WorkerPool* workers = nullptr);

}  // namespace tinyprof::test
