// The agent on an older glibc, on a kernel that lacks what newer ones have, and with a loader of another name.
#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shared/elf/dynamic.h"
#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

class OtherSystems : public testing::Test {
 protected:
  // Of each image of `r`, from the least.
  std::string leaked_by_each() {
    return sandbox.must("tinyprof-analyze processes r --format jsonl | jq -sc '[.[].leaked_bytes | values] | sort'");
  }

  Sandbox sandbox;
};

TEST_F(OtherSystems, EveryKindOfChildIsRecordedApartWithoutWipeOnFork) {
  sandbox.must("cc $FIXTURES/portable/without.c -o without; cc -g $FIXTURES/portable/children.c -o children");
  sandbox.must("./without MADV_WIPEONFORK,MADV_REMOVE tinyprof-run --preload -o r -- ./children");
  EXPECT_EQ(Recording(sandbox, "r").overview()["integrity"], "complete");
  EXPECT_EQ(leaked_by_each(), "[100000,7000000,7000000,7000000]\n");
}

TEST_F(OtherSystems, WithNoWayToTellAChildNothingIsRecordedAndTheReportSaysSo) {
  sandbox.must("cc $FIXTURES/portable/without.c -o without; cc -g $FIXTURES/portable/children.c -o children");
  const Outcome outcome =
      sandbox.run("./without MADV_WIPEONFORK,MADV_DONTFORK tinyprof-run --preload -o r -- ./children");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("refuses both MADV_WIPEONFORK and MADV_DONTFORK"));
}

// A limit on address space leaves room for only a few rings at a time.
TEST_F(OtherSystems, RingsAreUsedAgainWhereTheirPagesCannotBeFreed) {
  sandbox.must(R"(cc $FIXTURES/portable/without.c -o without; ulimit -v 1000000
                  ./without MADV_REMOVE tinyprof-run --preload -o r -- sh -c 'for i in $(seq 150); do /bin/true; done')");
  const nlohmann::json overview = Recording(sandbox, "r").overview();
  EXPECT_EQ(overview["integrity"], "complete") << overview["reasons"];
}

TEST_F(OtherSystems, ProcessesAreFoundInTheProcOfAnOuterNamespaceWithoutPidfds) {
  sandbox.must(R"(cc $FIXTURES/portable/without.c -o without; cc -g $FIXTURES/portable/children.c -o children
                  unshare -Urpf ./without pidfd_open tinyprof-run --preload -o r -- ./children)");
  const nlohmann::json overview = Recording(sandbox, "r").overview();
  EXPECT_EQ(overview["leaked_bytes"], 21'100'000);
  EXPECT_GT(overview["lost_bytes"], 21'000'000);  // The scan reads each process through /proc.
}

TEST_F(OtherSystems, ALoaderIsJudgedByItsFileAndNotByItsName) {
  sandbox.must(R"(cc -g -pthread $FIXTURES/hazards/thread_last_moments.c -o usual
                  cp /lib64/ld-linux-x86-64.so.2 ld.so; cp /lib/ld-musl-x86_64.so.1 ld-linux-x86-64.so.2
                  cc -g -pthread $FIXTURES/hazards/thread_last_moments.c -o brewed -Wl,--dynamic-linker=$PWD/ld.so
                  echo 'int main() {}' | musl-gcc -x c - -o disguised -Wl,--dynamic-linker=$PWD/ld-linux-x86-64.so.2)");
  EXPECT_EQ(blind_spots_of(sandbox, "--preload -- ./disguised"), "other_libc ");
  EXPECT_EQ(blind_spots_of(sandbox, "--preload -- ./usual"), "");
  const nlohmann::json usual = Recording(sandbox, "r").overview();
  for (const char* command : {"./brewed", "env ./brewed"}) {
    EXPECT_EQ(blind_spots_of(sandbox, std::string("--preload -- ") + command), "");
  }
  // What the loader allocates for threads is the runtime's, and no leak.
  blind_spots_of(sandbox, "--preload -- ./brewed");
  for (const char* key : {"leaked_bytes", "lost_bytes"}) EXPECT_EQ(Recording(sandbox, "r").overview()[key], usual[key]);
}

