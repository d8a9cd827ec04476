// The names that a recording ends up with.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/sandbox.h"

namespace tinyprof {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST(RecordedNames, ALibraryKeepsItsNamesWhenItIsOverwrittenRenamedOverOrDeleted) {
  for (const std::string id : {"sha1", "none"}) {
    const test::Sandbox box;
    box.write("plugin.c", R"(#include <stdlib.h>
        static void* NAME(void) { return malloc(SIZE); }
        void enter(void) { NAME(); })");
    const std::string folded = box.must("id=" + id + R"(
        for n in 1 2 3; do gcc -g -shared -fPIC -Wl,--build-id=$id -DNAME=version_$n -DSIZE=${n}001 plugin.c -o $n.so; done
        gcc $FIXTURES/names/plugin_host.c -o host; cp 1.so plugin.so
        tinyprof-run --preload -o r -- ./host 'cp 2.so plugin.so' 'mv 3.so plugin.so' 'rm *.so host'
        tinyprof-analyze export r --to folded --cost leaked -o -)");
    EXPECT_THAT(folded, AllOf(HasSubstr("main;enter;version_1 1001\n"), HasSubstr("main;enter;version_2 2001\n"),
                              HasSubstr("main;enter;version_3 3001\n")))
        << id;
  }
}

TEST(RecordedNames, ADebugFolderNamesAStrippedProgramLater) {
  const test::Sandbox box;
  box.must(R"(mkdir -p debug/deep other; g++ -g -O1 -pthread $FIXTURES/names/shop.cpp -o debug/deep/any-name
              g++ -g -O1 -pthread -DROWS=5 $FIXTURES/names/shop.cpp -o other/shop
              strip -o shop debug/deep/any-name; tinyprof-run --preload -o r -- ./shop; rm shop)");
  EXPECT_THAT(box.must("tinyprof-analyze top r --debug-dir other"),
              AllOf(HasSubstr("shop+0x"), Not(HasSubstr("load_rows"))));
  EXPECT_THAT(box.must("tinyprof-analyze top r --debug-dir debug"), ContainsRegex("load_rows\\(\\) +shop.cpp:[0-9]+"));
}

TEST(RecordedNames, DebuginfodNamesAStrippedProgramLater) {
  const test::Sandbox box;
  box.must(R"(g++ -g -O2 $FIXTURES/names/inlined.cpp -o whole; strip whole -o shop
              folder=server/buildid/$(readelf -n shop | awk '/Build ID/ { print $3 }')
              mkdir -p $folder; mv whole $folder/debuginfo; tinyprof-run --preload -o r -- ./shop)");
  const std::string top = "DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache tinyprof-analyze top r";
  EXPECT_THAT(box.must(top + " --by leaked"), AllOf(HasSubstr("shop+0x"), HasSubstr("or --debuginfod adds names")));
  EXPECT_THAT(box.must(top + " --by leaked --debuginfod"),
              AllOf(ContainsRegex("grow\\(int\\) +inlined.cpp:18"), HasSubstr("top r --debuginfod")));
  EXPECT_THAT(box.run("DEBUGINFOD_URLS= tinyprof-analyze top r --debuginfod").err, HasSubstr("needs a server"));
}

TEST(RecordedNames, APackageInADebugFolderAddsTheInlinedFramesLater) {
  const test::Sandbox box;
  box.must(R"(mkdir debug; g++ -gdwarf-4 -gsplit-dwarf -O2 $FIXTURES/names/inlined.cpp -o shop
              dwp *.dwo -o debug/any-name; rm *.dwo; cp shop debug; tinyprof-run --preload -o r -- ./shop)");
  EXPECT_THAT(box.must("tinyprof-analyze top r --by leaked"), Not(HasSubstr("fill")));
  EXPECT_THAT(box.must("tinyprof-analyze top r --by leaked --debug-dir debug"),
              ContainsRegex("fill\\(int\\) +inlined.cpp:22"));
}

TEST(RecordedNames, ADebugFolderNamesAProgramThatHasNoBuildId) {
  const test::Sandbox box;
  box.must(R"(mkdir whole linked; g++ -g -O1 -pthread -Wl,--build-id=none $FIXTURES/names/shop.cpp -o whole/any-name
              objcopy --only-keep-debug whole/any-name linked/shop.debug
              objcopy --strip-all --add-gnu-debuglink=linked/shop.debug whole/any-name shop
              tinyprof-run --preload -o r -- ./shop; rm shop)");
  for (const std::string folder : {"whole", "linked"}) {
    EXPECT_THAT(box.must("tinyprof-analyze top r --debug-dir " + folder),
                ContainsRegex("load_rows\\(\\) +shop.cpp:[0-9]+"));
  }
}

TEST(RecordedNames, ADebugFolderThatCannotNameAModuleWithNoBuildIdSaysSo) {
  const test::Sandbox box;
  box.must(R"(mkdir other; g++ -g -O1 -pthread -Wl,--build-id=none -DROWS=5 $FIXTURES/names/shop.cpp -o other/shop
              g++ -s -O1 -pthread -Wl,--build-id=none $FIXTURES/names/shop.cpp -o shop
              tinyprof-run --preload -o r -- ./shop)");
  const test::Outcome outcome = box.run("tinyprof-analyze top r --debug-dir other");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("shop+0x"), Not(HasSubstr("load_rows"))));
  EXPECT_THAT(outcome.err, ContainsRegex("--debug-dir is of no use for .*shop: it has no build id"));
}

