// Whether the compiler has inlined a function that is to be hooked.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "shared/symbols/module.h"
#include "tests/support/sandbox.h"

namespace tinyprof::symbols {
namespace {

class InlinedCopies : public testing::Test {
 protected:
  void compile(const std::string& compiler, const std::string& source) {
    box.must(
        fmt::format("for unit in POOL USER; do {} -O2 -fPIE -D$unit -c $FIXTURES/names/{} -o $unit.o || exit; done",
                    compiler, source));
  }

  void link(const std::string& linker) {
    box.must(linker + " -O2 -pie POOL.o USER.o -o program && nm -S --defined-only program >symbols");
  }

  void build(const std::string& compiler, const std::string& source = "inlined_pool.c") {
    compile(compiler, source);
    link(compiler + (compiler.starts_with("clang") ? " -fuse-ld=lld" : ""));
  }

  // As nm gives it.
  [[nodiscard]] Span code_of(const std::string& symbol) const {
    std::istringstream lines(box.read("symbols"));
    for (std::string line; std::getline(lines, line);) {
      if (!line.ends_with(" " + symbol)) continue;
      const uint64_t start = std::stoull(line, nullptr, 16);
      return {start, start + std::stoull(line.substr(line.find(' ')), nullptr, 16)};
    }
    throw std::runtime_error("no symbol " + symbol);
  }

  [[nodiscard]] std::string copy_of(const std::vector<std::string>& symbols = {"pool_get", "pool_get_zeroed"}) const {
    std::vector<Span> hooked(symbols.size());
    std::ranges::transform(symbols, hooked.begin(), [&](const std::string& symbol) { return code_of(symbol); });
    DebugFiles debug_files;
    const auto copy = Module(std::make_unique<ElfFile>(box.path() / "program")).inlined_copy(hooked, debug_files);
    return copy ? copy->function + " in " + copy->into : "none";
  }

  test::Sandbox box;
};

TEST_F(InlinedCopies, ACopyCountsUnlessItIsInAHookedFunction) {
  for (const std::string compiler : {"gcc -g", "gcc -gdwarf-4", "gcc -g -gsplit-dwarf", "clang -g"}) {
    build(compiler + " -DCALLER -DDIRECT");
    EXPECT_EQ(copy_of(), "pool_get in neighbour") << compiler;
    EXPECT_EQ(copy_of({"pool_get", "neighbour"}), "pool_get in pool_get_zeroed") << compiler;
    EXPECT_EQ(copy_of({"pool_get", "pool_get_zeroed", "neighbour"}), "none") << compiler;
    EXPECT_EQ(copy_of({"pool_get_zeroed"}), "none") << compiler;
  }
}

TEST_F(InlinedCopies, LinkTimeOptimisationCopiesIntoOtherUnits) {
  for (const std::string compiler :
       {"gcc -g -flto", "gcc -g -flto -flto-partition=max", "clang -g -flto", "clang -g -flto=thin"}) {
    build(compiler + " -DDIRECT");
    EXPECT_EQ(copy_of(), "pool_get in stranger") << compiler;
    EXPECT_EQ(copy_of({"pool_get", "pool_get_zeroed", "stranger"}), "none") << compiler;
  }
}

TEST_F(InlinedCopies, ThinLtoCopiesAFunctionThatItsOwnUnitNeverInlines) {
  build("clang -g -flto=thin -DDIRECT -DALONE");
  EXPECT_EQ(copy_of({"pool_get"}), "pool_get in stranger");
}

TEST_F(InlinedCopies, APieceOfAHookedFunctionIsThatFunction) {
  build("gcc -g -DPIECES");
  ASSERT_NE(code_of("pool_get_checked.part.0").size(), 0U);
  EXPECT_EQ(copy_of({"pool_get", "pool_get_zeroed", "pool_get_twice"}), "pool_get in pool_get_checked");
  EXPECT_EQ(copy_of({"pool_get", "pool_get_zeroed", "pool_get_twice", "pool_get_checked"}), "none");
}

TEST_F(InlinedCopies, MembersAndOperatorsAreToldFromTheirOverloads) {
  for (const char* compiler :
       {"g++ -g", "g++ -g -ffunction-sections", "g++ -g -flto", "clang++ -g", "clang++ -g -flto"}) {
    build(compiler, "inlined_members.cpp");
    EXPECT_EQ(copy_of({"_ZN4shop4Pool4giveEPc"}), "shop::Pool::give(char*) in gives(char*)") << compiler;
    EXPECT_EQ(copy_of({"_ZN4shop4Pool4takeEj"}), "shop::Pool::take(unsigned int) in takes(shop::Pool&)") << compiler;
    EXPECT_EQ(copy_of({"_Znwm"}), "operator new(unsigned long) in makes()") << compiler;
    EXPECT_EQ(copy_of({"_Znam"}), "operator new[](unsigned long) in makes_array()") << compiler;
    EXPECT_EQ(copy_of({"_ZnwmRN4shop4PoolE"}), "none") << compiler;
  }
}

TEST_F(InlinedCopies, DroppedCodeDoesNotCount) {
  for (const std::string compiler : {"gcc", "clang"}) {
    compile(compiler + " -g -DCALLER", "inlined_pool.c");
    for (const std::string linker : {"bfd", "gold", "lld"}) {
      link("gcc -Wl,--gc-sections -fuse-ld=" + linker);
      EXPECT_EQ(copy_of(), "none") << compiler << ", " << linker;
    }
  }
}

TEST_F(InlinedCopies, ASeparateDebugFileWillDo) {
  build("gcc -g -DCALLER");
  box.must("objcopy --only-keep-debug program program.debug && objcopy -S --add-gnu-debuglink=program.debug program");
  EXPECT_EQ(copy_of(), "pool_get in neighbour");
  box.must("rm program.debug");
  EXPECT_EQ(copy_of(), "none");
}

TEST_F(InlinedCopies, DamagedDwarfIsNoError) {
  build("gcc -g -flto -DDIRECT");
  const std::string whole = box.read("program");
  const ElfFile elf(box.path() / "program");
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    const Section& section = *elf.find(round % 2 == 0 ? ".debug_info" : ".debug_abbrev");
    std::string damaged = whole;
    for (int i = 0; i < 2; ++i) damaged[section.offset + random() % section.size] = static_cast<char>(random());
    box.write("program", damaged);
    EXPECT_NO_THROW(std::ignore = copy_of()) << round;
  }
}

}  // namespace
}  // namespace tinyprof::symbols
