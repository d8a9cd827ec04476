// The input is a JSONL ledger, plain or zstd.
#include <cstdint>

#include "shared/base/file.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/packed/packed.h"
#include "tests/fuzz/round_trip.h"
#include "tests/ledger/transcript.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tinyprof;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (input.find(ledger::packed::magic) != std::string_view::npos) return 0;
  const test::MemoryFile file;
  write_all(file.fd.get(), input, file.path);
  test::check_round_trips(file.path, {ledger::Encoding::packed, ledger::Encoding::jsonl});
  return 0;
}
