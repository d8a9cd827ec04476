#include "runner/collector/collector.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <latch>
#include <mutex>
#include <thread>

#include "runner/base/background.h"
#include "runner/collector/process_tree.h"
#include "runner/detours/planner.h"
#include "runner/plan/command.h"
#include "shared/base/clock.h"
#include "shared/base/out_of_memory.h"
#include "shared/proc/namespaces.h"
#include "shared/protocol/launch.h"

namespace tinyprof::runner {
namespace {

constexpr long shortest_sleep_ns = 1'000'000;
constexpr long longest_busy_sleep_ns = 4'000'000;
constexpr long longest_sleep_ns = 13'000'000;  // With the wait for names, growth reaches the file in 20 ms.
constexpr uint64_t periodic_work_interval_ns = 10'000'000;

// For tests, and not for users: a check of the unwinder, a sampling that can be repeated, and no regular flush.
CollectorOptions with_test_settings(CollectorOptions options) {
  options.check_unwinder = getenv("TINYPROF_CHECK_UNWINDER") != nullptr;
  if (getenv("TINYPROF_FLUSH_ONLY_GROWTH") != nullptr) options.flush_interval_ns = INT64_MAX;
  if (const char* seed = getenv("TINYPROF_SAMPLE_SEED")) options.sample_seed = strtoull(seed, nullptr, 10);
  return options;
}

std::unique_ptr<ChannelHost> channel_for(const CollectorOptions& options) {
  if (!options.heap && !options.files && !options.compiler_traces) return nullptr;
  protocol::Settings settings;
  settings.heap = options.heap;
  settings.files = options.files;
  settings.scan_at_exit = options.scan != ScanMode::off && options.sample_bytes == 0;
  if (options.compiler_traces) {
    trace_folder_in(options.destination->folder.path())
        .native()
        .copy(settings.trace_folder, sizeof settings.trace_folder - 1);
  }
  settings.sample_bytes = options.sample_bytes;
  settings.sample_seed = options.sample_seed;
  settings.libunwind = options.libunwind;
  settings.check_unwinder = options.check_unwinder;
  settings.attached = options.attached;
  return std::make_unique<ChannelHost>(settings);
}

std::vector<std::string> with_agent(char* const* environment, const ChannelHost& channel) {
  const protocol::ExecEnvironment builder(environment, &channel.session(), channel.agent_path());
  std::vector<uint64_t> memory(builder.bytes() / sizeof(uint64_t) + 1);
  std::vector<std::string> result;
  for (char* const* entry = builder.build(memory.data()); *entry != nullptr; ++entry) result.emplace_back(*entry);
  return result;
}

class ThreadedCollector final : public Collector {
 public:
  explicit ThreadedCollector(const CollectorOptions& options)
      : options_(with_test_settings(options)),
        channel_(channel_for(options_)),
        doorbell_(channel_ ? channel_->control().doorbell : own_doorbell_),
        ledgers_(options_, start_ns_,
                 std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()),
        tree_(options_, channel_.get(), ledgers_, workers_) {
    if (channel_) options_.planner->tell_of_downloads(&channel_->control().fetching);
    thread_ = start_in_background([this] { run(); });
    opened_.wait();
  }

  ~ThreadedCollector() override {
    stop();
    options_.planner->tell_of_downloads(nullptr);
  }

  std::vector<std::string> prepare(const std::filesystem::path& path, const std::vector<std::string>& argv,
                                   std::vector<std::string> environment) override {
    command_.process.executable = absolute(path).lexically_normal();
    command_.process.argv = argv;
    if (!channel_) return environment;
    std::vector<std::string> arguments = argv;
    const std::vector<char*> argument_pointers = pointers_to(arguments);
    const std::vector<char*> entries = pointers_to(environment);
    command_.blind_spot = protocol::blind_spot_of({AT_FDCWD, path.c_str(), argument_pointers.data(), entries.data()},
                                                  channel_->agent_path(), channel_->session().forbidden);
    return takes_variables(command_.blind_spot) ? with_agent(entries.data(), *channel_) : environment;
  }

