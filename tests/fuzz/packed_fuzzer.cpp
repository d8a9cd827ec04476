// The input is a packed ledger. Since hardly any change to one gets past its checksums, any other input is taken for
// the columns of its chunks, with a separator after each, and is given the checksums that it needs.
#include <cstdint>

#include "shared/base/file.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/packed.h"
#include "tests/fuzz/round_trip.h"
#include "tests/ledger/transcript.h"

namespace {

using namespace tinyprof::ledger;

void write_chunks(std::string_view input, const std::string& path) {
  constexpr std::string_view separator = "<|>";
  packed::ChunkWriter chunks(FileOutput{path}, {});
  while (!input.empty()) {
    packed::ColumnWriters columns;
    for (packed::ColumnWriter* column : columns.all()) {
      const std::string_view bytes = input.substr(0, input.find(separator));
      column->put_bytes(bytes);
      input.remove_prefix(std::min(input.size(), bytes.size() + separator.size()));
    }
    chunks.write(packed::compress_chunk(columns));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tinyprof;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const test::MemoryFile file;
  if (input.starts_with(packed::magic)) {
    write_all(file.fd.get(), input, file.path);
  } else {
    write_chunks(input, file.path);
  }
  test::check_round_trips(file.path, {Encoding::packed});
  return 0;
}
