#include "runner/cli/cli.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "runner/base/exit_status.h"
#include "runner/base/messages.h"
#include "runner/cli/pool_spec.h"
#include "shared/base/bundle.h"
#include "shared/base/error.h"
#include "shared/base/spelling.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

constexpr const char* description = "Run a program and record its memory, with that of every process it starts.";

constexpr const char* examples = R"(Examples:
  tinyprof-run --preload -- ./bench --size 100
  tinyprof-run --preload -o events.jsonl --timeout 30s -- ./server
  tinyprof-run --preload --sample 512K -o 'rank.%q{RANK}' -- ./solver
  tinyprof-run --preload --pool alloc=buf_acquire,size=1,free=buf_release -- ./server
  tinyprof-run --attach 4711 --duration 30s
  tinyprof-run --control tinyprof.server.4711 scan
)";
constexpr const char* harness_examples = R"(  tinyprof-run --preload --workload parser -- --filter small
  tinyprof-run --rounds 5 --ready-line 'Listening on' -- ./server
)";
constexpr const char* exit_statuses = R"(
Exit status:
  The command's own, or 128 plus the signal that ended it. 124 on a timeout, 125 for a failure
  of tinyprof-run, 126 if the command may not be run, 127 if it is not found.)";

// The flags under these headings are left to --help-all.
constexpr std::array<const char*, 3> harness_headings{"Workloads", "Benchmark programs", "Start-up rounds"};

void require(bool holds, const std::string& cause) {
  if (!holds) throw Error("Usage", cause);
}

// Declares the flags of one heading of the help.
class Group {
 public:
  Group(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  CLI::Option* flag(const char* name, bool& target, const char* help) {
    const auto set = [&target] { target = true; };
    return app_.add_flag_callback(name, set, help)->group(heading_);
  }

  // `take` is called with each value as it comes, so the last wins and --env and --unset keep their order.
  CLI::Option* value(const char* name, const char* type, std::function<void(const std::string&)> take,
                     const std::string& help) {
    const auto checked = [name, take = std::move(take)](const std::string& text) {
      try {
        take(text);
      } catch (const Error& error) {
        throw CLI::ValidationError(name, error.cause());
      }
    };
    return app_.add_option_function<std::string>(name, checked, help)
        ->type_name(type)
        ->trigger_on_parse()
        ->group(heading_);
  }

  // An empty value, as from a shell variable that is not set, would read as if the flag had not been given.
  template <class Text>
  CLI::Option* text(const char* name, const char* type, Text& target, const char* help) {
    const auto take = [&target](const std::string& text) {
      require(!text.empty(), "the value is empty");
      target = text;
    };
    return value(name, type, take, help);
  }

  template <class Text>
  CLI::Option* text_or_empty(const char* name, const char* type, Text& target, const char* help) {
    const auto take = [&target](const std::string& text) { target = text; };
    return value(name, type, take, help);
  }

  template <class Time>
  CLI::Option* duration(const char* name, Time& target, const char* help) {
    const auto take = [&target](const std::string& text) { target = parse_duration(text); };
    return value(name, "DURATION", take, help);
  }

  CLI::Option* list(const char* name, const char* type, std::vector<std::string>& target, const char* help) {
    const auto take = [&target](const std::string& text) { target.push_back(text); };
    return value(name, type, take, help);
  }

  // A list whose values have the form `type`, which is a name, `=` and the rest.
  CLI::Option* settings(const char* name, const char* type, std::vector<std::string>& target, const char* help) {
    const auto take = [type, &target](const std::string& text) {
      const size_t equals = text.find('=');
      const bool lacks_dot = std::strchr(type, '.') != nullptr && text.find('.') > equals;
      require(equals != 0 && equals != std::string::npos && !lacks_dot, "'" + text + "' is not " + type);
      target.push_back(text);
    };
    return value(name, type, take, help);
  }

  template <class Enum>
  CLI::Option* choice(const char* name, auto& target, const char* help) {
    const auto take = [&target](const std::string& text) { target = from_name<Enum>(text).value_or(Enum{}); };
    return value(name, "", take, help)
        ->check(CLI::IsMember(std::vector<std::string>(names<Enum>.begin(), names<Enum>.end())));
  }

 private:
  CLI::App& app_;
  std::string heading_;
};

int positive_number(const std::string& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && *end == '\0' && number > 0, "'" + text + "' is not a whole number above 0");
  return number;
}

