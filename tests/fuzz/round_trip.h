// What the fuzzers of the two readers check, beyond what the sanitizers do.
#pragma once

#include <initializer_list>
#include <string>

#include "shared/ledger/files/open.h"

namespace tinyprof::test {

// The file is read, or refused with an Error. Aborts unless what was read comes back the same from each encoding.
void check_round_trips(const std::string& path, std::initializer_list<ledger::Encoding> encodings);

}  // namespace tinyprof::test
