// Stacks through code that has no unwind information in any file: a JIT's, node's, Java's and Go's.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/agent/recording.h"
#include "tests/support/json_lines.h"

namespace tinyprof::test {
namespace {

class GeneratedCode : public testing::Test {
 protected:
  using Stacks = std::map<std::string, uint64_t>;

  void build(const std::string& name, const std::string& flags = "-O1") {
    box.must("cc -g -pthread -I$SOURCE/include $FIXTURES/generated/" + name + ".c -o program " + flags);
  }

  // Also removes the perf map that the command has left.
  void record(const std::string& command, const std::string& flags = "") {
    box.must("tinyprof-run --preload --force -o recording " + flags + " -- " + command);
    std::filesystem::remove("/tmp/perf-" + recording().receipt()["processes"][0]["pid"].dump() + ".map");
  }

  void record_attached() {
    box.must(R"sh(source "$FIXTURES/attach/steps.sh"
        start ./program wait; attach; echo >&3; finish; wait "$runner"; rm "$(cat said)")sh");
  }

  Recording recording() { return {box, "recording"}; }

  std::string first_site() { return box.must("tinyprof-analyze top recording --by leaked --top 1 --depth 0"); }

  // The bytes of each stack whose innermost function begins so. A stack that has `from` is given from there on.
  Stacks stacks_of(const std::string& function, const std::string& from = "main;") {
    Stacks stacks;
    std::istringstream text(box.must("tinyprof-analyze export recording --to folded --cost bytes -o -"));
    for (std::string line; std::getline(text, line);) {
      const std::string stack = line.substr(0, line.rfind(' '));
      if (!stack.substr(stack.rfind(';') + 1).starts_with(function)) continue;
      stacks[stack.substr(stack.rfind(";" + from) + 1)] += std::stoull(line.substr(stack.size()));
    }
    return stacks;
  }

  // What the overview and `top` both ask for.
  std::string flags_asked_for() {
    std::vector<std::string> answers;
    for (const std::string report : {"overview", "top"}) {
      std::string& flags = answers.emplace_back();
      const std::string command = "tinyprof-analyze " + report + " recording";
      for (const nlohmann::json& row : json_lines(box.must(command + " --format jsonl"))) {
        if (row["kind"] != "runtime_flags") continue;
        EXPECT_GT(row["value"], 9 << 20);
        for (const std::string flag : row["flags"]) flags += " " + flag;
      }
      if (!flags.empty()) {
        EXPECT_THAT(box.must(command), testing::HasSubstr(flags + "\n"));
      }
    }
    EXPECT_EQ(answers[0], answers[1]);
    return answers[0];
  }

