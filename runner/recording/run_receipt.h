// A receipt as the runner holds it, with most of its entries out of memory.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "runner/collector/collector.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::runner {

// `processes` has the entries of CollectorResult::images, and `closed` the others.
struct RunReceipt : Receipt {
  void list(const CollectorResult& result);

  // Both go through all entries, in order of image. They throw Error.
  void for_each_process(const std::function<void(const Process&)>& visit) const;
  // Gives the content of run.json, piece by piece.
  void write(const std::function<void(std::string_view)>& append) const;

  std::shared_ptr<const ClosedImages> closed = {};
};

}  // namespace tinyprof::runner
