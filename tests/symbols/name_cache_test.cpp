// The names that the runner keeps from one run for the next.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/sandbox.h"

namespace tinyprof {
namespace {

class NamesInCache : public testing::Test {
 protected:
  // Any build has the same id, and enough DWARF to be cached.
  void build(const std::string& function) const {
    box.must("{ echo '#include <stdlib.h>'; seq -f 'struct type_%.0f { int member; };' 8000; echo 'void* " + function +
             R"((void) { return malloc(1234); } int main(void) { )" + function + R"((); }'; } >program.c
             cc -g -fno-eliminate-unused-debug-types -Wl,--build-id=0x0123456789abcdef program.c -o program)");
  }

  [[nodiscard]] std::string stacks(const std::string& cache = "$PWD/cache") const {
    return box.must("XDG_CACHE_HOME=" + cache + R"( tinyprof-run --preload --quiet --force -o r -- ./program 2>&1
                    tinyprof-analyze export r --to folded --cost leaked -o -)");
  }

  [[nodiscard]] std::string version_of_file() const { return box.must("stat -c '%i %y' " + file); }

  const std::string file = "cache/tinyprof/names/0123456789abcdef";
  const test::Sandbox box;
};

TEST_F(NamesInCache, ASecondRunFindsThemAllThere) {
  build("first");
  const std::string cold = stacks();
  EXPECT_THAT(cold, testing::EndsWith("main;first 1234\n"));
  const std::string written = version_of_file();
  EXPECT_EQ(stacks(), cold);
  EXPECT_EQ(version_of_file(), written);
  EXPECT_EQ(box.must("stat -c %a cache/tinyprof/names " + file), "700\n600\n");
}

TEST_F(NamesInCache, AFileThatIsDamagedOrCannotBeMadeChangesNoName) {
  build("first");
  const std::string cold = stacks();
  for (const std::string damage : {"sed -i s/first/wrong/", "truncate -s -1", "truncate -s 5", "truncate -s 0",
                                   "truncate -s 1G", "f() { rm $1; mkfifo $1; }; f"}) {
    box.must(damage + " " + file);
    EXPECT_EQ(stacks(), cold) << damage;
    box.must("grep -q first " + file);
  }
  EXPECT_EQ(stacks("/dev/null"), cold);
}

TEST_F(NamesInCache, AnotherFileWithTheSameBuildIdHasItsOwn) {
  build("first");
  EXPECT_THAT(stacks(), testing::EndsWith("main;first 1234\n"));
  build("other");
  EXPECT_THAT(stacks(), testing::EndsWith("main;other 1234\n"));
}

}  // namespace
}  // namespace tinyprof