  void expect_whole_stacks() {
    EXPECT_EQ(stacks_of("allocate"), (Stacks{{"main;first_caller;outer;inner;allocate", 30'000},
                                             {"main;second_caller;outer;inner;allocate", 60'000},
                                             {"main;trampolines;plain_trampoline;frame_trampoline;allocate", 500}}));
    EXPECT_EQ(recording().under("main;signals;outer;inner;raise_signal", "calls"), 50);
  }

  void expect_registered_stacks() {
    EXPECT_EQ(stacks_of("allocate"), (Stacks{{"main;small_frame;run;generated;allocate", 200},
                                             {"main;large_frame;run;generated;allocate", 200},
                                             {"generated;allocate", 10}}));
  }

  Sandbox box;
};

TEST_F(GeneratedCode, FramePointersAndTrampolinesLeadToTheCallers) {
  build("frames");
  record("./program");
  expect_whole_stacks();
  EXPECT_EQ(recording().overview()["stacks_without_unwind_info"], 0);
  EXPECT_EQ(recording().overview()["unwinder"], "fast");
  record_attached();
  expect_whole_stacks();
}

TEST_F(GeneratedCode, RubbishInTheFramePointerInventsNoCaller) {
  for (const char* flags : {"-O0", "-O1"}) {
    build("rubbish", flags);
    record("./program");
    EXPECT_EQ(stacks_of("with_", "try_all;"), (Stacks{{"try_all;caller;stub;with_true_frame", 9000},
                                                      {"stub;with_rubbish", 18'000},
                                                      {"stub;with_inherited", 9000},
                                                      {"saves_bp;with_inherited", 3}}));
  }
}

TEST_F(GeneratedCode, AReusedAddressHasTheNameThatItHadAtTheTime) {
  build("reused");
  record("./program");
  EXPECT_EQ(stacks_of("allocate"),
            (Stacks{{"main;first;allocate", 3000}, {"main;second;allocate", 15'000}, {"main;third;allocate", 12'000}}));
}

TEST_F(GeneratedCode, RegisteredUnwindInformationIsUsedUntilItIsDeregistered) {
  for (const char* flags : {"-O0", "-O1 -DLINKED -shared-libgcc -Wl,-z,now"}) {
    SCOPED_TRACE(flags);
    build("registered", flags);
    record("./program");
    expect_registered_stacks();
    record_attached();
    expect_registered_stacks();
  }
}

// libunwind does not know the trampoline that has no frame, so the two unwinders can be told apart.
TEST_F(GeneratedCode, LibunwindTakesEveryStackWhenItIsAskedTo) {
  build("frames");
  record("./program", "--unwinder libunwind");
  EXPECT_EQ(recording().under("main;second_caller;outer;inner;allocate", "calls"), 6000);
  EXPECT_EQ(recording().under("main;signals;outer;inner;raise_signal", "calls"), 50);
  EXPECT_EQ(recording().under("trampolines", "calls"), 0);
  EXPECT_EQ(recording().overview()["unwinder"], "libunwind");
  EXPECT_THAT(box.must("tinyprof-analyze recording"), testing::HasSubstr("stacks taken by libunwind"));
}

TEST_F(GeneratedCode, ALibunwindThatCannotBeLoadedIsReported) {
  build("frames");
  box.must("mkdir broken; echo >broken/libunwind.so.8");
  const Outcome refused = box.run("LD_LIBRARY_PATH=broken tinyprof-run --preload --unwinder libunwind -- ./program");
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, testing::HasSubstr("needs libunwind.so.8"));
  record("./program", "--unwinder libunwind --env LD_LIBRARY_PATH=broken");
  expect_whole_stacks();
  EXPECT_EQ(recording().overview()["unwinder"], "fast");
  EXPECT_THAT(box.must("tinyprof-analyze recording"), testing::HasSubstr("could not load libunwind.so.8"));
}

TEST_F(GeneratedCode, TheFlagsThatNodeIsSaidToNeedNameItsFunctions) {
  const std::string script = " $FIXTURES/generated/buffers.js";
  record("node --perf-basic-prof" + script, "--scan off");
  EXPECT_EQ(flags_asked_for(), " --interpreted-frames-native-stack");
  record("node" + script, "--scan off");
  const std::string flags = flags_asked_for();
  EXPECT_EQ(flags, " --perf-basic-prof --interpreted-frames-native-stack");
  record("node" + flags + script, "--scan off");
  EXPECT_EQ(flags_asked_for(), "");
  EXPECT_NEAR(recording().under("keepImage", "leaked"), 20 << 20, 1 << 19);
  EXPECT_NEAR(recording().under("keepIcon", "leaked"), 10 << 20, 1 << 19);
  EXPECT_THAT(first_site(), testing::ContainsRegex("keepImage +buffers.js:3 +via buffer.alloc"));
}

TEST_F(GeneratedCode, TheFlagsThatJavaIsSaidToNeedNameItsMethods) {
  box.must("javac -d . $FIXTURES/generated/Buffers.java");
  // The buffers are allocated by compiled code here, and by the interpreter in the next run.
  record("java -Xcomp -XX:TieredStopAtLevel=1 Buffers", "--scan off");
  std::string flags = flags_asked_for();
  EXPECT_EQ(flags, " -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit");
  record("java" + flags + " Buffers", "--scan off");
  EXPECT_GE(recording().under("JavaMain", "leaked"), 60 << 20) << "the interpreter's frames are crossed";
  flags += flags_asked_for();
  record("java -XX:TieredStopAtLevel=1" + flags + " Buffers", "--scan off");
  EXPECT_EQ(flags_asked_for(), "");
  EXPECT_NEAR(recording().under("Buffers.keepImage", "leaked"), 40 << 20, 1 << 20);
  EXPECT_NEAR(recording().under("Buffers.keepIcon", "leaked"), 20 << 20, 1 << 20);
  EXPECT_THAT(first_site(), testing::ContainsRegex("Buffers.keepImage\\(\\) +via java.nio.ByteBuffer.allocateDirect"));
}

TEST_F(GeneratedCode, GosCallersOfCAreNamedEvenWhenItIsStripped) {
  box.must("GOCACHE=$BUILD/go-cache go build -o whole $FIXTURES/generated/callers.go; strip whole -o stripped");
  for (const char* program : {"./whole", "./stripped"}) {
    record(program);
    EXPECT_EQ(recording().under("main.serve;main.keepSession", "leaked"), 200'000) << program;
    EXPECT_EQ(recording().under("main.serve;main.keepUpload", "leaked"), 600'000) << program;
    EXPECT_THAT(box.must("tinyprof-analyze top recording --by leaked --match main.keepSession --depth 9"),
                testing::ContainsRegex("main.serve +callers.go:22"));
    EXPECT_THAT(first_site(), testing::ContainsRegex("main.keepUpload[.a-z1]* +callers.go"));
  }
}

}  // namespace
}  // namespace tinyprof::test