// How the heap is recorded, however the agent got into the program.
void define_heap(Group group, Options& options) {
  const auto set_sample = [&](const std::string& text) {
    options.sample_bytes = parse_size(text);
    require(options.sample_bytes > 0, "the size must be above 0");
  };
  group.value("--sample", "SIZE", set_sample, "Record one allocation for every SIZE bytes on average");
  const auto set_max_size = [&](const std::string& text) {
    constexpr uint64_t least_bytes = 256 << 10;
    options.max_bytes = parse_size(text);
    require(options.max_bytes >= least_bytes,
            "that is too small for the live blocks with their stacks and names; give at least " +
                format_bytes(least_bytes));
  };
  group.value("--max-size", "SIZE", set_max_size, "Keep the recording below SIZE, by dropping its oldest events");
  group.choice<ScanMode>("--scan", options.scan,
                         "What the scan at the end finds: the blocks that are lost, or also what holds the others "
                         "(default: leaks; off with --attach)");
  const auto add_pool = [&](const std::string& text) {
    PoolSpec pool = parse_pool_spec(text);
    require(std::ranges::count(options.pools, pool.alloc, &PoolSpec::alloc) == 0,
            "two pools have alloc=" + pool.alloc + ", which is a pool's name");
    require(options.pools.size() < PoolSpec::max_pools, fmt::format("there may be at most {}", PoolSpec::max_pools));
    options.pools.push_back(std::move(pool));
  };
  group.value("--pool", "SPEC", add_pool,
              fmt::format("Also record a pool, given as {}. N counts arguments from 1: which of alloc's is the size, "
                          "and which of free's is the block (default: 1). May be repeated",
                          pool_spec_form));
  const auto add_debug_folder = [&](const std::string& text) {
    std::error_code error;
    const bool is_folder = std::filesystem::is_directory(text, error);
    require(is_folder, fmt::format("'{}': {}", text, error ? error.message() : "Not a directory"));
    options.debug_folders.push_back(std::filesystem::absolute(text));
  };
  group.value("--debug-dir", "DIR", add_debug_folder,
              "Take a stripped program's symbols from here, by build id, to find its allocator and pools. May be "
              "repeated");
}

void define_recording(Group group, Options& options) {
  group.flag("--preload", options.preload, "Record every allocation of the command and its descendants");
  const auto set_output = [&](const std::string& text) {
    require(!text.empty(), "the name is empty");
    options.output = text;
  };
  group.value("-o,--output", "PATH", set_output,
              "A folder, FILE.jsonl or FILE.jsonl.zst; %p is the pid, %h the host, %q{VAR} a variable (default: "
              "tinyprof.NAME.PID)");
  group.flag("--force", options.force, "Replace an older recording of that name");
  define_heap(group, options);
  group.choice<UnwinderKind>("--unwinder", options.unwinder,
                             "What takes the stacks; libunwind is slow, and a second opinion (default: fast)");
  group.flag("--files", options.files, "Also record which files are opened and renamed");
  group.flag("--compiler-traces", options.compiler_traces, "Also record the phases of Clang and LLD");
  group.flag("--debuginfod", options.debuginfod, "Fetch missing debug information from $DEBUGINFOD_URLS");
  group.flag("-q,--quiet", options.quiet, "Write nothing to standard error but errors");
}

