// The flags of the reports on memory over time.
#include "analyzer/cli/command.h"
#include "analyzer/commands/commands.h"
#include "analyzer/watch/watch.h"

namespace tinyprof::analyzer {
namespace {

int run_timeline(const Invocation& invocation) {
  const uint64_t by_default = invocation.out().is_text() ? 10 : 100;
  write_timeline({invocation.query(), invocation.has("--top") ? invocation.limit("--top") : by_default},
                 invocation.out());
  return 0;
}

int run_watch(const Invocation& invocation) {
  const Query query = invocation.query();
  watch({query.recording.path, query.recording.pid, query.wrappers, invocation.choice<WatchOrder>("--sort"),
         parse_duration(invocation.value("--interval"))});
  return 0;
}

}  // namespace

std::vector<Subcommand> time_commands() {
  return {
      {"timeline",
       "The heap, RSS and each large site over time, with the sites that grow steadily first",
       {recording_argument(),
        {"--top", "N", "Show the first N sites. 10 in text and 100 in JSONL by default"},
        alloc_fn_flag(),
        block_size_flag(),
        thread_flag(),
        pool_flag()},
       {"tinyprof-analyze timeline RECORDING", "tinyprof-analyze timeline RECORDING --since 1h --process worker"},
       run_timeline},
      {"watch",
       "Like top, for memory: follows a recording that is being written, in the terminal",
       {{"RECORDING", "PATH", "The folder that tinyprof-run is writing, or one of its ledgers"},
        {"--sort", "COLUMN", "What to sort the sites by at first", "live", choices<WatchOrder>()},
        {"--interval", "TIME", "The time between two updates", "1s"},
        alloc_fn_flag()},
       {"tinyprof-analyze watch RECORDING", "tinyprof-analyze watch RECORDING --sort growth --pid 1234"},
       run_watch,
       {"--format", "--process", "--strict", "--scope", "--from-seq", "--to-seq", "--since", "--until",
        "--binary,--symbolize", "--debug-dir", "--debuginfod"}},
  };
}

}  // namespace tinyprof::analyzer
