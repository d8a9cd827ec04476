#include "analyzer/replay/follower.h"

#include "analyzer/replay/pass.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/packed/checkpoints.h"

namespace tinyprof::analyzer {

struct Follower::State {
  ReplayResult ledger;
  std::vector<Consumer*> consumers;
  ReplayOptions options;
  std::unique_ptr<ledger::Reader> reader;
  ledger::SegmentReader* segments = nullptr;
  std::unique_ptr<Pass> pass;
  bool fell_behind = false;

  // False while the file has not even its header.
  bool open() {
    std::error_code unknown;
    if (file_size(ledger.path, unknown) < ledger::packed::file_header_bytes) return false;
    reader = ledger::open_reader(ledger.path);
    segments = dynamic_cast<ledger::SegmentReader*>(reader.get());
    if (segments == nullptr || !is_regular_file(ledger.path, unknown)) {
      throw Error("InvalidArgument", "only a packed ledger in a file can be followed; record with -o FOLDER",
                  ledger.path);
    }
    pass = std::make_unique<Pass>(ledger, *reader, options, consumers);
    if (const std::vector<ledger::CheckpointPlace> index = segments->index(); !index.empty()) {
      segments->seek(index.back());
      pass->resume(*segments, LoadedCheckpoint(*segments, index.back()), Pass::Entry::blocks_only);
    }
    return true;
  }
};

Follower::Follower(std::filesystem::path ledger, std::vector<Consumer*> consumers) : state_(std::make_unique<State>()) {
  state_->ledger.path = std::move(ledger);
  state_->consumers = std::move(consumers);
  for (Consumer* consumer : state_->consumers) consumer->begin(state_->ledger);
}

Follower::~Follower() = default;

bool Follower::poll() {
  State& state = *state_;
  if (state.pass) {
    state.fell_behind = !state.segments->refresh();
  } else if (!state.open()) {
    return true;
  }
  while (state.segments->read_segment(*state.pass) == ledger::SegmentReader::Stop::checkpoint) continue;
  return !state.pass->has_stopped();
}

bool Follower::fell_behind() const { return state_->fell_behind; }

const ReplayResult& Follower::ledger() const { return state_->ledger; }

}  // namespace tinyprof::analyzer
