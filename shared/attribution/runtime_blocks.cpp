#include "shared/attribution/runtime_blocks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <optional>

#include "shared/attribution/function_names.h"
#include "shared/attribution/glibc_files.h"
#include "shared/attribution/pattern.h"
#include "shared/attribution/wrappers.h"

namespace tinyprof {
namespace {

enum class Owner : uint8_t { program, runtime, stream_buffer, stream };

// Functions that allocate for the runtime's own use, and never return the block to their caller. Internal names are
// listed beside public ones: a stripped libc has only the public names, and a public function that ends in a tail call
// leaves no frame.
constexpr auto keepers = std::to_array<std::string_view>({"setlocale",
                                                          "textdomain",
                                                          "bindtextdomain",
                                                          "bind_textdomain_codeset",
                                                          "*gettext",
                                                          "mbrtowc",
                                                          "wcrtomb",
                                                          "btowc",
                                                          "mbstowcs",
                                                          "wcstombs",
                                                          "mbsrtowcs",
                                                          "wcsrtombs",
                                                          "__wcsmbs_load_conv",
                                                          "__tz_convert",
                                                          "tzset",
                                                          "localtime",
                                                          "localtime_r",
                                                          "gmtime",
                                                          "gmtime_r",
                                                          "mktime",
                                                          "timelocal",
                                                          "ctime",
                                                          "ctime_r",
                                                          "strftime*",
                                                          "getpwuid*",
                                                          "getpwnam*",
                                                          "getgrgid*",
                                                          "getgrnam*",
                                                          "__nss_*",
                                                          "__resolv_context_get*",
                                                          "dlerror",
                                                          "dlsym",
                                                          "__cxa_atexit",
                                                          "on_exit",
                                                          "__register_atfork",
                                                          "std::ios_base::sync_with_stdio",
                                                          "std::ios_base::Init::Init",
                                                          "std::io::stdio::stdout",
                                                          "std::io::stdio::stdin",
                                                          "std::io::stdio::_print",
                                                          "std::rt::lang_start_internal"});
constexpr auto buffer_makers = std::to_array<std::string_view>({"_IO_doallocbuf", "_IO_wdoallocbuf"});
constexpr auto stream_makers =
    std::to_array<std::string_view>({"fopen*", "__fopen_internal", "fdopen", "popen", "tmpfile*"});
// clang-format on

// A stack with more live blocks than this is leaking, and not initialising something once.
constexpr uint64_t max_one_time_blocks = 1024;
// The size of what fopen allocates. It identifies a leaked FILE when the stack has no named frame.
constexpr uint64_t glibc_stream_bytes = 472;
constexpr uint64_t old_glibc_stream_bytes = 552;  // In 2.28.

class Owners {
 public:
  Owners(const ledger::FrameTree& tree, const std::function<NamedCode(uint64_t)>& code_at)
      : tree_(tree), code_at_(code_at) {}

  // Only the frames inside the runtime count: what a callback allocates is the program's.
  Owner of(const LiveStack& stack) {
    std::optional<Owner> owner = stack.site == 0 ? Owner::program : at(stack.site).owner;
    for (uint32_t node = stack.caller; !owner && node != 0; node = tree_[node].caller) {
      owner = at(tree_[node].address).owner;
    }
    return owner.value_or(Owner::program);
  }

  bool has_size_of_streams(const LiveStack& stack) {
    if (stack.site == 0) return false;
    const auto each_has = [&](uint64_t bytes) { return stack.live.bytes == stack.live.blocks * bytes; };
    return (each_has(glibc_stream_bytes) && at(stack.site).in_library) ||
           (each_has(old_glibc_stream_bytes) && at(stack.site).unnamed_in_libc);
  }

 private:
  struct Verdict {
    std::optional<Owner> owner;  // None: the frames further out decide.
    bool in_library = false;
    bool unnamed_in_libc = false;
  };

  const Verdict& at(uint64_t address) {
    const auto [entry, added] = verdicts_.try_emplace(address);
    if (!added) return entry->second;
    const ledger::SourceFrame unnamed;
    auto [frames, module] = code_at_(address);
    if (frames.empty()) frames = {&unnamed, 1};
    Verdict& verdict = entry->second;
    verdict.unnamed_in_libc = frames.front().function.empty() && is_libc(module);
    for (const ledger::SourceFrame& frame : frames) {
      const Role role = Wrappers().role(frame, module);
      if (&frame == frames.data()) verdict.in_library = role == Role::library;
      verdict.owner = role == Role::program ? Owner::program : owner_of(frame, module);
      if (verdict.owner) break;
    }
    return verdict;
  }

  static std::optional<Owner> owner_of(const ledger::SourceFrame& frame, std::string_view module) {
    // Before glibc 2.34, libdl keeps a block for each thread's last error.
    if (is_loader(module) || is_libdl(module)) return Owner::runtime;
    const std::string name = bare_name(frame.function);
    const auto is_name = [&](std::string_view pattern) { return matches_whole(pattern, name); };
    if (std::ranges::any_of(keepers, is_name)) return Owner::runtime;
    if (std::ranges::any_of(buffer_makers, is_name)) return Owner::stream_buffer;
    if (std::ranges::any_of(stream_makers, is_name)) return Owner::stream;
    return std::nullopt;
  }

  const ledger::FrameTree& tree_;
  const std::function<NamedCode(uint64_t)>& code_at_;
  absl::flat_hash_map<uint64_t, Verdict> verdicts_;
};

}  // namespace

std::vector<ledger::Amount> kept_by_runtime(std::span<const LiveStack> stacks, const ledger::FrameTree& tree,
                                            const std::function<NamedCode(uint64_t address)>& code_at,
                                            std::span<const ledger::EndNote::Unjoined> unjoined) {
  Owners owners(tree, code_at);
  std::vector<ledger::Amount> kept(stacks.size());
  std::vector<size_t> buffers;
  bool stream_leaked = false;
  for (size_t index = 0; index < stacks.size(); ++index) {
    const LiveStack& stack = stacks[index];
    const Owner owner = owners.of(stack);
    if (owner == Owner::runtime) {
      ledger::Amount rest = stack.live;
      if (const auto threads = std::ranges::find(unjoined, stack.id, &ledger::EndNote::Unjoined::stack);
          threads != unjoined.end()) {
        rest -= {std::min(rest.bytes, threads->bytes), std::min(rest.blocks, threads->blocks)};
      }
      if (rest.blocks <= max_one_time_blocks) kept[index] = rest;
    }
    if (owner == Owner::stream_buffer) buffers.push_back(index);
    stream_leaked |= owner == Owner::stream || owners.has_size_of_streams(stack);
  }
  // If the program closed all of its own streams, the remaining buffers belong to stdin, stdout and stderr.
  if (stream_leaked) return kept;
  for (const size_t index : buffers) kept[index] = stacks[index].live;
  return kept;
}

}  // namespace tinyprof
