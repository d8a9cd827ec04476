// Allocators' own entry points, and heaps that no hook sees. The right figures are the fixtures' own arithmetic.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

void expect_every_entry_point_exact(const std::string& flags, const std::string& environment,
                                    const std::string& argument, const std::string& libraries = "") {
  SCOPED_TRACE(flags + environment + argument);
  const Sandbox sandbox;
  const std::string command = "env " + environment + " ./every " + argument;
  const std::string native =
      sandbox.must("cc -g $FIXTURES/allocators/every_entry_point.c -o every " + libraries + "; echo | " + command);
  // Without a seed, even --sample 1 would pass over a block of 5 bytes in one run of 150.
  EXPECT_EQ(sandbox.must("echo | TINYPROF_SAMPLE_SEED=1 tinyprof-run --preload -o r " + flags + " -- " + command),
            native);
  Recording recording(sandbox, "r");
  EXPECT_THAT(native, testing::EndsWith("\n" + std::to_string(recording.under("call_all", "calls")) + " " +
                                        std::to_string(recording.under("call_all", "leaked")) + "\n"));
  EXPECT_EQ(recording.overview()["integrity"], "complete");
}

TEST(EntryPoints, EachIsOneExactOperationAndNoneAppearsThatWasNotThere) {
  for (const char* library : {"", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"}) {
    expect_every_entry_point_exact("", std::string("LD_PRELOAD=") + library, "");
  }
}

TEST(EntryPoints, ThoseOfAnAllocatorThatIsOpenedLaterAreHookedToo) {
  expect_every_entry_point_exact("", "", "libmimalloc.so");
  expect_every_entry_point_exact("", "", "libtcmalloc_minimal.so.4");
}

// At this interval, every block of the fixture is sampled and has the weight 1.
TEST(EntryPoints, TheyAreSampled) { expect_every_entry_point_exact("--sample 1", "", "libmimalloc.so"); }

// Rust's libLLVM is such a library: BOLT has moved its program headers, and it exports the operators.
TEST(EntryPoints, ALibraryWithItsProgramHeadersAtTheEndIsKnownLikeAnyOther) {
  const Sandbox sandbox;
  sandbox.write("move.py", R"(import struct
elf = bytearray(open("libown.so", "rb").read())
(offset,), (count,) = struct.unpack_from("Q", elf, 32), struct.unpack_from("H", elf, 56)
struct.pack_into("Q", elf, 32, len(elf))
open("libown.so", "wb").write(elf + elf[offset:offset + 56 * count]))");
  sandbox.write("own.cpp", R"(#include <cstdlib>
void* operator new(size_t size) { return malloc(size); }
void operator delete(void* block) noexcept { free(block); }
extern "C" void leak() { for (int i = 0; i < 100; ++i) { operator delete(operator new(50)); operator new(1000); } })");
  sandbox.must(R"(c++ -g -w -shared -fPIC own.cpp -o libown.so; python3 move.py
echo 'void leak(void); int main(void) { leak(); }' | cc -xc - -o p -L. -lown -Wl,-rpath,.
tinyprof-run --preload -o r -- ./p)");
  Recording recording(sandbox, "r");
  EXPECT_EQ(recording.under("leak", "calls"), 200);
  EXPECT_EQ(recording.under("leak", "leaked"), 100'000);
  EXPECT_EQ(recording.overview()["integrity"], "complete");
}

TEST(EntryPoints, AnExecutableMayBuildItsOperatorsOnThem) {
  const Sandbox sandbox;
  const auto expect_exact = [&](const std::string& flags, const std::string& argument) {
    std::string output = sandbox.must("c++ -O1 -g $FIXTURES/allocators/replaced_new.cpp -o p " + flags +
                                      "; tinyprof-run --preload --force -o r -- ./p " + argument);
    Recording recording(sandbox, "r");
    EXPECT_EQ(recording.under("leak", "calls"), 3000) << flags;
    EXPECT_EQ(recording.under("leak", "leaked"), 2'300'000);
    EXPECT_EQ(recording.overview()["integrity"], "complete");
    return output;
  };
  expect_exact("-DNEW=mi_new -DDELETE=mi_free -lmimalloc", "");
  // Debian's mimalloc aborts where tcmalloc throws.
  EXPECT_EQ(expect_exact("-DNEW=tc_new -DDELETE=tc_delete -l:libtcmalloc_minimal.so.4", "fail"), "caught\n");
}

TEST(EntryPoints, DestroyingAWholeHeapIsABlindSpot) {
  const Sandbox sandbox;
  sandbox.write("mi.c", R"(#include <mimalloc.h>
      int main() { mi_heap_t* heap = mi_heap_new(); if (mi_heap_malloc(heap, 99)) mi_heap_destroy(heap); })");
  sandbox.write("je.c", R"(#include <jemalloc/jemalloc.h>
      #include <stdio.h>
      int main() { unsigned n; size_t size = sizeof n; mallctl("arenas.create", &n, &size, 0, 0);
                   char name[99]; sprintf(name, "arena.%u.reset", n); return mallctl(name, 0, 0, 0, 0); })");
  sandbox.must("cc mi.c -lmimalloc -o mi; cc je.c -ljemalloc -o je");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./mi"), "heap_destroyed ");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./je"), "heap_destroyed ");
}