void define_attach(Group group, Options& options) {
  const auto add_pid = [&](const std::string& text) { options.attach.push_back(positive_number(text)); };
  CLI::Option* attach = group.value("--attach", "PID", add_pid,
                                    "Record a running process and its descendants instead of a command; may be "
                                    "repeated. SIGINT or SIGTERM detaches, and SIGUSR1 sets a mark");
  group.flag("--no-children", options.no_children, "Leave out the descendants that already run")->needs(attach);
  group.duration("--duration", options.duration, "Detach after this long")->needs(attach);
  group.flag("--trust-seccomp", options.trust_seccomp, "Attach although the process's seccomp filter cannot be read")
      ->needs(attach);
}

void define_control(Group group, Options& options) {
  group.text("--control", "RECORDING", options.control,
             "Followed by mark NAME, scan or stop: tell a running recording to set a mark, to scan for leaks now, or "
             "to end and leave the program running");
}

void define_supervision(Group group, Options& options) {
  const auto set = [&](const std::string& text) {
    const size_t equals = text.find('=');
    require(equals != 0 && equals != std::string::npos, "'" + text + "' is not NAME=VALUE");
    options.environment.push_back({text.substr(0, equals), text.substr(equals + 1)});
  };
  const auto unset = [&](const std::string& text) {
    require(is_variable_name(text), "'" + text + "' is not the name of a variable");
    options.environment.push_back({text, std::nullopt});
  };
  group.value("--env", "NAME=VALUE", set, "Set a variable for the command");
  group.value("--unset", "NAME", unset, "Remove a variable");
  group.text("--cwd", "DIR", options.cwd, "Start the command in this folder");
  group.flag("--capture", options.capture, "Send its output to stdout.txt and stderr.txt in the recording");
  group.duration("--timeout", options.timeout, "Stop it after this long; with --rounds, the time to get ready (45s)");
  group.duration("--grace", options.grace,
                 "The time between SIGTERM and SIGKILL (100ms; 3s with --rounds; at most 60s)");
  group.flag("--no-wait", options.no_wait, "Stop recording when the command ends, although descendants live on");
}

void define_catalog(Group group, Options& options) {
  CatalogOptions& catalog = options.catalog;
  CLI::Option* workload =
      group.text("--workload", "NAME", catalog.workload, "Run a workload; what follows -- is forwarded to it");
  group.text("--catalog", "FILE", catalog.file, "The catalog (default: tinyprof.toml, here or in a folder above)");
  group.flag("--list", catalog.list, "List the workloads")->excludes(workload);
  group.choice<WorkloadScope>("--scope", catalog.scope, "Measure the build step, or the binary that it makes")
      ->needs(workload);
  group.choice<BuildMode>("--mode", catalog.mode, "How to optimise the build")->needs(workload);
  group.list("--build-option", "OPTION", catalog.build_options, "Pass an option to the builder")->needs(workload);
  group.flag("--dry-run", options.dry_run, "Print the plan as a shell command, and run nothing");
  group.choice<ListFormat>("--format", options.format, "The format of --list and --dry-run");
}

void define_artifacts(Group group, Options& options) {
  BenchControl& bench = options.bench;
  group.flag("--artifacts", options.artifacts,
             "Give a plain command BENCH_JSONL and the other files that workloads get");
  group.text_or_empty("--bench-filter", "TEXT", bench.filter, "Set BENCH_FILTER");
  group.duration("--bench-min-time", bench.min_time, "Set BENCH_MIN_TIME_NS");
  group.flag("--causal", bench.causal, "Set BENCH_COZ_EXPERIMENTS");
  group.flag("--tracy", bench.tracy, "Set BENCH_TRACY_JSONL and BENCH_TRACY_SUMMARY_JSONL");
  group.flag("--trace-allocations", bench.trace_allocations,
             "Set TINY_PROFILE_ALLOCATIONS_PATH, for a program that writes its own ledger");
}

