// Nothing that a root holds is called lost, and old pointers hide hardly anything. See fixtures/scan/roots.cpp.
#include "tests/scan/scanning.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

class Roots : public Scanning {
 protected:
  static Blocks always_lost() {
    return {{"lost_in_dead_frame", 200},
            {"lost_in_freed_block", 200},
            {"lost_in_cycle", 200},
            {"lost_with_only_zeros", 200},
            {"lost_before_free_chunk", 200}};
  }

  void expect_lost(const Blocks& expected, const std::string& flags = "") const {
    Blocks found = lost_by_function(flags);
    for (const auto& [function, blocks] : expected) {
      EXPECT_LE(found[function], blocks) << function;
      EXPECT_GE(found[function], blocks * 99 / 100) << function;
      found.erase(function);
    }
    EXPECT_EQ(found, Blocks());
  }
};

class EachBuild : public Roots, public testing::WithParamInterface<std::tuple<std::string, std::string>> {
 protected:
  void end_by(const std::string& ending) const {
    const std::map<std::string, std::string> libraries{{"glibc", ""},
                                                       {"jemalloc", "libjemalloc.so.2"},
                                                       {"tcmalloc", "libtcmalloc_minimal.so.4"},
                                                       {"mimalloc", "libmimalloc.so"}};
    const auto& [level, allocator] = GetParam();
    if (level == "built_in") return record("roots_built_in_" + allocator + " " + ending);
    record("roots_" + level + " " + ending, "--env LD_PRELOAD=" + libraries.at(allocator));
  }
};

INSTANTIATE_TEST_SUITE_P(Scan, EachBuild,
                         testing::Combine(testing::Values("O0", "O2"),
                                          testing::Values("glibc", "jemalloc", "tcmalloc", "mimalloc")),
                         [](const auto& build) { return std::get<0>(build.param) + "_" + std::get<1>(build.param); });
INSTANTIATE_TEST_SUITE_P(ScanBuiltIn, EachBuild,
                         testing::Combine(testing::Values("built_in"), testing::Values("jemalloc", "tcmalloc")),
                         [](const auto& build) { return std::get<1>(build.param); });

TEST_P(EachBuild, TheFrameOfMainIsDeadOnceItHasReturned) {
  end_by("return");
  Blocks expected = always_lost();
  expected["main"] = 200;
  expect_lost(expected);
}

TEST_P(EachBuild, TheFramesAndRegistersOfTheCallerOfExitAreLive) {
  for (const char* ending : {"exit", "_exit", "handler"}) {
    SCOPED_TRACE(ending);
    end_by(ending);
    expect_lost(always_lost());
  }
}

TEST_P(EachBuild, RunningThreadsHoldBlocksAndEndedOnesDoNot) {
  Blocks expected = always_lost();
  expected.insert({{"main", 200}, {"lost_in_thread", 400}, {"lost_below_stack_pointer", 200}});
  for (const char* ending : {"threads", "main_first"}) {
    SCOPED_TRACE(ending);
    end_by(ending);
    expect_lost(expected);
    EXPECT_THAT(analyze("leaks r").out, HasSubstr("2 threads ended without being joined"));
  }
}

TEST_P(EachBuild, TheHeapFromBeforeAForkIsARoot) {
  end_by("fork");
  expect_lost({{"lost_in_dead_frame", 200}}, "--pid " + last_process()["pid"].dump());
}

// It has its lists of threads in libpthread, and exports nothing that leads to them.
TEST_F(Roots, EndedThreadsAreKnownOnAnOlderGlibc) {
  box.must(std::string(on_glibc_2_31) + "c++ -std=c++20 -g -pthread $FIXTURES/scan/roots.cpp -o roots -lrt");
  record("./roots threads");
  Blocks expected = always_lost();
  expected.insert({{"main", 200}, {"lost_in_thread", 400}, {"lost_below_stack_pointer", 200}});
  expected["timer_create"] = 1;  // Here a timer_t is a pointer to a block, and the program drops it.
  expect_lost(expected);
  EXPECT_THAT(analyze("leaks r").out, HasSubstr("2 threads ended without being joined"));
}

