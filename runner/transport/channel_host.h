// The collector's end of the channel: the shared memory, its slots, and the ways by which an agent finds it.
#pragma once

#include <linux/futex.h>

#include <cstdint>
#include <filesystem>
#include <vector>

#include "runner/transport/fd_socket.h"
#include "shared/base/fd.h"
#include "shared/protocol/environment.h"
#include "shared/protocol/layout.h"

namespace tinyprof::runner {

// Found from the place of tinyprof-run.
std::filesystem::path installed_agent();

class ChannelHost {
 public:
  // Fills in the settings that describe the channel itself. Throws Error.
  explicit ChannelHost(protocol::Settings settings);
  ChannelHost(const ChannelHost&) = delete;
  ~ChannelHost();

  [[nodiscard]] const protocol::Session& session() const { return session_; }
  [[nodiscard]] const char* agent_path() const { return settings_.agent_path; }
  [[nodiscard]] protocol::Control& control() const { return *control_; }

  // Agents record from open() until close(), or until the thread that called open() is killed. It calls both.
  void open();
  void close();
  // Whether a program has written over the control block since open().
  [[nodiscard]] bool overwritten() const;
  // The processes that were not recorded for this reason. 0 once the channel is closed.
  [[nodiscard]] uint32_t refusals(protocol::Refusal why) const;

  // The slots that agents have offered since the last call. A slot that was offered before one of them is among them.
  std::vector<uint32_t> take_offers();
  // `part` counts the rings of a divided slot.
  [[nodiscard]] protocol::RingHeader* ring(uint32_t slot, uint32_t part = 0) const;
  // Empties the slot. A writer that is left finds that out.
  void free_slot(uint32_t slot);

  void serve_clients() { socket_.answer(memory_.get()); }

 private:
  bool map_memory();
  void open_refusal_pipe();
  void set_agent_path();

  protocol::Settings settings_;
  protocol::Session session_;
  Fd refusal_pipe_;
  Fd memory_;
  Fd agent_;
  FdSocket socket_;
  protocol::Control* control_ = nullptr;
  uint32_t offers_seen_ = 0;
  uint32_t owner_ = 0;
  robust_list_head robust_head_{};
  robust_list robust_entry_{};
  robust_list_head* libc_robust_head_ = nullptr;
};

}  // namespace tinyprof::runner
