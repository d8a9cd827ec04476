// Tasks on other threads, and lists that grow by their page tables.
#include "shared/base/worker_pool.h"

#include <gtest/gtest.h>

#include <latch>
#include <numeric>
#include <stdexcept>

#include "shared/base/page_array.h"

namespace tinyprof {
namespace {

TEST(WorkerPool, DoesEachPieceOnceWithAnyNumberOfThreads) {
  for (const unsigned threads : {0, 1, 5}) {
    WorkerPool pool(threads, "test");
    std::vector<int> done(1000);
    pool.for_each(done.size(), [&](size_t index) { ++done[index]; });
    EXPECT_EQ(done, std::vector(1000, 1)) << threads;
  }
}

TEST(WorkerPool, PiecesRunAtOnceAndAnErrorReachesTheCaller) {
  WorkerPool pool(2, "test");
  std::latch all_running(3);
  const auto caller = std::this_thread::get_id();
  const auto fail_elsewhere = [&](size_t) {
    all_running.arrive_and_wait();
    if (std::this_thread::get_id() != caller) throw std::runtime_error("failed");
  };
  EXPECT_THROW(pool.for_each(3, fail_elsewhere), std::runtime_error);
}

TEST(WorkerPool, InAFullPoolATaskIsDoneByItsWaiterOrDropped) {
  std::latch may_end(1);
  int done = 0;
  {
    WorkerPool pool(1, "test");
    pool.post([&] { may_end.wait(); });
    pool.start([&] { done += 1; }).wait();
    (void)pool.start([&] { done += 10; });
    may_end.count_down();
  }
  EXPECT_EQ(done, 1);
}

TEST(PageVector, KeepsItsElementsAsItGrowsPastHugePages) {
  constexpr uint64_t count = 1'000'000;
  PageVector<uint64_t> numbers{0};
  for (uint64_t number = 1; number <= count; ++number) numbers.push_back(number);
  numbers.grow_to(3 * count);
  const PageVector<uint64_t> copy = numbers;
  EXPECT_EQ(copy.size(), 3 * count);
  EXPECT_EQ(std::reduce(copy.begin(), copy.end()), count * (count + 1) / 2);
}

}  // namespace
}  // namespace tinyprof
