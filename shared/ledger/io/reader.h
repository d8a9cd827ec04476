// Streams a ledger into a Sink. Each encoding implements it.
#pragma once

#include <string>

#include "shared/base/worker_pool.h"
#include "shared/ledger/model/sink.h"

namespace tinyprof::ledger {

class Reader {
 public:
  virtual ~Reader() = default;

  // Reads to the end. Throws Error, with its place, for what is wrong with one line or chunk; rules that span
  // lines are the sink's. Returns false if the file ends in the middle of a line or chunk.
  virtual bool read(Sink& sink) = 0;
  // From now on it may decode ahead on these threads. The sink is given the same, on the caller's thread.
  virtual void use_workers(WorkerPool& /*workers*/) {}

  // For the sink's messages: `file:line` or `file: chunk N`, of the metadata being passed or of one of the events.
  [[nodiscard]] virtual std::string place() const = 0;
  [[nodiscard]] virtual std::string place(const Event& event) const = 0;

  // The one that the sink is given. Nothing may be read afterwards.
  virtual FrameTree take_tree() = 0;
  // The share of the file read so far, from 0 to 1; 0 for a pipe.
  [[nodiscard]] virtual double progress() const = 0;
};

}  // namespace tinyprof::ledger