void define_rounds(Group group, RoundsOptions& startup) {
  CLI::Option* rounds = group.value(
      "--rounds", "N", [&](const std::string& text) { startup.rounds = positive_number(text); },
      "Start the command N times, and write startup.json");
  CLI::Option* ready = group.text("--ready", "EVENT", startup.ready_event, "The milestone that ends start-up");
  for (CLI::Option* option : {
           ready,
           group.text_or_empty("--ready-line", "REGEX", startup.ready_line, "Or the line of output that ends it")
               ->excludes(ready),
           group.text_or_empty("--metric-prefix", "TEXT", startup.metric_prefix,
                               "What comes before a milestone's JSON (default: TINYPROF_METRIC)"),
           group.settings("--event-prefix", "NAME=TEXT", startup.event_prefixes,
                          "A further prefix, whose event E is called NAME_E"),
           group.settings("--expect", "EVENT.KEY=VALUE", startup.expectations, "Fail unless the event has this value"),
           group.text("--warm-cache", "EVENT.KEY", startup.warm_cache,
                      "What tells of a cache hit (default: warm_cache_loaded.hit)"),
           group.duration("--settle", startup.settle, "The pause after start-up (default: 2s)"),
           group.duration("--idle", startup.idle, "The time over which idle CPU is measured (default: 5s)"),
           group.flag("--mappings", startup.mappings, "Add every mapping, and the totals by kind"),
           group.text("--data-dir", "DIR", startup.data_dir, "Copied to be each round's XDG_DATA_HOME"),
           group.text("--cache-dir", "DIR", startup.cache_dir, "Copied to be each round's XDG_CACHE_HOME"),
           group.text("--app-name", "NAME", startup.app_name, "Put those copies in a folder NAME inside the homes"),
           group.text("--process", "NAME", startup.process, "The program to measure, where a launcher starts several"),
           group.text("--exit-after-env", "NAME", startup.exit_after_variable,
                      "Tell the program in this variable how many milliseconds to stay once ready"),
           group.duration("--exit-wait", startup.exit_wait,
                          "Wait this long for it to exit by itself (default: 2s; 5s with --exit-after-env)"),
           group.flag("--needs-display", startup.needs_display, "Refuse to start without DISPLAY or WAYLAND_DISPLAY"),
           group.settings("--identity", "NAME=COMMAND", startup.identity,
                          "Add a shell command's output to the result's identity"),
       }) {
    option->needs(rounds);
  }
}

std::vector<std::string> flags_of(const CLI::App& app) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

// Validates a mode that runs no command: refuses a command, and every flag that would have no effect.
void allow_only(const CLI::App& app, const Options& options, const std::string& mode,
                std::initializer_list<std::string_view> usable) {
  for (const CLI::Option* option : app.parse_order()) {
    const std::string name = "--" + option->get_single_name();
    require(name == mode || std::ranges::count(usable, name) != 0, fmt::format("{} excludes {}", mode, name));
  }
  require(options.arguments.empty(), mode + " takes no command");
}

void check_heap(const Options& options) {
  require(options.max_bytes == 0 || !(options.output.ends_with(".jsonl") || options.output.ends_with(".jsonl.zst")),
          "a JSONL file cannot drop its past, so with --max-size the recording must be a folder");
  require(options.sample_bytes == 0 || options.scan.value_or(ScanMode::off) == ScanMode::off,
          "a scan needs every block, so --sample excludes --scan leaks and --scan retainers");
}

void check_attach(const CLI::App& app, const Options& options) {
  require(!options.timeout,
          "--attach never stops the process, so it excludes --timeout; --duration ends the recording");
  require(options.unwinder == UnwinderKind::fast,
          "libunwind is loaded as a program starts, so --attach excludes --unwinder libunwind; use --preload");
  allow_only(app, options, "--attach",
             {"--no-children", "--duration", "--trust-seccomp", "--output", "--force", "--sample", "--max-size",
              "--scan", "--unwinder", "--pool", "--debug-dir", "--debuginfod", "--quiet"});
  require(options.duration != Duration::zero(), "--duration must be above 0");
}