  [[nodiscard]] std::string session_entry() const override {
    char entry[protocol::Session::max_entry_bytes] = {};
    if (channel_) channel_->session().write(entry);
    return entry;
  }

  void started(pid_t pid) override {
    command_.process.parent_pid = getpid();
    command_.process.cwd = proc::cwd_of(proc::listed_as(pid));
    post([this, pid, command = command_, time_ns = now_ns()] {
      tree_.command_started({ProcessId::of(pid), command.process, command.blind_spot, time_ns, ExecDetector::given()});
    });
  }

  void not_attached(const ledger::ProcessNote& process, const std::string& cause) override {
    ask([=, this] {
      tree_.collect(now_ns());  // The parent's rings are not read before the job that `started` has posted.
      tree_.add_unattached(process, cause);
      return true;
    });
  }

  [[nodiscard]] OpenProcesses open_processes() const override {
    return ask([this] { return tree_.open_processes(); }).value_or(OpenProcesses());
  }

  void reaped(pid_t pid, std::optional<proc::ExitStatus> status) override {
    post([=, this] { tree_.process_ended(NamespacedPid::in_runners(pid), status); });
  }

  void mark(const std::string& name) override {
    post([this, name] { tree_.mark(name); });
  }

  std::vector<ScanOutcome> scan(ScanMode mode, ledger::ScanCause cause) override {
    auto outcomes = ask([=, this] { return tree_.scan(mode, cause); });
    return outcomes && flush() ? std::move(*outcomes) : std::vector<ScanOutcome>();
  }

  bool flush() override {
    // The collector's thread goes on while the names are found.
    auto named = ask([this] {
      tree_.submit_names();
      auto done = std::make_shared<std::promise<void>>();
      ledgers_.when_named([done] { done->set_value(); });
      return done->get_future();
    });
    if (named) named->wait();
    return ask([this] { return tree_.flush(), ledgers_.close_ready(); }).has_value();
  }

  [[nodiscard]] CollectorProgress progress() const override {
    const size_t ended = images_ended_;  // First, so that it is never the greater.
    return {images_begun_, ended, images_forgotten_, failed_};
  }

  [[nodiscard]] CollectorResult so_far() const override {
    if (auto answer = ask([this] { return result(); })) return std::move(*answer);
    finished_.wait();
    return result();
  }

  CollectorResult finish() override {
    stop();
    return result();
  }

 private:
  using Job = std::function<void()>;

  [[nodiscard]] uint64_t now_ns() const { return monotonic_ns() - start_ns_; }

  [[nodiscard]] CollectorResult result() const {
    CollectorResult result = ledgers_.result();
    result.failure = failure_;
    return result;
  }

  void post(Job job) const {
    const std::lock_guard lock(mutex_);
    if (!takes_jobs_) return;
    jobs_.push_back(std::move(job));
    protocol::wake(doorbell_);
  }

  // Waits for the collector's thread to answer. None if it has stopped, as after a failure.
  template <class Question>
  std::optional<std::invoke_result_t<Question>> ask(Question question) const {
    // If the job is dropped, so is the promise, and that ends the wait too.
    auto promise = std::make_shared<std::promise<std::invoke_result_t<Question>>>();
    auto answer = promise->get_future();
    post([question, promise = std::move(promise)] { promise->set_value(question()); });
    try {
      return answer.get();
    } catch (const std::future_error&) {
      return std::nullopt;
    }
  }

  std::vector<Job> take_jobs(bool last) {
    const std::lock_guard lock(mutex_);
    takes_jobs_ = !last;
    return std::exchange(jobs_, {});
  }

  void stop() {
    post([this] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
  }

  void run() {
    pthread_setname_np(pthread_self(), "tinyprof-merge");
    if (channel_) channel_->open();
    opened_.count_down();
    try {
      collect_until_stopped();
      tree_.do_periodic_work();
      tree_.finish(now_ns());
    } catch (const std::exception& error) {
      if (channel_) channel_->close();
      if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) tree_.abandon();
      failure_ = message_of(error);
      failed_ = true;
    }
    take_jobs(true);
    finished_.count_down();
  }

