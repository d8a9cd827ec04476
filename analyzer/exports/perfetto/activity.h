// Writes what one image did, as the replay meets it: threads, scopes, marks, opens, renames and compiler phases.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analyzer/exports/perfetto/tracks.h"
#include "analyzer/replay/consumer.h"
#include "shared/ledger/model/file_notes.h"

namespace tinyprof::analyzer::perfetto {

// Perfetto takes pid 0 for the kernel's idle task.
inline constexpr int32_t stand_in_pid = 1;

// An id is a ledger's word, so the sum may wrap.
inline int32_t shifted(int32_t id, int32_t offset) { return static_cast<int32_t>(int64_t{id} + offset); }

class Activity final : public Consumer {
 public:
  // `options` is set if the ledger says what was recorded.
  // `id_offset` is added to the ids of processes and threads.
  Activity(Tracks& tracks, ledger::FileOptionsNote& options, int32_t id_offset)
      : tracks_(tracks), options_(options), id_offset_(id_offset) {}

  // After the replay: the time of the last event, and why a compiler gave no phases, if so.
  [[nodiscard]] uint64_t last_time_ns() const { return last_time_ns_; }
  [[nodiscard]] const std::string& untraced() const { return untraced_; }

  void other(const ledger::Event& event, bool in_window) override;
  void end(const ReplayResult& ledger) override;

 private:
  using Phase = ledger::CompilerPhasesNote::Phase;
  struct OpenScopes {
    TrackId track = 0;
    std::vector<uint32_t> ids;
  };

  [[nodiscard]] int32_t pid() const {
    return shifted(ledger_->process ? ledger_->process->pid : stand_in_pid, id_offset_);
  }
  void name_thread(const ledger::ThreadNote& note);
  void enter_scope(const ledger::Event& event);
  void exit_scope(const ledger::Event& event);
  void write_note(const ledger::Note& note);
  void write_phases(const std::string& backend, uint32_t thread, std::vector<Phase>& phases);

  Tracks& tracks_;
  ledger::FileOptionsNote& options_;
  int32_t id_offset_;
  uint64_t last_time_ns_ = 0;
  std::string untraced_;
  std::map<uint32_t, TrackId> threads_;                                    // By id.
  std::map<uint32_t, OpenScopes> scopes_;                                  // By thread.
  std::map<std::pair<std::string, uint32_t>, std::vector<Phase>> phases_;  // By backend and thread.
};

}  // namespace tinyprof::analyzer::perfetto
