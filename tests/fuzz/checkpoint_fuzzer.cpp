// The input is the state in a checkpoint. It is given checksums, and put in the place of the first and the last
// checkpoint of the sample of version 2. The replay then starts from it, skips to it and checks it.
#include <cstdint>

#include "analyzer/costs/accumulator.h"
#include "analyzer/costs/rss.h"
#include "analyzer/replay/replay.h"
#include "analyzer/resident/tracker.h"
#include "shared/base/file.h"
#include "shared/ledger/packed/packed.h"
#include "tests/ledger/transcript.h"

namespace {

using namespace tinyprof;
using ledger::SegmentReader;

void write_with_state(std::string_view state, const test::MemoryFile& file) {
  const auto overwrite = [&](uint64_t offset, std::string_view bytes) {
    if (pwrite(file.fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) < 0) std::abort();
  };
  const auto writer = ledger::packed::make_writer(ledger::FileOutput(file.path), {overwrite, {}});
  const auto opened = ledger::open_reader(TINYPROF_SAMPLES "/v2/dropped/15107.1.ledger");
  auto& reader = dynamic_cast<SegmentReader&>(*opened);
  const std::vector<ledger::CheckpointPlace> index = reader.index();
  for (const ledger::CheckpointPlace& place : {index.front(), index.back()}) {
    ledger::CheckpointContent content = reader.content(place);
    content.state = state;
    writer->add_checkpoint(place.seq, place.time_ns, content, ledger::SegmentWriter::Placement::always);
  }
}

void replay_with(const std::string& path, const analyzer::ReplayOptions& options, bool with_pages) {
  using namespace analyzer;
  CostAccumulator costs;
  costs.keep_curve();
  RssCounter rss;
  ResidentTracker tracker({At::exit()}, ResidentTracker::Blocks::large);
  std::vector<Consumer*> consumers{&costs, &rss};
  if (with_pages) consumers.push_back(&tracker);
  try {
    replay(path, options, consumers);
    const HeapCurve curve = costs.take().curve;
    peak_of_tree({&curve, 1});
    (void)rss.peak();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Refusing it is fine.
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const test::MemoryFile file;
  write_with_state({reinterpret_cast<const char*>(data), size}, file);
  analyzer::ReplayOptions options;
  replay_with(file.path, options, false);
  replay_with(file.path, options, true);
  options.window.pool = "slabs";
  replay_with(file.path, options, false);
  options.window.pool.reset();
  options.reading = analyzer::Reading::audit;
  replay_with(file.path, options, false);
  return 0;
}
