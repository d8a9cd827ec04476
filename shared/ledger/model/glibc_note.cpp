#include "shared/ledger/model/glibc_note.h"

#include <charconv>

namespace tinyprof::ledger {

bool GlibcNote::is_at_least(unsigned minor) const {
  if (!version.starts_with("2.")) return !version.empty();
  unsigned own = 0;
  std::from_chars(version.data() + 2, version.data() + version.size(), own);
  return own >= minor;
}

}  // namespace tinyprof::ledger
