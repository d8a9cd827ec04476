#include "analyzer/costs/pages.h"

namespace tinyprof::analyzer {

uint64_t AllocatorGrowth::bytes_taken(const PageChange& change) {
  using ledger::Kind;
  const ledger::Event& event = change.event;
  erase_replaced(usable_, change);
  // Other writers record no protection, so for them a map is always usable and a protect says nothing.
  const bool protection_known = event.call == Call::mmap || event.call == Call::mprotect;
  const bool inaccessible = protection_known && change.protection == PROT_NONE;

  if (event.kind == Kind::protect && inaccessible) usable_.erase(event.address, event.len);
  if (inaccessible) return 0;
  if (event.kind == Kind::protect && protection_known) {
    return event.len - usable_.assign(event.address, event.len, true);
  }
  if (event.kind != Kind::map && event.kind != Kind::remap) return 0;
  usable_.assign(event.address, event.len, true);
  return event.kind == Kind::map ? event.len : event.len - std::min(event.len, event.old_len);
}

}  // namespace tinyprof::analyzer
