// Writes a ledger. Each encoding implements it.
#pragma once

#include "shared/ledger/io/output.h"
#include "shared/ledger/model/sink.h"

namespace tinyprof::ledger {

// Holds little memory until it is given much: a run has thousands of writers.
// Any call may throw Error, as when the disk is full; what was written before then still opens.
class Writer : public Sink {
 public:
  // Puts everything given so far into the file, where a reader can see it.
  virtual void flush() = 0;
};

}  // namespace tinyprof::ledger
