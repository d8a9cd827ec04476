// The agent's ring writer and the collector's merge, as threads of one process.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "agent/transport/ring_writer.h"
#include "runner/rings/merge.h"

namespace tinyprof {

long syscalls::syscall_unless_forbidden(Syscall call, const SyscallArguments& arguments) {
  return make_syscall(call, arguments);
}

namespace {

using protocol::Type;

struct Ring {
  explicit Ring(protocol::Control* control) {
    header.bytes = protocol::min_ring_bytes;
    header.image_key = 1;
    header.watched = 1;
    writer.open(control, &header, header.bytes, 0);
  }

  // The frames repeat the record's first fixed word.
  template <class Fixed>
  void write(Type type, Call call, uint64_t stamp, const Fixed& fixed, uint16_t frames = 0) {
    const uint32_t size = protocol::words_in<Fixed> + frames;
    uint64_t* out = writer.reserve(size);
    out[0] = std::bit_cast<uint64_t>(protocol::Head{type, call, 0, 0, 0, frames});
    out[1] = stamp;
    memcpy(out + 2, &fixed, sizeof fixed);
    std::fill(out + protocol::words_in<Fixed>, out + size, out[2]);
    writer.commit(size, stamp);
  }

  protocol::RingHeader header{};
  uint64_t words[protocol::ring_words(protocol::min_ring_bytes)] = {};
  agent::RingWriter writer{};
};

class Rings : public testing::Test {
 protected:
  Rings() {
    control->collector = 1;
    for (auto& ring : rings) {
      ring = std::make_unique<Ring>(control.get());
      merge.add(&ring->header);
    }
  }

  template <class Visit>
  void round(Visit visit, uint64_t now_ns = 0) {
    merge.look();
    merge.open(now_ns, false);
    while (const runner::Record* record = merge.next()) visit(*record);
    merge.release();
  }

  std::vector<uint64_t> stamps_of_round(uint64_t now_ns = 0) {
    std::vector<uint64_t> stamps;
    round([&](const runner::Record& record) { stamps.push_back(record.stamp); }, now_ns);
    return stamps;
  }

  std::unique_ptr<protocol::Control> control = std::make_unique<protocol::Control>();
  std::array<std::unique_ptr<Ring>, 4> rings;
  runner::Merge merge;
};

TEST_F(Rings, EveryRecordArrivesWholeAndNoFreeComesBeforeItsAllocation) {
  constexpr uint64_t blocks_each = 20'000;  // Some 20 turns of each ring.
  std::atomic<uint64_t> stamps = 1;
  std::atomic<uint64_t> passed_on = 0;
  std::vector<std::jthread> threads;
  threads.reserve(rings.size());
  for (uint64_t number = 0; number < rings.size(); ++number) {
    threads.emplace_back([&, number] {
      for (uint64_t block = number * blocks_each + 1; block <= (number + 1) * blocks_each; ++block) {
        rings[number]->write(Type::allocate, Call::malloc, stamps++, protocol::Allocate{block, 0}, block % 19);
        if (const uint64_t other = passed_on.exchange(block)) {
          rings[number]->write(Type::free, Call::free, stamps++, protocol::Free{other});
        }
      }
    });
  }
  std::vector<int> seen(rings.size() * blocks_each + 1);
  uint64_t faults = 0;
  for (uint64_t left = 2 * rings.size() * blocks_each - 1; left != 0 && merge.lost() == 0; std::this_thread::yield()) {
    round([&](const runner::Record& record) {
      const uint64_t block = record.fixed<protocol::Free>().address;
      faults += seen.at(block)++ != (record.head.type == Type::free ? 1 : 0);
      for (const uint64_t frame : record.extra()) faults += frame != block;
      --left;
    });
  }
  EXPECT_EQ(faults, 0);
  EXPECT_EQ(merge.lost(), 0);
}

TEST_F(Rings, RecordsThatTakeTurnsComeInOrderAndOneThatIsLeftComesAgain) {
  std::vector<uint64_t> expected;
  for (uint64_t stamp = 1; stamp <= 200; ++stamp) {
    rings[stamp * stamp / 3 % rings.size()]->write(Type::free, Call::free, stamp, protocol::Free{});
    if (stamp >= 50) expected.push_back(stamp);
  }
  merge.look();
  merge.open(0, false);
  for (uint64_t stamp = 1; stamp <= 50; ++stamp) ASSERT_EQ(merge.next()->stamp, stamp);
  merge.release();
  EXPECT_EQ(stamps_of_round(), expected);
}

TEST_F(Rings, NothingPassesAnUnmappingThatIsUnderWayUnlessItTakesTooLong) {
  rings[0]->header.hold = 2;
  rings[1]->write(Type::page, Call::mmap, 1, protocol::Page{});
  rings[1]->write(Type::page, Call::mmap, 3, protocol::Page{});
  EXPECT_EQ(stamps_of_round(), std::vector<uint64_t>{1});
  EXPECT_TRUE(stamps_of_round(1'000'000).empty());
  EXPECT_EQ(stamps_of_round(5'000'000'000), std::vector<uint64_t>{3});
}

TEST_F(Rings, AnIdleRingIsLeftOutUntilItsWriterOffersIt) {
  for (const uint64_t now_ns : {0, 1'000'000, 2'000'000}) {
    round([](const runner::Record&) {}, now_ns);
    merge.unwatch_idle_rings(now_ns);
  }
  EXPECT_TRUE(merge.is_idle());
  EXPECT_EQ(control->offers, 0);
  rings[2]->write(Type::free, Call::free, 7, protocol::Free{});
  EXPECT_EQ(control->offers, 1);
  merge.watch(2);
  EXPECT_EQ(stamps_of_round(), std::vector<uint64_t>{7});
}

TEST_F(Rings, AWriterWhoseRingIsGoneFindsOutAndSaysSo) {
  Ring& ring = *rings[0];
  ring.write(Type::free, Call::free, 1, protocol::Free{});
  memset(static_cast<void*>(&ring.header), 0, sizeof ring.header);  // As the collector leaves a slot.
  ring.write(Type::free, Call::free, 2, protocol::Free{});
  EXPECT_EQ(ring.writer.reserve(3), nullptr);
  EXPECT_EQ(control->refused[static_cast<unsigned>(protocol::Refusal::ring_gone)], 1);
}

TEST_F(Rings, AMoveComesBeforeAMappingOfThePagesThatItLeft) {
  rings[0]->write(Type::page, Call::mremap, 3, protocol::Page{0x9000, 0x2000, 0x1000, 0x1000, 1, 0, 0, {}});
  rings[1]->write(Type::page, Call::mmap, 2, protocol::Page{0x1000, 0x1000, 0x1000, 0x1000, 2, 0, 0, {}});
  EXPECT_EQ(stamps_of_round(), (std::vector<uint64_t>{3, 2}));
}

}  // namespace
}  // namespace tinyprof
