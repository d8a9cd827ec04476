// Gives the collector two rings of any content. The input is two sets of four header words, then the rings' words.
#include <cstring>
#include <memory>
#include <vector>

#include "runner/collector/image_ledger.h"
#include "shared/ledger/files/open.h"

namespace {

using namespace tinyprof;

struct NoNames final : runner::ImageSymbolizer {
  void add_module(ledger::ModuleNote& /*module*/) override { ++modules; }
  void want(uint32_t module, uint64_t /*address*/) override {
    if (module >= modules) std::abort();
  }
  void want_generated(uint64_t /*address*/) override {}
  void submit(bool /*last*/) override {}
  void inspect(uint32_t /*module*/, Inspection /*job*/) override {}
  void with_names(std::function<void(const CodeAt&)> job) override {
    job([](uint64_t) { return NamedCode{}; });
  }
  void add_notes(std::function<std::vector<ledger::Note>(const VariableAt&)> /*job*/) override {}
  symbols::MemoryHabits habits_of(uint32_t /*module*/) override { return {}; }
  std::vector<ledger::Note> take() override { return {}; }
  [[nodiscard]] std::optional<Digest> digest() const override { return {}; }
  [[nodiscard]] std::optional<std::string> embedded_allocator() const override { return {}; }
  [[nodiscard]] bool is_idle() const override { return true; }
  void copy_executable(int /*fd*/, const std::filesystem::path& /*path*/) const override {}
  uint32_t modules = 0;
};

struct Ring {
  protocol::RingHeader header;
  uint64_t words[protocol::ring_words(protocol::min_ring_bytes)];
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint64_t> input(size / sizeof(uint64_t));
  if (input.size() < 8 || size > sizeof(Ring::words)) return 0;
  memcpy(input.data(), data, input.size() * sizeof(uint64_t));

  runner::CollectedImage summary;
  summary.process.heap_recorded = true;
  summary.process.sample_bytes = size % 2 * 4096;
  const runner::FileSettings files;
  runner::ImageLedger image(summary, 0, ledger::open_writer("/dev/null", ledger::Encoding::packed),
                            std::make_unique<NoNames>(), protocol::BlindSpot::none, true, files, runner::ScanMode::off);
  runner::Merge merge;
  const std::unique_ptr<Ring> rings[] = {std::make_unique<Ring>(), std::make_unique<Ring>()};
  const uint64_t* header = input.data();
  for (const auto& ring : rings) {
    ring->header.bytes = protocol::min_ring_bytes;
    std::copy(input.begin() + 8 + static_cast<ptrdiff_t>(header[0] % (input.size() - 7)), input.end(), ring->words);
    ring->header.head = header[1];
    ring->header.newest_stamp = header[2];
    ring->header.hold = header[3];
    merge.add(&ring->header);
    header += 4;
  }

  uint64_t count = 0;
  for (const bool ended : {false, true}) {
    merge.look();
    merge.open(0, ended);
    while (const runner::Record* message = image.take_records(merge, count)) count += message->texts(0).size();
    merge.release();
  }
  image.end({ledger::EndKind::exit, 0});
  image.close();
  return 0;
}