TEST_F(Roots, WhatAnOlderGlibcsLibdlKeepsIsNoLeak) {
  box.write("opener.c", "#include <dlfcn.h>\nint main(void) { return !dlopen(\"libm.so.6\", RTLD_NOW); }");
  box.must(std::string(on_glibc_2_31) + "cc -pthread opener.c -o opener -Wl,--no-as-needed -ldl -lpthread");
  record("./opener");
  EXPECT_EQ(overview("r")["leaked_bytes"], 0);
}

TEST_F(Roots, TheFramesBelowAFibersStackAreLive) {
  record("roots_with_fiber fiber");
  const Blocks found = lost_by_function();
  EXPECT_THAT(found, testing::Each(testing::Key(testing::StartsWith("lost_"))));
  EXPECT_THAT(found, testing::Contains(testing::Key("lost_before_free_chunk")));
}

TEST_F(Roots, TheTopOfTheArenaDoesNotHoldTheBlockBeforeIt) {
  box.write("top.c", "#include <stdlib.h>\nint main(int c, char** v) { return malloc(atoi(v[1])) == 0; }");
  box.must("cc top.c -o top");
  for (const int size : {24, 40}) {
    record("./top " + std::to_string(size));
    EXPECT_EQ(overview("r")["lost_bytes"], size);
  }
}

// The page map shows a guard region as swapped out, and a read of it fails.
TEST_F(Roots, PointersOnBothSidesOfAGuardRegionHoldBlocks) {
  box.write("guard.c", R"(#include <stdlib.h>
    #include <sys/mman.h>
    int main(void) {
      void** words = mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      words[511] = malloc(100);
      words[512] = malloc(200);
      words[1024] = malloc(400);
      if (madvise(words + 512, 4096, 102 /* MADV_GUARD_INSTALL */) != 0) words[512] = 0;
    })");
  box.must("cc guard.c -o guard");
  record("./guard");
  EXPECT_EQ(overview("r")["lost_bytes"], 200);
}

// Its other entry points hand out blocks that are not recorded.
TEST_F(Roots, ThePagesOfAnUnknownAllocatorAreARoot) {
  box.write("pool.cpp", R"(#include <sys/mman.h>
    #include <cstddef>
    void* pool_alloc(size_t size) {
      static char* next = static_cast<char*>(mmap(nullptr, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + 64;
      return (next += size) - size;
    }
    void* operator new(size_t size) { return pool_alloc(size); }
    void operator delete(void*) noexcept {})");
  box.write("user.cpp", R"(void* pool_alloc(unsigned long);
    int main() { new long[4]; *static_cast<long**>(pool_alloc(16)) = new long[4]; })");
  box.must("c++ -shared -fPIC pool.cpp -o libpool.so; c++ user.cpp ./libpool.so -o user");
  record("./user");
  EXPECT_EQ(overview("r")["lost_bytes"], 32);
}

TEST_F(Roots, ABlockCanBeLostInsideAnAnnotatedAllocator) {
  box.write("arena.c", R"(#include <stdlib.h>
    #include <tinyprof.h>
    int main(void) {
      static tinyprof_allocator arena = TINYPROF_ALLOCATOR("arena", TINYPROF_POOL);
      tinyprof_begin(&arena);
      tinyprof_allocated(&arena, malloc(1000), 10, 1);
      tinyprof_begin(&arena);
      return malloc(200) == NULL;
    })");
  box.must("cc -I$SOURCE/include arena.c -o arena");
  record("./arena");
  EXPECT_EQ(overview("r")["lost_bytes"], 1200);
}

TEST_F(Roots, EachKindOfRootHasAName) {
  record("roots_O2 threads", "--scan retainers");
  std::string names;
  for (const nlohmann::json& row : rows("retainers r", "retainer")) {
    if (row["depth"] == 0) names += row["name"].get<std::string>() + "\n";
  }
  for (const char* name :
       {"::spacers\n", "kept_in_usable_size::small\n", "(roots_O2)\n", "anonymous mapping\n", "epoll data\n",
        "data in a pipe\n", "a timer's value\n", "threads that were never joined\n"}) {
    EXPECT_THAT(names, HasSubstr(name));
  }
}

}  // namespace
}  // namespace tinyprof::test
