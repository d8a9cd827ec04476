#include "runner/resident/profiler_memory.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runner/base/channel_mapping.h"
#include "shared/base/fd.h"
#include "shared/proc/process.h"
#include "shared/protocol/layout.h"

namespace tinyprof::runner {
namespace {

TEST(ProfilerMemory, FindsTheThreadStateOfEachSlotInAJoinedMapping) {
  constexpr uint64_t bytes = 2 * protocol::slot_bytes;
  const Fd file(memfd_create(protocol::memory_name, MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(file.get(), static_cast<off_t>(protocol::slot_offset(2))), 0);
  void* slots = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), protocol::slot_offset(0));
  ASSERT_NE(slots, MAP_FAILED);
  const std::vector<Span> states = {{0x100000, 0x110000}, {0x200000, 0x220000}};
  for (size_t slot = 0; slot < states.size(); ++slot) {
    auto* header = reinterpret_cast<protocol::RingHeader*>(static_cast<char*>(slots) + slot * protocol::slot_bytes);
    header->writer_address = states[slot].start;
    header->writer_bytes = states[slot].size();
  }

  const auto mappings = proc::read_maps(getpid()).value_or(std::vector<proc::Mapping>());
  EXPECT_THAT(agent_spans(mappings, {}, AnonymousMemoryClassifier(getpid(), mappings), true),
              testing::IsSupersetOf(states));
  munmap(slots, bytes);
}

TEST(ProfilerMemory, TakesNoSystemVSegmentButTheChannels) {
  const std::vector<proc::Mapping> mappings = {{0x10000, 0x20000, "rw-s", 0, 0, "/SYSV00000000", {}},
                                               {0x30000, 0x40000, "rw-s", 0, 1, "/SYSV00000000", {}}};
  const AnonymousMemoryClassifier classifier(getpid(), mappings);
  set_channel_segment(0);
  EXPECT_THAT(agent_spans(mappings, {}, classifier, false), testing::ElementsAre(Span{0x10000, 0x20000}));
  set_channel_segment(std::nullopt);
  EXPECT_THAT(agent_spans(mappings, {}, classifier, false), testing::IsEmpty());
}

}  // namespace
}  // namespace tinyprof::runner
