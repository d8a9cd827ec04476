// Runs each program in fixtures/hazards natively and recorded, and holds the recording to the answer in its header.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <regex>

#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

std::vector<std::string> hazard_files() {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(source_dir() / "fixtures/hazards")) {
    if (entry.path().extension().string().starts_with(".c")) files.push_back(entry.path().filename());
  }
  std::ranges::sort(files);
  return files;
}

class Hazard : public testing::TestWithParam<std::string> {
 protected:
  void build(const std::string& file, const std::string& more_flags = "") {
    std::string script = before_build + "set -e; cp $FIXTURES/hazards/" + file + " .\n";
    std::string flags;
    std::ifstream source(source_dir() / "fixtures/hazards" / file);
    for (std::string line; std::getline(source, line) && line.starts_with("//");) {
      const std::string value = line.substr(line.find(':') + 1);
      if (line.starts_with("// plugin:")) script += value + "\n";
      if (line.starts_with("// build:")) flags = value;
      if (line.starts_with("// args:")) arguments = value;
      if (line.starts_with("// expect:")) expected = value;
    }
    // Libraries are named after the source, and its language before it.
    const std::string language = flags.starts_with(" -x c") ? "-x c " : "";
    sandbox.must(script + "cc -O1 -g " + language + file + flags.substr(language.size()) + " -x none " + more_flags +
                 " -o hazard");
  }

  void run_and_check(const std::string& more_arguments = "", std::optional<int> status = {}) {
    const auto run_under = [&](const std::string& parent) {
      return sandbox.run("set -o pipefail; ulimit -c 0; " + parent + " ./hazard" + arguments + more_arguments +
                         " 2>program.err | cat");
    };
    const Outcome native = run_under("timeout 120s");
    const std::string native_errors = sandbox.read("program.err");
    const Outcome outcome = run_under(parent_of_runner + "tinyprof-run --preload --force --timeout 120s -o r --");
    errors = sandbox.read("program.err");
    EXPECT_EQ(outcome.status, native.status);
    EXPECT_EQ(outcome.out, native.out);
    EXPECT_EQ(std::regex_replace(errors, std::regex("tinyprof-run: .*\n"), ""), native_errors);

    std::smatch match;
    ASSERT_TRUE(std::regex_search(expected, match, std::regex(R"(exit status (\d+); stdout '(\w+)')")));
    EXPECT_EQ(outcome.status, status.value_or(std::stoi(match[1]))) << errors;
    EXPECT_EQ(outcome.out, match[2].str() + "\n");
  }

  void check_figures() {
    const std::regex figure(R"((function|under|mapping) (\w+): (\d+) \w+, (\d+) bytes)");
    Recording recording(sandbox, "r");
    int figures = 0;
    for (std::sregex_iterator at(expected.begin(), expected.end(), figure), end; at != end; ++at, ++figures) {
      const std::string kind = (*at)[1];
      const std::string function = (*at)[2];
      const auto cost = [&](const char* heap, const char* pages) {
        // tcmalloc has an mmap of its own, whose frame comes last.
        if (kind == "mapping") return recording.under(function, pages);
        return kind == "under" ? recording.under(function, heap) : recording.in(function, heap);
      };
      EXPECT_EQ(cost("calls", "mappings"), std::stoull((*at)[3])) << function;
      EXPECT_EQ(cost("leaked", "mapped"), std::stoull((*at)[4])) << function;
    }
    EXPECT_GT(figures, 0);
  }

  void check_all(const std::string& file) {
    run_and_check();
    if (file == "deep_recursion.c") {
      EXPECT_EQ(Recording(sandbox, "r").in("bottom_leak", "leaked"), 3000);
      EXPECT_THAT(overview()["reasons"].dump(), HasSubstr("frame limit"));
    } else {
      check_figures();
      const nlohmann::json summary = overview();
      EXPECT_EQ(summary["integrity"], "complete") << summary["reasons"];
    }
  }

  nlohmann::json overview() { return Recording(sandbox, "r").overview(); }

  Sandbox sandbox;
  std::string before_build;
  std::string parent_of_runner;
  std::string arguments;
  std::string expected;
  std::string errors;
};

