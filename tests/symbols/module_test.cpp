// Names from ELF files in each form that compilers and packagers leave them in.
#include "shared/symbols/module.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "shared/symbols/demangle.h"
#include "shared/symbols/perf_map.h"
#include "tests/support/sandbox.h"

namespace tinyprof::symbols {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class InlinedProgram : public testing::Test {
 protected:
  void build(const std::string& compiler, const std::string& afterwards = "true") {
    const std::string steps =
        " -O2 -fPIE -pie $FIXTURES/names/inlined.cpp -o program && " + afterwards + " && ./program";
    address = std::stoull(box.must(compiler + steps), nullptr, 16);
  }

  [[nodiscard]] std::vector<std::string> names(Module& module) const {
    DebugFiles debug_files;
    std::vector<std::string> texts;
    for (const ledger::SourceFrame& frame : module.frames_at(address, debug_files)) {
      texts.push_back(fmt::format("{} {}:{}", frame.function, frame.file, frame.line));
    }
    return texts;
  }

  [[nodiscard]] Module open() const { return Module(std::make_unique<ElfFile>(box.path() / "program")); }

  [[nodiscard]] std::vector<std::string> names() const {
    Module module = open();
    return names(module);
  }

  // From the comments that mark the fixture's lines.
  [[nodiscard]] std::vector<std::string> expected() const {
    const auto at = [&](const std::string& mark) {
      return box.must("grep -Hn '// " + mark + "$' $FIXTURES/names/inlined.cpp | cut -d: -f1,2 | tr -d '\\n'");
    };
    return {"shop::Basket<long>::grow(int) " + at("grow"), "shop::fill(int) " + at("fill"),
            "shop::checkout(int) " + at("checkout")};
  }

  void expect_a_name_despite_damage(const std::string& file, const std::vector<const char*>& sections) const {
    const std::string whole = box.read(file);
    const ElfFile elf(box.path() / file);
    std::mt19937 random(7);
    for (size_t round = 0; round < 50 * sections.size(); ++round) {
      const Section& section = *elf.find(sections[round % sections.size()]);
      std::string damaged = whole;
      for (int i = 0; i < 4; ++i) damaged[section.offset + random() % section.size] = static_cast<char>(random());
      box.write(file, damaged);
      EXPECT_THAT(names(), testing::Not(IsEmpty())) << round;
    }
  }