TEST(BlindSpots, TheManualListsEveryCode) {
  const Sandbox sandbox;
  const std::string page = sandbox.must("cat $SOURCE/docs/limits.md");
  std::istringstream codes(
      sandbox.must(R"sh(grep -ohP '(\{|code\[\] = )"\K[a-z_]+(?="[,;])' $SOURCE/runner/blind_spots/descriptions.*)sh"));
  int count = 0;
  for (std::string code; codes >> code; ++count) EXPECT_THAT(page, HasSubstr("`" + code + "`"));
  EXPECT_GT(count, 20);
}

TEST(EntryPoints, ThoseOfABuiltInAllocatorAreHookedToo) {
  for (const char* flags : {"", "--sample 1"}) {
    expect_every_entry_point_exact(flags, "", "", "-rdynamic -ljemalloc_pic -lm");
  }
  expect_every_entry_point_exact("", "", "", "-rdynamic -l:libtcmalloc_minimal.a -lstdc++ -lm");
}

class UnseenHeap : public testing::Test {
 protected:
  // Builds `grow` to call `entry`, and bump_allocator.c as a library that it needs.
  void build(const std::string& entry, const std::string& library_flags) const {
    sandbox.must(
        "cc -shared -fPIC -fno-builtin $FIXTURES/allocators/bump_allocator.c -o libbump.so " + library_flags +
        "\ncc -g -fno-builtin $FIXTURES/allocators/grow.c -o grow -Wl,--no-as-needed ./libbump.so -DENTRY=" + entry);
  }

  Sandbox sandbox;
};

TEST_F(UnseenHeap, AnUnknownEntryPointIsDeclaredHoweverItsMemoryWasMapped) {
  for (const char* how : {"", "-DCHUNK='(1<<30)'", "-DCHUNK='(1<<30)' -DAT_START"}) {
    build("take_quickly", std::string("-O2 -s -DENTRY=take_quickly -DSERVES_MALLOC ") + how);
    EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 20"), "unseen_heap ") << how;
    EXPECT_THAT(Recording(sandbox, "r").overview()["reasons"].dump(), HasSubstr("an allocator in libbump.so"));
    EXPECT_EQ(blind_spots_of(sandbox, "--sample 16K -- ./grow 40"), "unseen_heap ") << how;
    EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 1"), "") << how;
  }
}

TEST_F(UnseenHeap, RecordedBlocksTablesAndPlainMappingsAreNot) {
  for (const char* entry : {"malloc", "plain"}) {
    build(entry, "-DENTRY=take_quickly -DSERVES_MALLOC -DCHUNK='(1<<30)' -DAT_START");
    EXPECT_EQ(blind_spots_of(sandbox, "--sample 512K -- ./grow 20"), "") << entry;
    EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 20"), "") << entry;
  }
  // The library's own strdup has copied "20".
  EXPECT_EQ(Recording(sandbox, "r").in("main", "leaked"), 3 + 100);
  // tcmalloc stands in for mmap itself.
  EXPECT_EQ(blind_spots_of(sandbox, "--env LD_PRELOAD=libtcmalloc_minimal.so.4 -- ./grow 20"), "");
}

TEST_F(UnseenHeap, ASecondAllocatorIsDeclaredInALibraryOrInTheExecutable) {
  build("bump_alloc", "-O2 -s -DENTRY=bump_alloc");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 20"), "unseen_heap ");
  sandbox.must("cc -g -fno-builtin -DENTRY=bump_malloc $FIXTURES/allocators/{grow,bump_allocator}.c -o grow");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 20"), "unseen_heap ");
}

TEST_F(UnseenHeap, ARuntimesHeapIsNot) {
  EXPECT_EQ(blind_spots_of(sandbox, "--sample 512K -- /usr/bin/python3 -c 'a = [(n, n) for n in range(400000)]'"), "");
  EXPECT_EQ(blind_spots_of(sandbox, "--sample 512K -- node -e 'a = Array.from({length: 1e6}, (_, n) => [n])'"), "");
}

TEST_F(UnseenHeap, NorAreACollectorsHeapAndAMappedBufferWhateverTheyAreCalled) {
  for (const std::string entry : {"gc_malloc", "buffer_realloc"}) {
    sandbox.must("cc -g -fno-builtin $FIXTURES/allocators/{grow,bump_allocator}.c -o grow -DENTRY=" + entry);
    EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 20"), "") << entry;
  }
  // As CPython's module mmap, it allocates and frees only inside itself.
  build("open_buffer", "-DENTRY=open_buffer -Dtake=object_alloc");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 20"), "");
}

TEST_F(UnseenHeap, AnAllocatorsNameInTheExecutableCountsOnlyWithAHeapOfItsOwn) {
  sandbox.write("wrapper.c", "#include <stdlib.h>\nvoid* dlmalloc(size_t size) { return malloc(size); }");
  sandbox.write("array.c", "static char heap[2 << 20], *at = heap; void* dlmalloc(long n) { return (at += n) - n; }");
  const auto spots_with = [&](const std::string& source) {
    sandbox.must("cc -DENTRY=dlmalloc $FIXTURES/allocators/grow.c -o grow " + source);
    return blind_spots_of(sandbox, "-- ./grow 1");
  };
  EXPECT_EQ(spots_with("wrapper.c"), "");
  EXPECT_EQ(spots_with("array.c"), "own_allocator ");
  EXPECT_EQ(spots_with("$FIXTURES/allocators/bump_allocator.c"), "own_allocator ");
}

}  // namespace
}  // namespace tinyprof::test
