// The DWARF of code that the linker has dropped must not name live code.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shared/symbols/module.h"
#include "tests/support/sandbox.h"

namespace tinyprof::symbols {
namespace {

class DroppedCode : public testing::TestWithParam<const char*> {};

TEST_P(DroppedCode, GivesNoFunctionAndNoLineToLiveCode) {
  const test::Sandbox box;
  const auto line = [&](const std::string& mark) {
    return box.must("grep -n '/. " + mark + " ./$' $FIXTURES/names/dropped.c | cut -d: -f1 | tr -d '\\n'");
  };
  const std::vector<std::string> expected{"live_inline:" + line("inner"), "main:" + line("outer")};
  box.must(
      fmt::format("for unit in THIS_UNIT OTHER_UNIT; do {} -O1 -fPIE -ffunction-sections -D$unit "
                  "-c $FIXTURES/names/dropped.c -o $unit.o || exit; done",
                  GetParam()));
  for (const std::string linker :
       {"bfd", "gold", "lld", "lld -Wl,-z,dead-reloc-in-nonalloc=.debug_line=0xffffffffffffffff"}) {
    const std::string printed =
        box.must("gcc -pie -Wl,--gc-sections *_UNIT.o -o program -fuse-ld=" + linker + " && ./program");
    Module module(std::make_unique<ElfFile>(box.path() / "program"));
    DebugFiles debug_files;
    std::vector<std::string> frames;
    for (const ledger::SourceFrame& frame : module.frames_at(std::stoull(printed, nullptr, 16), debug_files)) {
      frames.push_back(fmt::format("{}:{}", frame.function, frame.line));
    }
    EXPECT_EQ(frames, expected) << GetParam() << ", " << linker;
  }
}

INSTANTIATE_TEST_SUITE_P(Compilers, DroppedCode,
                         testing::Values("gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5"));

}  // namespace
}  // namespace tinyprof::symbols