TEST_P(Hazard, BehavesAsItDoesNativelyAndGivesTheFiguresInItsHeader) {
  build(GetParam());
  check_all(GetParam());
}

const auto name_of_hazard = [](const auto& file) { return file.param.substr(0, file.param.find('.')); };
INSTANTIATE_TEST_SUITE_P(, Hazard, testing::ValuesIn(hazard_files()), name_of_hazard);

using HazardOnOldGlibc = Hazard;

TEST_P(HazardOnOldGlibc, GivesTheSameFigures) {
  before_build = on_glibc_2_31;
  build(GetParam());
  check_all(GetParam());
}

INSTANTIATE_TEST_SUITE_P(, HazardOnOldGlibc, testing::ValuesIn(hazard_files()), name_of_hazard);

// These hold an allocator to glibc's behaviour, and fail natively with the others.
std::vector<std::string> hazards_for_any_allocator() {
  std::vector<std::string> files = hazard_files();
  for (const char* file :
       {"alloc_edge_cases.c", "deepbind_plugin.c", "jump_from_handler.c", "locked_memory.c", "own_malloc.c"}) {
    std::erase(files, file);
  }
  return files;
}

using HazardWithBuiltInAllocator = Hazard;

// The files take turns, so that each allocator meets each way of building.
TEST_P(HazardWithBuiltInAllocator, GivesTheSameFigures) {
  const std::vector<std::string> files = hazards_for_any_allocator();
  auto turn = std::ranges::find(files, GetParam()) - files.begin();
  for (const char* allocator : {" -ljemalloc_pic", " -l:libtcmalloc_minimal.a"}) {
    // The figures are those of functions, which must each keep their frame.
    std::string flags = "-O2 -fno-optimize-sibling-calls -fno-ipa-icf -Wl,-u,malloc ";
    flags.append(std::array{"-pie", "-no-pie -flto", "-pie -flto", "-no-pie"}[turn++ % 4]).append(allocator);
    SCOPED_TRACE(flags);
    build(GetParam(), flags + " -lstdc++ -lm");
    check_all(GetParam());
  }
}

INSTANTIATE_TEST_SUITE_P(, HazardWithBuiltInAllocator, testing::ValuesIn(hazards_for_any_allocator()), name_of_hazard);

using HazardVariants = Hazard;

TEST_F(HazardVariants, EveryKindOfSuddenDeathKeepsTheLastAllocation) {
  build("sudden_death.c");
  for (const auto& [how, status] : {std::pair{" _exit", 7}, {" abort", 134}, {" segv", 139}}) {
    run_and_check(how, status);
    check_figures();
  }
}

TEST_F(HazardVariants, ChildrenAreToldApartOnAKernelThatLacksEveryNewerCall) {
  sandbox.must("cc $FIXTURES/portable/without.c -o without");
  parent_of_runner = "./without $(./without --list | grep -v DONTFORK | paste -sd,) ";
  for (const char* file : {"every_child.c", "fork_while_allocating.c", "spawn_family.c", "daemonize.c"}) {
    arguments.clear();
    build(file);
    check_all(file);
  }
}

TEST_F(HazardVariants, LimitsOnDescriptorsAndFileSizeLoseNothing) {
  build("tight_rlimits.c");
  for (const char* limit : {" nofile", " fsize"}) {
    run_and_check(limit);
    check_figures();
  }
}

TEST_F(HazardVariants, StacksCrossSignalFramesAndPluginsAndStopAtFibers) {
  const auto calls_under = [&](const std::string& file, const std::string& function) {
    build(file);
    run_and_check();
    arguments.clear();
    return Recording(sandbox, "r").under(function, "calls");
  };
  EXPECT_EQ(calls_under("signal_altstack.c", "raise_from_here"), 50);
  EXPECT_EQ(calls_under("plugin_address_reuse.c", "visit_plugin;plugin_entry"), 30);
  EXPECT_EQ(calls_under("small_fibers.c", "fiber_body;fiber_leak"), 80);
  EXPECT_EQ(Recording(sandbox, "r").under("main", "leaked"), 250 + Recording(sandbox, "r").under("puts", "leaked"));
}

}  // namespace
}  // namespace tinyprof::test
