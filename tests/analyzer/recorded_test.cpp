// Reports on what the recorder really writes.
#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

class Recorded : public AnalyzerTest {
 protected:
  void compile(const std::string& source) {
    sandbox.write("p.c", "#include <stdlib.h>\n#include <tinyprof.h>\n#include <unistd.h>\n" + source);
    sandbox.must("cc -g -O0 -fno-builtin -Wl,--build-id -I\"$SOURCE/include\" p.c -o p");
  }
  void record() { sandbox.must("tinyprof-run --preload --quiet -o run -- ./p"); }
};

TEST_F(Recorded, AnArenaInAScopeBetweenMarksGivesTheSameReportsInBothEncodings) {
  compile(R"(
    tinyprof_allocator arena = TINYPROF_ALLOCATOR("parser", TINYPROF_ARENA);
    char* chunk;
    void grow(size_t size) {
      tinyprof_begin(&arena);
      char* old = chunk;
      chunk = malloc(size);
      free(old);
      tinyprof_allocated(&arena, chunk, 10, 0);
    }
    int main(void) {
      tinyprof_scope_enter("load");
      grow(1000);
      tinyprof_scope_exit();
      tinyprof_mark("warm");
      tinyprof_reset(&arena);
      grow(4000);
      tinyprof_mark("done");
      return malloc(7) == NULL;
    })");
  record();
  EXPECT_THAT(overview("run"),
              HasFields(R"({"integrity":"complete","calls":3,"bytes":5007,"peak_bytes":5000,"leaked_bytes":4007})"));
  EXPECT_THAT(rows("run", "overview_allocator").at(0),
              HasFields(R"({"label":"parser","requested_bytes":20,"peak_backing_bytes":5000,"retained_bytes":3990})"));
  EXPECT_THAT(overview("run --since warm --until done"), HasFields(R"({"calls":1,"leaked_bytes":4000})"));
  EXPECT_THAT(root_totals("run --scope root/load"),
              HasFields(R"({"roots":1,"root_requested_bytes":10,"max_depth":2})"));

  text("export run --to jsonl -o l.jsonl");
  for (const std::string report : {"overview --format jsonl", "roots --selection all", "operations --layer all"}) {
    EXPECT_EQ(text(report + " l.jsonl --strict"), text(report + " run")) << report;
  }
}

TEST_F(Recorded, DebugDirNamesAStrippedProgramAfterItIsGone) {
  compile("static void* hidden(void) { return malloc(100); }\nint main(void) { return hidden() == NULL; }\n");
  sandbox.must("mkdir debug; objcopy --only-keep-debug p debug/any-name; strip p");
  record();
  sandbox.must("rm p");
  EXPECT_THAT(folded("leaked", "run"), testing::ContainsRegex(";p\\+0x[0-9a-f]+ 100\n"));
  EXPECT_THAT(text("run"), HasSubstr("For names in p,"));
  EXPECT_THAT(folded("leaked", "run --debug-dir debug"), testing::EndsWith(";main;hidden 100\n"));
  EXPECT_THAT(text("run --debug-dir debug"), HasSubstr("p.c:4"));
}

TEST_F(Recorded, ARecordingCanBeReadWithItsNamesWhileItIsWritten) {
  compile("void* early(void) { return malloc(12345); }\nint main(void) { char c; early(); read(0, &c, 1); }\n");
  const std::string seen = sandbox.must(R"(
    mkfifo input
    tinyprof-run --preload --quiet -o run -- ./p <input &
    exec 3>input
    for _ in $(seq 600); do
      tinyprof-analyze run >seen 2>&1 && grep -q early seen && break
      sleep 0.1
    done
    exec 3>&-
    wait
    cat seen)");
  EXPECT_THAT(seen, StartsWith("incomplete: UnfinishedRun"));
  EXPECT_THAT(seen, testing::ContainsRegex("12.1 KiB +100% +early +p.c:4"));
  EXPECT_EQ(analyze("validate run").status, 0);
}

}  // namespace
}  // namespace tinyprof::test