// The tarball cannot try this machine's library. The overview counts the processes that could not load it.
bool may_have_libunwind() {
  if (bundled_folder()) return true;
  void* library = dlopen("libunwind.so.8", RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr && dlclose(library) == 0;
}

void check_command(const CLI::App& app, const Options& options) {
  require(options.preload || options.sample_bytes == 0, "--sample requires --preload or --attach");
  require(options.max_bytes == 0 || (!options.capture && !options.compiler_traces && options.startup.rounds == 0),
          "--max-size excludes --capture, --compiler-traces and --rounds, whose files cannot be dropped");
  require(options.preload || !options.scan, "--scan requires --preload or --attach");
  require(options.preload || options.pools.empty(), "--pool requires --preload or --attach");
  require(options.preload || options.debug_folders.empty(), "--debug-dir requires --preload or --attach");
  require(options.preload || !options.debuginfod, "--debuginfod requires --preload or --attach");
  require(options.preload || app.count("--unwinder") == 0, "--unwinder requires --preload");
  require(options.unwinder == UnwinderKind::fast || options.dry_run || may_have_libunwind(),
          "--unwinder libunwind needs libunwind.so.8, which is in the package libunwind8");
  require(options.catalog.workload || options.catalog.file.empty(), "--catalog needs --workload or --list");
  require(options.catalog.workload || !options.arguments.empty(),
          "there is no command to run; try: tinyprof-run --preload -- ./program");
  require(app.count("--format") == 0 || options.dry_run, "--format needs --list or --dry-run");
  require(options.grace <= std::chrono::seconds(60), "--grace is at most 60s");
  require(options.timeout != Duration::zero(), "--timeout must be above 0");
  require(options.startup.idle > Duration::zero(), "--idle must be above 0");
  const std::filesystem::path app_name = options.startup.app_name;
  require(app_name.is_relative() && std::ranges::count(app_name, "..") == 0, "--app-name must stay inside the homes");
  require(options.startup.rounds == 0 || !options.no_wait, "--rounds stops every process, so it excludes --no-wait");
  const bool awaits_ready = !options.startup.ready_event.empty() || options.startup.ready_line;
  require(options.startup.rounds == 0 || !options.timeout || awaits_ready,
          "with --rounds, --timeout is the time to get ready, so it needs --ready or --ready-line");
}

// The words after `--control RECORDING`.
ControlRequest request_of(std::vector<std::string> words) {
  const std::string forms = "--control RECORDING is followed by mark NAME, scan or stop";
  require(!words.empty(), forms);
  const std::optional<ControlAction> action = from_name<ControlAction>(words[0]);
  if (!action) throw Error("Usage", forms + ", and not by " + shell_quote(words[0]));
  if (words.size() == 3 && words[1] == "--") words.erase(words.begin() + 1);
  require(words.size() == (action == ControlAction::mark ? 2 : 1), forms + ", and by nothing else");
  if (action != ControlAction::mark) return {*action, {}};
  require(!words[1].empty() && words[1].size() <= ControlRequest::max_mark_bytes,
          fmt::format("a mark's name has 1 to {} bytes", ControlRequest::max_mark_bytes));
  return {*action, words[1]};
}

// A program that is recorded without the runner has no command line for these flags. Says what is wrong, if anything.
bool read_options_variable(Options& options) {
  const char* text = std::getenv("TINYPROF_OPTIONS");
  if (text == nullptr) return true;
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  define_heap({app, "Recording"}, options);
  std::string fault;
  try {
    app.parse(std::string(text));
    if (const std::vector<std::string> rest = app.remaining(); !rest.empty()) {
      throw Error("Usage",
                  fmt::format("it may have {}, and not {}", fmt::join(flags_of(app), ", "), shell_quote(rest[0])));
    }
    check_heap(options);
    return true;
  } catch (const CLI::ParseError& error) {
    fault = error.what();
  } catch (const Error& error) {
    fault = error.cause();
  }
  complain("nothing is recorded: TINYPROF_OPTIONS: " + fault);
  return false;
}

void check_together(const CLI::App& app, const Options& options) {
  if (!options.control.empty()) return allow_only(app, options, "--control", {"--quiet"});
  check_heap(options);
  if (!options.attach.empty()) return check_attach(app, options);
  if (options.collect_for != 0) return allow_only(app, options, "--collect-for", {"--output"});
  if (options.catalog.list) return allow_only(app, options, "--list", {"--catalog", "--format", "--quiet"});
  check_command(app, options);
}

// The headings already tell which flags go together, and long explanations are folded.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string type = option->get_type_size() == 0 ? "" : option->get_type_name();
    return type.empty() ? "" : " " + type.substr(type.starts_with(':') ? 1 : 0);
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr size_t width = 70;
    std::string text = option->get_description();
    for (size_t start = 0; text.size() - start > width; ++start) {
      const size_t space = text.rfind(' ', start + width);
      if (space == std::string::npos || space < start) break;
      text[start = space] = '\n';
    }
    return text;
  }
};