TEST_F(OtherSystems, AnOldLibpthreadIsHookedWheneverItIsLoaded) {
  for (const char* flags : {"", " -Wl,--no-as-needed -pthread"}) {
    sandbox.must(std::string(on_glibc_2_31) +
                 "cc -g -shared -fPIC -pthread -DPLUGIN $FIXTURES/portable/late_threads.c -o plugin.so\n"
                 "cc -g $FIXTURES/portable/late_threads.c -o late -ldl" +
                 flags + "\ntinyprof-run --preload --files --force -o r -- ./late");
    EXPECT_EQ(sandbox.must("tinyprof-analyze top r --by leaked --thread worker --format jsonl | "
                           R"(jq -j 'select(.kind == "top_site") | .function, " ", .value')"),
              "worker_leak 12345");
    EXPECT_THAT(sandbox.must("tinyprof-analyze export r --to jsonl -o -"), HasSubstr("/dev/zero"));
  }
}

TEST_F(OtherSystems, PoolsAndUnseenHeapsAreFoundOnAnOldGlibc) {
  sandbox.must(std::string(on_glibc_2_31) + R"(cc -O1 -pthread -DTINYPROF_DISABLE $FIXTURES/names/pools.c -o pools
      cd $FIXTURES/allocators; cc -DENTRY=dlmalloc grow.c bump_allocator.c -o $OLDPWD/grow)");
  EXPECT_EQ(blind_spots_of(sandbox, "-- ./grow 1"), "own_allocator ");
  EXPECT_EQ(blind_spots_of(sandbox, "--pool alloc=take,size=2,free=give,block=2 -- ./pools 100"), "");
  EXPECT_EQ(sandbox.must("tinyprof-analyze top r --pool take --by leaked --format jsonl | jq -s '.[0].total'"),
            "409700\n");
}

TEST_F(OtherSystems, AMappingInAGapBetweenAModulesSegmentsIsNotItsStaticData) {
  sandbox.must(R"(cc -no-pie -Wl,-z,max-page-size=0x200000,-z,noseparate-code $FIXTURES/portable/segment_gap.c -o gap
                  tinyprof-run --preload -o r -- ./gap)");
  EXPECT_EQ(sandbox.must("tinyprof-analyze resident r --at exit --format jsonl | jq -s '.[0].parts.mappings'"),
            "1048576\n");
}

// gVisor links its vDSO at a high address, so the bias wraps round, and an address that lacks it is the larger.
TEST(DynamicSection, IsRelocatedOnlyIfItIsWritableAndTheLoaderHasBeenThere) {
  constexpr uint64_t linked_at = 0xffff'ffff'ff70'0000;
  constexpr uint64_t loaded_at = 0x7f00'0000'0000;
  struct Section {
    uint64_t strings;
    bool read(uint64_t address, Elf64_Dyn& entry) const {
      entry = {address == sizeof entry ? DT_STRTAB : DT_NULL, {strings}};
      return true;
    }
  };
  const auto strings_at = [](uint64_t value, uint32_t flags, uint64_t linked, uint64_t loaded) {
    const Elf64_Phdr segments[] = {{.p_type = PT_LOAD, .p_vaddr = linked, .p_memsz = 0x4000},
                                   {.p_type = PT_DYNAMIC, .p_flags = flags}};
    return elf::read_dynamic(Section{value}, sizeof(Elf64_Dyn), segments, loaded - linked).strings;
  };
  EXPECT_EQ(strings_at(linked_at + 0x200, PF_R, linked_at, loaded_at), loaded_at + 0x200);
  EXPECT_EQ(strings_at(loaded_at + 0x200, PF_R | PF_W, linked_at, loaded_at), loaded_at + 0x200);
  EXPECT_EQ(strings_at(0x200, PF_R | PF_W, 0, loaded_at), loaded_at + 0x200);
  // With a small bias, only the flag can tell.
  EXPECT_EQ(strings_at(0x2000, PF_R, 0, 0x1000), 0x3000);
  EXPECT_EQ(strings_at(0x2000, PF_R | PF_W, 0, 0x1000), 0x2000);
}

}  // namespace
}  // namespace tinyprof::test