  test::Sandbox box;
  uint64_t address = 0;
};

TEST_F(InlinedProgram, EveryFormOfDwarfGivesTheInlinedFramesAndTheirLines) {
  for (const char* compiler : {"g++ -g", "g++ -gdwarf-4", "g++ -g -gz", "g++ -g -flto", "g++ -g -gsplit-dwarf",
                               "g++ -g -gz=zlib-gnu", "clang++ -g", "clang++ -gdwarf-4"}) {
    build(compiler);
    EXPECT_EQ(names(), expected()) << compiler;
  }
  build("g++ -g", "objcopy --compress-debug-sections=zstd program");
  EXPECT_EQ(names(), expected());
}

// No test packs GCC's DWARF 5: llvm-dwp never ends on some of it.
TEST_F(InlinedProgram, APackageOfSplitUnitsGivesTheInlinedFrames) {
  // The unit that matters is the second, so that none of its contributions is at offset 0.
  box.write("first.cpp", "int first(int count) { return count + 1; }");
  for (const auto& [compiler, packer] : {std::pair{"g++ -gdwarf-4", "dwp"},
                                         {"clang++ -gdwarf-4 -fsplit-dwarf-inlining", "llvm-dwp-19"},
                                         {"clang++ -gdwarf-5 -gz", "llvm-dwp-19"}}) {
    build(fmt::format("{} -g -gsplit-dwarf first.cpp", compiler),
          fmt::format("{} *first.dwo *inlined.dwo -o program.dwp && rm *.dwo", packer));
    EXPECT_EQ(names(), expected()) << compiler;
  }
  box.must(R"(mkdir .debug; objcopy --only-keep-debug program .debug/program.debug; mv program.dwp .debug
              objcopy --strip-all --add-gnu-debuglink=.debug/program.debug program)");
  EXPECT_EQ(names(), expected());
}

TEST_F(InlinedProgram, ADwoFileIsFoundUnderARelativeFolder) {
  address = std::stoull(box.must(R"(mkdir -p build/objects bin; top=$PWD; cd build
      g++ -g -gsplit-dwarf -O2 -fPIE -fdebug-prefix-map=$top=. -c $FIXTURES/names/inlined.cpp -o objects/inlined.o
      g++ -pie objects/inlined.o -o ../bin/real; ln -s bin/real ../program; ../program)"),
                        nullptr, 16);
  EXPECT_EQ(names(), expected());
}

TEST_F(InlinedProgram, TheSplitUnitOfAnotherBuildIsNotUsed) {
  // Clang gives the last two the id of the unchanged source.
  for (const auto& [compiler, edit] : {std::pair{"g++ -gdwarf-4", "s/fill/impostor/"},
                                       {"clang++", "s/(count . sizeof/(count % 7 * sizeof/"},
                                       {"clang++", "1G"}}) {
    box.must(
        fmt::format("cp $FIXTURES/names/inlined.cpp p.cpp; compile='{} -g -gsplit-dwarf -O2 -fPIE -c p.cpp';"
                    "$compile; g++ -pie p.o -o program; sed -i '{}' p.cpp; $compile",
                    compiler, edit));
    address = std::stoull(box.must("./program"), nullptr, 16);
    EXPECT_THAT(names(), ElementsAre(testing::StartsWith("shop::checkout(int) "))) << edit;
    box.must("llvm-dwp-19 p.dwo -o program.dwp; rm p.dwo");
    EXPECT_THAT(names(), ElementsAre(testing::StartsWith("shop::checkout(int) "))) << edit;
    box.must("rm program.dwp");
  }
}

TEST_F(InlinedProgram, ADamagedPackageStillLeavesAName) {
  build("clang++ -g -gsplit-dwarf", "llvm-dwp-19 *.dwo -o program.dwp && rm *.dwo");
  expect_a_name_despite_damage("program.dwp",
                               {".debug_cu_index", ".debug_info.dwo", ".debug_abbrev.dwo", ".debug_str_offsets.dwo"});
}

TEST_F(InlinedProgram, WhatDwzSharesIsReadFromTheRightFileOnly) {
  for (const char* form : {"", "--dwarf-5"}) {
    for (const char* name : {"shared/common", "$PWD/shared/common"}) {
      build("g++ -g", fmt::format("mkdir -p shared && cp program twin && dwz {} -m shared/common -M {} program twin",
                                  form, name));
      EXPECT_EQ(names(), expected()) << form << name;
    }
    box.must(fmt::format("g++ -g -O2 -Dfill=fall $FIXTURES/names/inlined.cpp -o a; cp a b; dwz {} -m shared/common a b",
                         form));
    EXPECT_THAT(names(), testing::AllOf(testing::Not(testing::Contains(testing::HasSubstr("fall"))),
                                        testing::Contains(testing::StartsWith("shop::checkout(int) "))))
        << form;
  }
}

TEST_F(InlinedProgram, MiniDebugInfoAddsToTheExportedSymbols) {
  build("g++ -Wl,--export-dynamic-symbol=main", "$FIXTURES/names/mini-debug-info program");
  EXPECT_THAT(names(), ElementsAre("shop::checkout(int) :0"));
  address = std::stoull(box.must("nm -D program | grep ' main$'"), nullptr, 16);
  EXPECT_THAT(names(), ElementsAre("main :0"));

  expect_a_name_despite_damage("program", {".gnu_debugdata"});
}

TEST_F(InlinedProgram, MiniDebugInfoThatExpandsWithoutReasonIsIgnored) {
  build("g++",
        "(cat program; head -c 20M /dev/zero) | xz -0 > data && objcopy -S --add-section .gnu_debugdata=data program");
  EXPECT_THAT(names(), IsEmpty());
}

TEST_F(InlinedProgram, ADebugLinkIsFollowedOnlyToTheSameBuild) {
  for (const std::string id : {"sha1", "none"}) {
    build("g++ -g -Wl,--build-id=" + id,
          "objcopy --only-keep-debug --compress-debug-sections program program.debug && "
          "objcopy --strip-all --add-gnu-debuglink=program.debug program");
    EXPECT_EQ(names(), expected()) << id;
    box.must("g++ -g -O1 $FIXTURES/names/inlined.cpp -o program.debug -Wl,--build-id=" + id);
    EXPECT_THAT(names(), IsEmpty()) << id;
  }
}

TEST_F(InlinedProgram, WithNoBuildIdChecksumsFindTheDebugFileOfTheSameBuild) {
  build("g++ -g -Wl,--build-id=none", R"(mkdir whole linked other && cp program whole/any-name &&
      g++ -g -O1 -Wl,--build-id=none $FIXTURES/names/inlined.cpp -o other/program.debug &&
      objcopy --only-keep-debug program linked/program.debug &&
      objcopy --strip-all --add-gnu-debuglink=linked/program.debug program)");
  ledger::ModuleNote note;
  open().add_checksums(note);
  note = ledger::from_note<ledger::ModuleNote>(ledger::to_note(note));
  const auto find_in = [&](const char* folder) {
    return DebugFiles({box.path() / folder}).by_checksums({note.debug_link_crc, note.code_crc});
  };
  EXPECT_FALSE(find_in("other"));
  for (const char* folder : {"whole", "linked"}) {
    auto elf = find_in(folder);
    ASSERT_TRUE(elf) << folder;
    Module module(std::move(elf));
    EXPECT_EQ(names(module), expected()) << folder;
  }
}

TEST_F(InlinedProgram, WithoutDwarfTheSymbolNamesIt) {
  build("g++");
  EXPECT_THAT(names(), ElementsAre("shop::checkout(int) :0"));
}

TEST_F(InlinedProgram, TheNearestExportedSymbolIsNoName) {
  build("g++ -s -Wl,--export-dynamic-symbol=_Z6reportm,--export-dynamic-symbol=main");
  EXPECT_THAT(names(), IsEmpty());
}

TEST_F(InlinedProgram, ADeletedFileKeepsItsNames) {
  build("g++ -g");
  Module module = open();
  module.file().close_descriptor();
  box.must("rm program");
  EXPECT_EQ(names(module), expected());
}

TEST_F(InlinedProgram, AnOverwrittenFileGivesItsOwnNamesOrNone) {
  build("g++ -g");
  Module copied = open();
  copied.copy_tables();
  Module late = open();
  late.file().close_descriptor();
  box.must("g++ -g -O2 -Dcheckout=impostor $FIXTURES/names/inlined.cpp -o other && cp other program");
  EXPECT_EQ(names(copied), expected());
  EXPECT_THAT(names(late), IsEmpty());
}

TEST_F(InlinedProgram, DamagedDwarfStillLeavesAName) {
  build("g++ -g");
  expect_a_name_despite_damage("program", {".debug_info", ".debug_abbrev", ".debug_line", ".debug_aranges"});
}

// A unit whose code is one section has range lists that are relative to its start, which only the skeleton has.
TEST(SplitDwarf, EveryAddressHasTheFramesOfAnOrdinaryBuild) {
  const test::Sandbox box;
  for (const std::string compiler : {"gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5"}) {
    box.must("compile='" + compiler + R"( -g -O2 -fPIC -c '$FIXTURES/names/interleaved.c
        $compile -Dsum=first -o a.o; $compile -o b.o; gcc -shared a.o b.o -o ordinary
        $compile -gsplit-dwarf -Dsum=first -o a.o; $compile -gsplit-dwarf -o b.o; gcc -shared a.o b.o -o split)");
    if (compiler != "gcc -gdwarf-5") box.must("llvm-dwp-19 a.dwo b.dwo -o split.dwp; rm *.dwo");
    DebugFiles debug_files;
    Module ordinary(std::make_unique<ElfFile>(box.path() / "ordinary"));
    Module split(std::make_unique<ElfFile>(box.path() / "split"));
    const Section& text = *ordinary.elf().find(".text");
    size_t deepest = 0;
    for (uint64_t address = text.address; address < text.address + text.size; ++address) {
      ASSERT_EQ(split.frames_at(address, debug_files), ordinary.frames_at(address, debug_files)) << compiler;
      deepest = std::max(deepest, split.frames_at(address, debug_files).size());
    }
    EXPECT_EQ(deepest, 3U) << compiler;
  }
}

TEST(Demangling, CopiesOfAFunctionHaveItsName) {
  EXPECT_EQ(function_name("_ZN4shop8checkoutEi.isra.0.cold"), "shop::checkout(int)");
  EXPECT_EQ(function_name("parse.part.0"), "parse");
  EXPECT_EQ(function_name("fopen@@GLIBC_2.2.5"), "fopen");
  EXPECT_EQ(function_name("solve._omp_fn.0"), "solve._omp_fn.0");
}

TEST(Demangling, RustNamesLoseTheirHashes) {
  EXPECT_EQ(function_name("_ZN4shop6basket4grow17h0123456789abcdefE.llvm.42"), "shop::basket::grow");
  EXPECT_EQ(function_name("_RNvNtCs1234_4shop6basket4grow"), "shop::basket::grow");
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

// Instances of a template, of which each has the one before as both arguments: a tree of 2^count nodes.
std::string doubling_types(int count) {
  const std::string digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string types = "1aS_IS_S_E";
  for (int i = 0; i < count; ++i) {
    const std::string before = fmt::format("S{}{}_", digits[i / 36], digits[i % 36]);
    types += fmt::format("S_I{0}{0}E", before);
  }
  return types;
}

TEST(Demangling, ALongSymbolIsDemangled) {
  const std::string type(60, 'x');
  EXPECT_EQ(function_name("_Z1fIJ" + repeated("60" + type, 500) + "EEvv"),
            "void f<" + repeated(type + ", ", 499) + type + ">()");
}

TEST(Demangling, ANameTooLongToPrintKeepsItsStart) {
  for (const std::string& symbol :
       {"_Z1f" + repeated("3tag", 20'000), "_Z1f" + doubling_types(60), "_Z1f90000" + std::string(90'000, 'x')}) {
    const std::string name = function_name(symbol);
    EXPECT_THAT(name, testing::AllOf(testing::StartsWith("f("), testing::ContainsRegex("\\.\\.\\.>*\\)$")));
    EXPECT_LT(name.size(), 60U << 10);
  }
}

TEST(Demangling, ASymbolThatWouldExhaustTheStackOrNeverEndStaysAsItIs) {
  for (const std::string& symbol :
       {"_Z1f" + repeated("P", 200'000), "_Z1f" + repeated("F", 200'000), "_Z1f" + repeated("P", 5'000'000) + "i",
        "_Z1fIiEv" + repeated("1aIRT_E", 20'000), "_Z1fDpFv" + doubling_types(60) + "E"}) {
    EXPECT_TRUE(function_name(symbol) == symbol) << symbol.substr(0, 20);
  }
}

TEST(PerfMaps, NamesAreSplitIntoFunctionFileAndLine) {
  const std::pair<const char*, ledger::SourceFrame> cases[] = {
      {"JS:*resize /a/b.js:2:24", {"resize", "/a/b.js", 2, 24}},
      {"JS:~resize /a/b.js:2:24", {"resize", "/a/b.js", 2, 24}},
      {"JS:+'resize file:///a/b.mjs:2:24", {"resize", "/a/b.mjs", 2, 24}},
      {"JS:^get size /my app/b.js:7:1", {"get size", "/my app/b.js", 7, 1}},
      {"Eval:~ node:internal/main/run_main_module:1:1", {"(anonymous)", "node:internal/main/run_main_module", 1, 1}},
      {"LazyCompile:*old app.js:3", {"old", "app.js", 3, 0}},
      {"JS:wasm-function[3]-3-liftoff", {"wasm-function[3]-3-liftoff", "", 0, 0}},
      {"JS:", {"(anonymous)", "", 0, 0}},
      {"RegExp:a b.c(d)", {"RegExp:a b.c(d)", "", 0, 0}},
      {"java.lang.String[] a.B.<init>(int, long)", {"a.B.<init>(int, long)", "", 0, 0}},
      {"StubRoutines (1)", {"StubRoutines (1)", "", 0, 0}},
      {"void jit::run(int)", {"void jit::run(int)", "", 0, 0}},
      {"py::A.f.<locals>.g:/a:b/c.py", {"A.f.<locals>.g", "/a:b/c.py", 0, 0}},
  };
  for (const auto& [name, frame] : cases) EXPECT_EQ(frame_of_perf_name(name), frame) << name;
}

TEST(PerfMaps, ALaterLineReplacesWhatItOverlaps) {
  PerfMap map;
  map.append("1000 100 old code\r\nrubbish\n0x1040 0x1");
  map.append("0 new\n2000 10 last");
  map.finish();
  const auto name = [&](uint64_t address) { return map.name_at(address) != nullptr ? *map.name_at(address) : "-"; };
  EXPECT_THAT((std::vector{name(0xfff), name(0x103f), name(0x1040), name(0x1050), name(0x1100), name(0x2000)}),
              ElementsAre("-", "old code", "new", "old code", "-", "last"));
}

}  // namespace
}  // namespace tinyprof::symbols