TEST(RecordedNames, AStackGoesThroughCodeWithVersion4Cies) {
  const test::Sandbox box;
  EXPECT_THAT(
      box.must(R"(g++ -O2 -fno-optimize-sibling-calls -Wa,--gdwarf-cie-version=4 $FIXTURES/names/inlined.cpp -o p
                          tinyprof-run --preload -o r -- ./p
                          tinyprof-analyze export r --to folded --cost leaked -o -)"),
      HasSubstr(";main;shop::checkout(int);report(unsigned long) 8\n"));
}

TEST(RecordedNames, GeneratedCodeIsNamedFromItsPerfMap) {
  const test::Sandbox box;
  box.write("jit.c", R"(#include <stdio.h>
      #include <stdlib.h>
      #include <string.h>
      #include <sys/mman.h>
      #include <unistd.h>
      int main(void) {
        const char push_call_pop_return[] = "\x50\xff\xd6\x59\xc3";
        void* code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, push_call_pop_return, 5);
        ((void (*)(size_t, void*))code)(4321, malloc);
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        fprintf(fopen(path, "w"), "%lx 5 JS:*parse app.js:3\n", (unsigned long)code);
        puts(path);
      })");
  EXPECT_THAT(box.must(R"sh(gcc jit.c -o jit; rm "$(tinyprof-run --preload -o r -- ./jit)"
                          tinyprof-analyze export r --to folded --cost leaked -o -)sh"),
              HasSubstr(";main;parse 4321\n"));
}

TEST(RecordedNames, AnAllocatorUnderAnotherNameIsABlindSpot) {
  const test::Sandbox box;
  const auto verdict = [&](const std::string& source, const std::string& flags) {
    box.write("program.c", source + "\nint main(void) {}");
    return box.run("gcc program.c -o program " + flags +
                   "; tinyprof-run --preload --force -o r -- ./program; tinyprof-analyze validate r");
  };
  EXPECT_THAT(verdict("char heap[1 << 20]; void* _rjem_malloc(void) { return heap; }", "").out, HasSubstr("jemalloc"));
  EXPECT_THAT(verdict(R"(const char text[] = "mimalloc: warning: ";)", "-s").out, HasSubstr("mimalloc"));
  EXPECT_EQ(verdict("void je_malloc_like(void) {}", "").status, 0);
}

}  // namespace
}  // namespace tinyprof
