// Allocators that are built into a module, and pools that are named by their functions. The right figures are the
// fixtures' own arithmetic.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

class BuiltIn : public testing::Test {
 protected:
  void build_two_heaps(const std::string& flags) const {
    sandbox.must(
        "sh $FIXTURES/allocators/prefix_jemalloc.sh\n"
        "cc -O2 -g $FIXTURES/allocators/two_heaps.c libprefixed.a -lm " +
        flags);
  }
  void expect_two_heaps(const std::string& flags_and_command, uint64_t rounds = 1) const {
    SCOPED_TRACE(flags_and_command);
    EXPECT_EQ(blind_spots_of(sandbox, flags_and_command), "");
    Recording recording(sandbox, "r");
    EXPECT_EQ(recording.under("use_all", "calls"), rounds * 210);
    EXPECT_EQ(recording.under("use_all", "leaked"), rounds * 53'000);
  }
  [[nodiscard]] std::string reasons() const { return Recording(sandbox, "r").overview()["reasons"].dump(); }
  // Of the stacks through a function.
  [[nodiscard]] uint64_t in_pool(const std::string& pool, const std::string& function, const std::string& cost) const {
    return std::stoull(sandbox.must("tinyprof-analyze export r --to folded -o - --pool '" + pool + "' --cost " + cost +
                                    " | awk '/;" + function + "/ { sum += $NF } END { print sum + 0 }'"));
  }

  Sandbox sandbox;
};

TEST_F(BuiltIn, AKnownHeapIsExactWithEachAllocatorAndItsPageOperationsAreChildren) {
  for (const std::string link : {"-ljemalloc_pic -flto", "-ljemalloc_pic -no-pie -s", "-l:libtcmalloc_minimal.a"}) {
    sandbox.must("c++ -O2 -g $FIXTURES/recording/known_heap.cpp -o known -rdynamic " + link);
    EXPECT_EQ(blind_spots_of(sandbox, "-- ./known"), "") << link;
    Recording recording(sandbox, "r");
    EXPECT_EQ(recording.under("main", "calls"), 1001) << link;
    EXPECT_EQ(recording.under("main", "peak"), 1'000'000);
    EXPECT_EQ(recording.under("main", "leaked"), 8000);
    const auto is_child = [](const nlohmann::json& line) {
      return line.value("layer", "") == "physical_page" && line.contains("parent_operation_id");
    };
    EXPECT_TRUE(std::ranges::any_of(recording.lines(), is_child));
  }
}

TEST_F(BuiltIn, ItsOperatorsAreSeenAfterAnException) {
  sandbox.must("c++ -O1 -g -no-pie $FIXTURES/allocators/replaced_new.cpp -ljemalloc_pic -o p");
  EXPECT_EQ(sandbox.must("tinyprof-run --preload -o r -- ./p fail"), "caught\n");
  Recording recording(sandbox, "r");
  EXPECT_EQ(recording.under("leak", "calls"), 3000);
  EXPECT_EQ(recording.under("leak", "leaked"), 2'300'000);
  EXPECT_EQ(recording.overview()["integrity"], "complete");
}

TEST_F(BuiltIn, APrefixedOneIsFoundInTheFileOrItsDebugFileAndElseDeclared) {
  build_two_heaps("-o p");
  expect_two_heaps("-- ./p");
  sandbox.must("cp p mini; $FIXTURES/names/mini-debug-info mini");
  expect_two_heaps("-- ./mini");
  sandbox.must("mkdir debug; objcopy --only-keep-debug p debug/any_name; strip p");
  expect_two_heaps("--debug-dir debug -- ./p");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./p"), "own_allocator ");
  EXPECT_THAT(reasons(), HasSubstr("--debug-dir"));
  sandbox.must("c++ $FIXTURES/recording/known_heap.cpp -l:libtcmalloc_minimal.a -Wl,--exclude-libs,ALL -s -o hidden");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./hidden"), "own_allocator ");
}

TEST_F(BuiltIn, OneThatALibraryHidesIsHookedEachTimeThatIsLoadedAndInAChild) {
  // Debian builds jemalloc with thread-local storage that a library gets only if it is there from the start.
  build_two_heaps("-shared -fPIC -Wl,--exclude-libs,ALL -o libhidden.so");
  sandbox.write("host.c", R"(#include <dlfcn.h>
      #include <sys/wait.h>
      #include <unistd.h>
      int main() { int (*use)(void) = dlsym(dlopen("./libhidden.so", RTLD_NOW), "use_all");
                   if (use() || fork() == 0) return use(); wait(0); })");
  sandbox.must("cc host.c -o host");
  expect_two_heaps("--env GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192 -- ./host", 2);

  sandbox.write("again.c", R"(#include <dlfcn.h>
      int main() { for (int i = 0; i < 600; ++i) { void* library = dlopen("./libpool.so", RTLD_NOW);
                                                   ((void* (*)(long))dlsym(library, "take"))(8); dlclose(library); } })");
  sandbox.write("pool.c", "static char room[8]; void* take(long size) { return room; } void give(void* block) {}");
  sandbox.must("cc again.c -o again; cc -shared -fPIC pool.c -o libpool.so");
  EXPECT_EQ(blind_spots_of(sandbox, "--pool alloc=take,size=1,free=give -- ./again"), "");
  EXPECT_EQ(in_pool("take", "main", "calls"), 600);
}

TEST_F(BuiltIn, AnOperatorNewThatHasItsOwnMemoryIsRecordedAndOneThatWrapsMallocIsNotCountedTwice) {
  for (const auto& [flags, size] : {std::pair{"", 40}, {"-DCHUNKS", 40}, {"-static-libstdc++", 40}, {"-DHEADER", 56}}) {
    sandbox.must(std::string("c++ -O2 -g -w $FIXTURES/allocators/own_new.cpp -o p ") + flags);
    EXPECT_EQ(blind_spots_of(sandbox, "-- ./p"), "") << flags;
    Recording recording(sandbox, "r");
    EXPECT_EQ(recording.under("leak", "calls"), 1000) << flags;
    EXPECT_EQ(recording.under("leak", "leaked"), 600 * size) << flags;
  }
}

TEST_F(BuiltIn, AFreeThatIsALoneReturnIsSeenUnlessItsAddressIsTaken) {
  sandbox.write("use.c", R"(#include <stdio.h>
      #include <stdlib.h>
      #include <string.h>
      void (*volatile release)(void*);
      int main() { free(malloc(1000)); fclose(fopen("/dev/null", "r")); TAKE; return malloc(7) == 0; })");
  const auto spots_with = [&](const std::string& flags) {
    sandbox.must(
        "cc -O1 -g -fno-builtin -fcf-protection=none -DSERVES_MALLOC -DENTRY=unused use.c "
        "$FIXTURES/allocators/bump_allocator.c -o p " +
        flags);
    return blind_spots_of(sandbox, "-- ./p");
  };
  for (const std::string way : {"-pie", "-no-pie -fno-pie"}) {
    EXPECT_EQ(spots_with("-fno-inline -DTAKE= " + way), "") << way;
    EXPECT_EQ(Recording(sandbox, "r").overview()["leaked_bytes"], 7);
    EXPECT_EQ(spots_with("-fno-inline '-DTAKE=release = free' " + way), "own_allocator ") << way;
    EXPECT_THAT(reasons(), HasSubstr("`free` is too short"));
  }
}

TEST_F(BuiltIn, AnEntryPointThatWasInlinedIsDeclared) {
  sandbox.write("one.c", R"(#include <stddef.h>
      static char heap[1 << 20], *next = heap;
      __attribute__((noipa)) void* _mi_malloc_generic(size_t size) { return next = heap + size; }
      inline __attribute__((always_inline)) void* ENTRY(size_t n) { return n > 99 ? _mi_malloc_generic(n) : (next += n); }
      extern void* ENTRY(size_t);
      void* volatile kept;
      __attribute__((noipa)) void RELEASE(void* block) { kept = block; }
      int main(int argc, char** argv) { for (int i = 0; i < 100; ++i) RELEASE(ENTRY(argc * 16)); })");
  const auto reasons_with = [&](const std::string& flags) {
    sandbox.must("cc -O2 -fno-builtin one.c -o p " + flags);
    EXPECT_EQ(blind_spots_of(sandbox, "-- ./p"), "own_allocator ") << flags;
    return reasons();
  };
  EXPECT_THAT(reasons_with("-DENTRY=mi_malloc -DRELEASE=mi_free"), HasSubstr("fast path is inlined into `main`"));
  EXPECT_THAT(reasons_with("-DENTRY=malloc -DRELEASE=free -g"), HasSubstr("`malloc` is inlined into `main`"));
  EXPECT_THAT(reasons_with("-DENTRY=malloc -DRELEASE=free -s"),
              HasSubstr("100 blocks were freed that no observed call"));
}

TEST_F(BuiltIn, MoldLinksTheSameProgramAndItsHeapIsWhole) {
  sandbox.must(R"(echo 'int main() { return 0; }' | cc -c -xc - -o main.o
      cc -fuse-ld=mold -Wl,--no-fork main.o -o native
      tinyprof-run --preload -o r -- cc -fuse-ld=mold -Wl,--no-fork main.o -o recorded
      cmp native recorded)");
  const Recording recording(sandbox, "r");
  EXPECT_EQ(recording.overview()["integrity"], "complete");
  EXPECT_EQ(recording.overview()["untracked_frees"], 0);
  EXPECT_GT(recording.receipt()["processes"].back()["calls"], 10'000);
}

using Pools = BuiltIn;

TEST_F(Pools, EveryStartThatCanBeMovedStillWorksAndTheOthersAreDeclared) {
  sandbox.must("cc -g $FIXTURES/allocators/starts.c -o p");
  const auto record = [&](const std::string& function) {
    EXPECT_EQ(
        sandbox.must("tinyprof-run --preload --force -o r --pool size=1,free=give_back,alloc=" + function + " -- ./p"),
        "ok\n")
        << function;
  };
  for (const char* function :
       {"pushes", "landing_pad", "branch_taken", "branch_not_taken", "data_before_immediate", "vector", "calls",
        "calls_through_data", "jumps", "short_with_padding", "looks_like_a_loop"}) {
    record(function);
    EXPECT_EQ(in_pool(function, "main", "bytes"), 80) << function;
  }
  for (const auto& [function, cause] : {std::pair{"loops_into_start", "has a jump into"},
                                        {"loops_to_start", "has a jump into"},
                                        {"entered_from_afar", "has a jump into"},
                                        {"counts", "starts with"},
                                        {"too_short", "is too short"}}) {
    record(function);
    EXPECT_THAT(reasons(), HasSubstr(std::string("`") + function + "` " + cause));
  }
}

TEST_F(Pools, MembersAreFoundByAnySpellingAndGetAllTheirArguments) {
  sandbox.must("c++ -g $FIXTURES/allocators/pools.cpp -o p");
  for (const std::string name : {"FreeList::take", "FreeList<64ul>::take", "_ZN8FreeListILm64EE4takeEdmllllll",
                                 "FreeList<64ul>::take(double,unsigned long, long, long, long, long, long, long)"}) {
    EXPECT_EQ(sandbox.must("tinyprof-run --preload --force -o r --pool 'alloc=" + name +
                           ",size=2,free=FreeList::give,block=2' -- ./p"),
              "ok\n");
    EXPECT_EQ(reasons(), "[]");
    EXPECT_EQ(in_pool(name, "tidy", "calls"), 500) << name;
    EXPECT_EQ(in_pool(name, "tidy", "leaked"), 0);
    EXPECT_EQ(in_pool(name, "leaky", "leaked"), 30 * 64);
  }
  EXPECT_EQ(blind_spots_of(sandbox, "--pool alloc=FreeList::take,size=2,free=FreeList::drop,block=2 -- ./p"),
            "unseen_pool ");
  EXPECT_THAT(reasons(), HasSubstr("FreeList<64ul>::drop(char*)"));
}

TEST_F(Pools, AnArgumentThatIsNotWhatItWasSaidToBeIsDeclared) {
  sandbox.must("c++ -pie $FIXTURES/allocators/pools.cpp -o p");
  for (const auto& [arguments, key] : {std::pair{"size=1,block=2", "size="}, {"size=2", "block="}}) {
    const std::string pool = std::string("--pool alloc=FreeList::take,free=FreeList::give,") + arguments;
    EXPECT_EQ(blind_spots_of(sandbox, pool + " -- ./p"), "unseen_pool ");
    EXPECT_THAT(reasons(), HasSubstr(std::string("check ") + key));
  }
}

TEST_F(Pools, AMisspeltFunctionIsAnErrorWithTheNearestName) {
  sandbox.must("c++ $FIXTURES/allocators/pools.cpp -o p");
  const Outcome at_once =
      sandbox.run("tinyprof-run --preload -o r --pool alloc=FreeList::take,size=2,free=FreeList::giv -- ./p");
  EXPECT_EQ(at_once.status, 125);
  EXPECT_EQ(at_once.out, "");
  EXPECT_THAT(at_once.err, HasSubstr("the nearest is `FreeList::give`"));
  // Only at its end is it known that no library or child of a script has the function.
  const Outcome later =
      sandbox.run("tinyprof-run --preload -o r --pool alloc=FreeList::tak,size=2,free=FreeList::give -- env ./p");
  EXPECT_EQ(later.status, 125);
  EXPECT_THAT(later.err, HasSubstr("the nearest is `FreeList::take`"));
}

TEST_F(Pools, GLibsSlicesNeedNoFlag) {
  sandbox.write("slices.c", R"(#include <glib.h>
      void tidy(void) { GList* list = NULL; for (int i = 0; i < 300; ++i) list = g_list_prepend(list, NULL); g_list_free(list); }
      void leaky(void) { for (int i = 0; i < 200; ++i) g_slice_alloc0(24); g_slice_free1(8, g_slice_copy(8, "1234567")); }
      int main(void) { tidy(); leaky(); return glib_minor_version < 76; })");
  sandbox.must("cc -g -w slices.c $(pkg-config --cflags --libs glib-2.0) -o p");
  const bool has_slices = sandbox.run("tinyprof-run --preload -o r -- ./p").status == 1;
  Recording heap(sandbox, "r");
  const auto figure = [&](const char* function, const char* cost) {
    return has_slices ? in_pool("g_slice_alloc", function, cost) : heap.under(function, cost);
  };
  EXPECT_EQ(figure("tidy", "calls"), 300);
  EXPECT_EQ(figure("tidy", "leaked"), 0);
  EXPECT_EQ(figure("leaky", "calls"), 201);
  EXPECT_EQ(figure("leaky", "leaked"), 4800);
}

}  // namespace
}  // namespace tinyprof::test
