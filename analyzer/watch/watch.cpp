#include "analyzer/watch/watch.h"

#include <thread>

#include "analyzer/watch/terminal.h"
#include "analyzer/watch/view.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

// `tinyprof-run ... & tinyprof-analyze watch ...` gets here before the folder is made.
std::unique_ptr<LiveRecording> wait_for_recording(const WatchOptions& options) {
  constexpr Duration pause = std::chrono::milliseconds(100);
  constexpr int most_tries = 50;
  constexpr int silent_tries = 5;
  for (int tries = 1;; ++tries) {
    try {
      if (std::error_code error; status(options.path, error).type() == std::filesystem::file_type::not_found)
        throw Error("CannotRead", "there is no such recording", options.path);
      return std::make_unique<LiveRecording>(options, monotonic_ns());
    } catch (const Error&) {
      if (tries == most_tries) throw;
    }
    if (tries == silent_tries)
      fmt::print(stderr, "tinyprof-analyze: waiting for {} to start\n", terminal_safe(options.path.native()));
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

void watch(const WatchOptions& options) {
  constexpr Duration least_interval = std::chrono::milliseconds(10);
  if (options.interval < least_interval) throw Error("InvalidArgument", "the interval must be at least 10ms");
  if (std::error_code ignored; options.path == "-" || is_other(options.path, ignored))
    throw Error("InvalidArgument", "watch follows a folder or a file, and not a pipe", options.path);
  Terminal::require();
  const std::unique_ptr<LiveRecording> recording = wait_for_recording(options);
  recording->poll(monotonic_ns());
  const auto& images = recording->images();
  if (images.size() == 1) {
    if (const std::optional<Error>& error = images.front().error()) throw Error(*error);
  }

  WatchView view(*recording, options.order);
  Terminal terminal;
  for (uint64_t due_ns = monotonic_ns() + options.interval.count();;) {
    terminal.show(view.draw(terminal.size()));
    const std::optional<Key> key = terminal.read_key(Duration(excess(due_ns, monotonic_ns())));
    if (key == Key::quit) return;
    if (key) view.press(*key);
    if (monotonic_ns() < due_ns) continue;
    recording->poll(monotonic_ns());
    due_ns = monotonic_ns() + options.interval.count();
  }
}

}  // namespace tinyprof::analyzer
