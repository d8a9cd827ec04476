// The collector's end of the channel: the shared memory, its slots, and the ways by which an agent finds it.
#pragma once

#include <linux/futex.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "runner/collector/door.h"
#include "shared/channel/layout.h"
#include "shared/support/fd.h"

namespace tinyprof::runner {

// Found from the place of tinyprof-run.
std::filesystem::path installed_agent();

class ChannelHost {
 public:
  // Fills in the settings that describe the channel itself. `memory` is an empty memfd to use, or -1. Throws Error.
  explicit ChannelHost(channel::Settings settings, int memory = -1);
  ChannelHost(const ChannelHost&) = delete;
  ~ChannelHost();

  [[nodiscard]] const std::string& session_entry() const { return session_entry_; }
  [[nodiscard]] const char* agent_path() const { return settings_.agent_path; }
  [[nodiscard]] channel::Control& control() const { return *control_; }

  // Agents record from open() until close(), or until the thread that called open() is killed. It calls both.
  void open();
  void close();
  // Whether a program has written over the control block since open().
  [[nodiscard]] bool overwritten() const;
  // The processes that could get no ring. 0 once the channel is closed.
  [[nodiscard]] uint32_t images_refused() const { return owner_ == 0 ? 0 : control_->images_refused.load(); }

  // The slots that agents have filled since the last call. A slot that was ready before one of them is among them.
  std::vector<uint32_t> adopt_slots();
  [[nodiscard]] channel::RingHeader* ring(uint32_t slot) const;
  // Nothing writes to the slot any more.
  void free_slot(uint32_t slot);

  void answer_door() { door_.answer(memory_.get()); }

 private:
  bool map_memory(channel::Session& session, int given);
  void set_agent_path();

  channel::Settings settings_;
  Fd memory_;
  Fd agent_;
  Door door_;
  channel::Control* control_ = nullptr;
  std::string session_entry_;
  std::vector<bool> adopted_;
  uint32_t rings_seen_ = 0;
  uint32_t owner_ = 0;
  robust_list_head robust_head_{};
  robust_list robust_entry_{};
  robust_list_head* libc_robust_head_ = nullptr;
};

}  // namespace tinyprof::runner
