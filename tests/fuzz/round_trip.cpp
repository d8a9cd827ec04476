#include "tests/fuzz/round_trip.h"

#include <cstdlib>

#include "shared/base/error.h"
#include "shared/ledger/files/open.h"
#include "tests/ledger/transcript.h"

namespace tinyprof::test {

void check_round_trips(const std::string& path, std::initializer_list<ledger::Encoding> encodings) {
  const Transcript first = decoded_file(path);
  if (first.items.empty()) return;
  for (const ledger::Encoding encoding : encodings) {
    const Transcript second = decoded(encoded(encoding, [&](ledger::Sink& sink, const auto& /*flush*/) {
      try {
        ledger::open_reader(path)->read(sink);
      } catch (const Error& error) {
        if (error.name() != first.error) std::abort();
      }
    }));
    if (!second.error.empty() || !second.whole || second.items != first.items) std::abort();
  }
}

}  // namespace tinyprof::test
