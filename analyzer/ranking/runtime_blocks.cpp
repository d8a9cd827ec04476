#include "analyzer/ranking/runtime_blocks.h"

#include <algorithm>
#include <array>

#include "analyzer/ranking/function_names.h"
#include "analyzer/ranking/pattern.h"
#include "analyzer/ranking/site_finder.h"

namespace tinyprof::analyzer {
namespace {

enum class Owner : uint8_t { program, runtime, stream_buffer, stream };

// None hands its caller a block. A stripped C library names only what it exports, and an export that ends in a jump
// leaves no frame, so there are both kinds of name.
// clang-format off
constexpr auto keepers = std::to_array<std::string_view>({
    "setlocale", "textdomain", "bindtextdomain", "bind_textdomain_codeset", "*gettext", "mbrtowc", "wcrtomb", "btowc",
    "mbstowcs", "wcstombs", "mbsrtowcs", "wcsrtombs", "__wcsmbs_load_conv",
    "__tz_convert", "tzset", "localtime", "localtime_r", "gmtime", "gmtime_r", "mktime", "timelocal", "ctime", "ctime_r", "strftime*",
    "getpwuid*", "getpwnam*", "getgrgid*", "getgrnam*", "__nss_*", "__resolv_context_get*", "dlerror", "dlsym",
    "__cxa_atexit", "on_exit", "__register_atfork", "std::ios_base::sync_with_stdio", "std::ios_base::Init::Init",
    "std::io::stdio::stdout", "std::io::stdio::stdin", "std::io::stdio::_print", "std::rt::lang_start_internal"});
constexpr auto buffer_makers = std::to_array<std::string_view>({"_IO_doallocbuf", "_IO_wdoallocbuf"});
constexpr auto stream_makers = std::to_array<std::string_view>({"fopen*", "__fopen_internal", "fdopen", "popen", "tmpfile*"});
// clang-format on

// More than this from one stack is growth, such as the records of threads that are never joined.
constexpr uint64_t max_one_time_blocks = 1024;
// How to know the block of an fopen that left no named frame.
constexpr uint64_t glibc_stream_bytes = 472;

class Owners {
 public:
  explicit Owners(const Ledger& ledger) : ledger_(ledger), finder_(ledger, wrappers_) {}

  // Only the frames inside the runtime count: what a callback allocates is the program's.
  Owner of(StackIndex stack) {
    for (FramePosition at = finder_.innermost(stack); at && finder_.role(at) != Role::program; at = finder_.outer(at)) {
      const auto [entry, added] = by_frame_.try_emplace({at.address, at.inlined});
      if (added) entry->second = of(at);
      if (entry->second != Owner::program) return entry->second;
    }
    return Owner::program;
  }

  bool is_in_library(StackIndex stack) {
    const FramePosition innermost = finder_.innermost(stack);
    return innermost && finder_.role(innermost) == Role::library;
  }

 private:
  [[nodiscard]] Owner of(FramePosition position) const {
    const ledger::ModuleNote* module = ledger_.names.module(position.address);
    if (module != nullptr && is_loader(module->path)) return Owner::runtime;
    const std::string name = bare_name(finder_.frame(position).function);
    const auto is_name = [&](std::string_view pattern) { return matches_whole(pattern, name); };
    if (std::ranges::any_of(keepers, is_name)) return Owner::runtime;
    if (std::ranges::any_of(buffer_makers, is_name)) return Owner::stream_buffer;
    return std::ranges::any_of(stream_makers, is_name) ? Owner::stream : Owner::program;
  }

  const Ledger& ledger_;
  Wrappers wrappers_;
  SiteFinder finder_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Owner> by_frame_;
};

}  // namespace

std::vector<StackCosts*> runtime_leaks(const Ledger& ledger, Profile& profile) {
  Owners owners(ledger);
  std::vector<StackCosts*> rows;
  std::vector<StackCosts*> buffers;
  bool stream_leaked = false;
  for (StackCosts& row : profile.stacks) {
    if (row.costs[Cost::leaked] == 0) continue;
    const Owner owner = owners.of(row.stack);
    if (owner == Owner::runtime && row.costs.leaked_blocks <= max_one_time_blocks) rows.push_back(&row);
    if (owner == Owner::stream_buffer) buffers.push_back(&row);
    stream_leaked |=
        owner == Owner::stream ||
        (row.costs[Cost::leaked] == row.costs.leaked_blocks * glibc_stream_bytes && owners.is_in_library(row.stack));
  }
  // Buffers are those of the standard streams only if the program closed all of its own.
  if (!stream_leaked) rows.insert(rows.end(), buffers.begin(), buffers.end());
  return rows;
}

}  // namespace tinyprof::analyzer