  void collect_until_stopped() {
    long sleep_ns = shortest_sleep_ns;
    uint64_t periodic_work_ns = 0;
    while (!stopping_) {
      doorbell_.store(1);  // A wake-up from here on cuts the next sleep short.
      const std::vector<Job> jobs = take_jobs(false);
      if (channel_) channel_->serve_clients();
      const uint64_t now = now_ns();
      const bool busy = tree_.collect(now) != 0;
      for (const Job& job : jobs) job();
      if (now - periodic_work_ns >= std::min(periodic_work_interval_ns, options_.flush_interval_ns / 4)) {
        tree_.do_periodic_work();
        periodic_work_ns = now;
      }
      const bool flushing = tree_.flush_growth();
      const bool closing = !ledgers_.close_ready();
      images_begun_ = ledgers_.begun_count();
      images_forgotten_ = ledgers_.forgotten_count();
      images_ended_ = ledgers_.ended_count();
      // One pass of this loop is a round: all its events get one time. A longer run needs less resolution, and an agent
      // whose ring fills wakes us.
      const long busy_sleep_ns = std::clamp(static_cast<long>(now / 256), shortest_sleep_ns, longest_busy_sleep_ns);
      const bool active = (busy && options_.heap) || closing || !jobs.empty();
      sleep_ns = active ? busy_sleep_ns
                        : std::min({2 * sleep_ns, longest_sleep_ns, static_cast<long>(options_.flush_interval_ns / 4)});
      if (flushing) sleep_ns = shortest_sleep_ns;
      const uint64_t wake_ns = std::min(
          {start_ns_ + now + sleep_ns, start_ns_ + periodic_work_ns + longest_sleep_ns, tree_.next_sample_ns()});
      const auto left_ns = static_cast<long>(wake_ns - monotonic_ns());
      if (jobs.empty() && left_ns > 0) protocol::sleep_on(doorbell_, left_ns);
    }
  }

  const uint64_t start_ns_ = monotonic_ns();
  const CollectorOptions options_;
  const std::unique_ptr<ChannelHost> channel_;
  std::atomic<uint32_t> own_doorbell_ = 0;
  std::atomic<uint32_t>& doorbell_;
  struct {
    ledger::ProcessNote process;
    protocol::BlindSpot blind_spot = protocol::BlindSpot::none;
  } command_;

  // The collector thread's, until `finished_`.
  WorkerPool workers_{usable_cores() - 1, "tinyprof-work"};
  LedgerSet ledgers_;
  ProcessTree tree_;
  std::optional<std::string> failure_;
  bool stopping_ = false;

  std::atomic<size_t> images_begun_ = 0;
  std::atomic<size_t> images_ended_ = 0;
  std::atomic<size_t> images_forgotten_ = 0;
  std::atomic<bool> failed_ = false;
  mutable std::mutex mutex_;
  mutable std::vector<Job> jobs_;
  bool takes_jobs_ = true;
  std::latch opened_{1};
  std::latch finished_{1};
  std::jthread thread_;
};

}  // namespace

Receipt::Process receipt_entry_for(const CollectedImage& image) {
  Receipt::Process entry;
  entry.identity() = image.process;
  entry.start_ns = image.start_ns;
  entry.end_ns = image.end_ns;
  entry.ended = image.end.how;
  entry.exit_code = image.end.exit_code;
  entry.signal = image.end.signal;
  entry.oom_killed = image.end.oom_killed;
  if (!image.ledger.empty()) entry.ledger = image.ledger;
  entry.calls = image.heap.calls;
  entry.peak_bytes = image.heap.peak_bytes;
  entry.leaked_bytes = image.heap.leaked_bytes;
  entry.runtime_bytes = image.heap.runtime_bytes;
  if (image.scan) entry.lost_bytes = image.scan->lost_bytes;
  entry.not_scanned = image.end.not_scanned;
  entry.peak_rss_bytes = image.peak_rss_bytes;
  entry.lost_events = image.lost_events;
  entry.blind_spots = image.blind_spots;
  return entry;
}

std::unique_ptr<Collector> start_collector(const CollectorOptions& options) {
  return std::make_unique<ThreadedCollector>(options);
}

}  // namespace tinyprof::runner