int print_help(const CLI::App& app) {
  // CLI11's own usage line cannot show the command.
  constexpr std::string_view usage = "[OPTIONS]";
  std::string help = app.help();
  std::cout << help.insert(help.find(usage) + usage.size(), " -- COMMAND [ARGUMENT...]");
  return 0;
}

void refuse_unknown_flag(const CLI::App& app, const std::string& word) {
  require(false, "there is no flag " + word + "; the nearest is " +
                     nearest_name(word.substr(0, word.find('=')), flags_of(app)));
}

}  // namespace

void define_flags(CLI::App& app, Options& options) {
  app.name("tinyprof-run")->description(description)->footer(std::string(examples) + harness_examples + exit_statuses);
  app.set_help_all_flag("--help-all", "Also list the flags for workloads, benchmark programs and start-up rounds");
  app.set_version_flag("--version", "tinyprof-run " TINYPROF_VERSION, "Print the version and exit");
  // The first word that is no flag starts the command, whose own flags are left alone.
  app.prefix_command();
  define_recording({app, "Recording"}, options);
  define_attach({app, "A running process"}, options);
  define_control({app, "A running recording"}, options);
  define_supervision({app, "The command"}, options);
  define_catalog({app, harness_headings[0]}, options);
  define_artifacts({app, harness_headings[1]}, options);
  define_rounds({app, harness_headings[2]}, options.startup);
  Group(app, "").value(
      "--collect-for", "PID", [&](const std::string& text) { options.collect_for = positive_number(text); },
      "The agent starts this when it is preloaded with no runner");
}

std::optional<int> parse_command_line(int argc, char** argv, Options& options) {
  // CLI11 never sees what follows `--`, so every byte of it arrives as it was given.
  char** const end = argv + argc;
  char** const dashes = std::find(argv + 1, end, std::string_view("--"));
  CLI::App app;
  define_flags(app, options);
  app.formatter(std::make_shared<HelpFormatter>());
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
    options.arguments = app.remaining();
    if (!options.arguments.empty() && options.arguments[0].starts_with('-'))
      refuse_unknown_flag(app, options.arguments[0]);
    const bool dashes_are_ours = options.arguments.empty() && dashes != end;
    options.arguments.insert(options.arguments.end(), dashes_are_ours ? dashes + 1 : dashes, end);
    if (options.startup.rounds > 0 && app.count("--grace") == 0) options.grace = std::chrono::seconds(3);
    if (!options.control.empty()) options.request = request_of(std::exchange(options.arguments, {}));
    check_together(app, options);
    if (options.collect_for != 0 && !read_options_variable(options)) return exit_runner_failed;
    return std::nullopt;
  } catch (const CLI::CallForHelp&) {
    for (CLI::Option* option : app.get_options()) {
      if (std::ranges::count(harness_headings, option->get_group()) != 0) option->group("");
    }
    return print_help(*app.footer(std::string(examples) + exit_statuses));
  } catch (const CLI::CallForAllHelp&) {
    return print_help(app);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    complain(error.what());
  } catch (const Error& error) {
    complain(error.cause());
  }
  complain("tinyprof-run --help lists the flags");
  return exit_runner_failed;
}

}  // namespace tinyprof::runner
