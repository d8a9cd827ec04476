#include "runner/blind_spots/descriptions.h"

#include <fmt/core.h>

#include <filesystem>

#include "shared/arch/arch.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

constexpr const char* unknown_python_code = "unknown_python";
constexpr char unseen_pool_code[] = "unseen_pool";
constexpr char rank_mappings[] = "`top --by resident` ranks the resident bytes of its mappings";
constexpr char give_debug_file[] = "if it is stripped, give its debug file with --debug-dir or --debuginfod";
constexpr char seccomp_remedy[] = "run it without the filter, or let that allow the calls that the page Limits lists";

std::string program_name(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  return name.empty() ? "a program" : name;
}

}  // namespace

ledger::BlindSpotNote describe_blind_spot(protocol::BlindSpot blind_spot, const std::string& program) {
  using protocol::BlindSpot;
  const std::string name = program_name(program);
  const auto unobserved = [&](std::string_view why) {
    return fmt::format("{} {}, so its heap was not observed", name, why);
  };
  switch (blind_spot) {
    case BlindSpot::statically_linked:
      return {"static", unobserved("is statically linked"),
              "`tinyprof-analyze resident` shows the resident bytes of its mappings; for its heap, use a dynamically "
              "linked build"};
    case BlindSpot::privileged:
      return {"setuid", unobserved("is setuid, setgid or has file capabilities, and the loader refuses it the agent"),
              "record a copy without those rights, as the user whose rights it needs"};
    case BlindSpot::other_architecture:
      return {"other_architecture", unobserved("is a 32-bit program, or one for another processor"),
              fmt::format("use an {} build", arch::processor_name)};
    case BlindSpot::other_libc:
      return {"other_libc", unobserved("uses musl or another libc than glibc"), "use a build for glibc"};
    case BlindSpot::sanitizer:
      return {"sanitizer", unobserved("is built with a sanitizer or preloads one, which has its own allocator"),
              "use a build without -fsanitize"};
    case BlindSpot::own_allocator:
      return {own_allocator_code, fmt::format("{} defines its own malloc, and that allocator was not observed", name),
              rank_mappings};
    case BlindSpot::patching_refused:
      return {"patching_refused",
              "the system forbids changes to libc's code, so the page operations inside malloc, and children started "
              "with another environment, were not observed",
              "run without the policy that denies writable code, such as MemoryDenyWriteExecute"};
    case BlindSpot::other_namespace:
      return {"dlmopen", fmt::format("{} loaded a second libc with dlmopen, and its heap was not observed", name),
              "load that library with dlopen"};
    case BlindSpot::agent_unreachable:
      return {"agent_unreachable",
              unobserved("runs as a user, in a root folder or in a sandbox that cannot load the agent"),
              "install tinyprof where that process can read and run it, under the same path"};
    case BlindSpot::files_unseen:
      return {"files_unseen",
              fmt::format("the opens and renames of {} were not observed: it runs without the agent, or makes its "
                          "system calls without libc, as Go does",
                          name),
              "`strace -f -e trace=file` shows them"};
    case BlindSpot::saved_pointers:
      return {
          "saved_pointers",
          fmt::format("the allocator's code in {} could not be changed, so calls through pointers to malloc or free "
                      "that were saved before the attach were not observed",
                      name),
          "start it with --preload"};
    case BlindSpot::old_glibc:
      return {"old_glibc",
              unobserved(fmt::format("runs on a glibc older than {}, which the agent needs", protocol::oldest_glibc)),
              "run it on a newer system; `tinyprof-analyze resident` still shows its memory"};
    case BlindSpot::seccomp:
      return {"seccomp",
              unobserved("was started under a seccomp filter that forbids system calls which the agent needs"),
              seccomp_remedy};
    case BlindSpot::no_room:
      return {"no_room", unobserved("was started with no room left for the agent's variables"),
              "give it fewer arguments, or raise `ulimit -s`"};
    case BlindSpot::heap_destroyed:
      return {"heap_destroyed",
              fmt::format("{} freed a whole heap at once, as mi_heap_destroy does, so its blocks still count as live",
                          name),
              "the peak and the leaks may be too high; free each block before its heap is destroyed"};
    default:
      return {"agent_absent",
              unobserved("ended before the agent had started, or ran where the agent could not reach the runner"),
              "if it ran in a sandbox, start tinyprof-run inside that, or use --attach"};
  }
}

ledger::BlindSpotNote embedded_allocator_spot(const std::string& allocator, const std::string& program) {
  return {own_allocator_code,
          fmt::format("{} has its own allocator built in ({}), and that allocator was not observed",
                      program_name(program), allocator),
          allocator.starts_with("Go") ? "use Go's own heap profile for that; the figures here are those of its C code"
                                      : fmt::format("{}; {}", give_debug_file, rank_mappings)};
}

ledger::BlindSpotNote unhooked_allocator_spot(ledger::AllocatorFamily family, bool has_malloc,
                                              const std::string& module, const std::string& obstacle) {
  const std::string what = family != ledger::AllocatorFamily::other
                               ? fmt::format("has its own allocator built in ({})", name_of(family))
                           : has_malloc ? "defines its own malloc"
                                        : "has its own allocator built in";
  return {own_allocator_code,
          fmt::format("{} {}, whose calls could not all be observed: {}", program_name(module), what, obstacle),
          rank_mappings};
}

ledger::BlindSpotNote unseen_allocations_spot(const std::string& module, uint64_t freed) {
  return {own_allocator_code,
          fmt::format("{} has its own allocator built in, whose calls could not all be observed: {} blocks were freed "
                      "that no observed call had allocated",
                      program_name(module), freed),
          fmt::format("{}; {}", give_debug_file, rank_mappings)};
}

ledger::BlindSpotNote unhooked_pool_spot(const std::string& pool, const std::string& module,
                                         const std::string& obstacle) {
  return {
      unseen_pool_code,
      fmt::format("the calls of the pool {} in {} could not all be observed: {}", pool, program_name(module), obstacle),
      "name another pair of the pool's functions, such as their callers; the heap's figures are not affected"};
}

ledger::BlindSpotNote misread_pool_spot(const std::string& pool, bool is_size) {
  return {unseen_pool_code,
          fmt::format("the figures of the pool {} are wrong: {}", pool,
                      is_size ? "the argument that was taken for the size is too large to be one"
                              : "most of what it was given to free is none of its blocks"),
          fmt::format("check {}= of --pool. `this` counts as an argument, and a compiler may drop an unused one of a "
                      "static function",
                      is_size ? "size" : "block")};
}

ledger::BlindSpotNote unknown_pool_spot(const Error& error) {
  return {unseen_pool_code, "a pool was not recorded: " + error.cause(), "the heap's figures are not affected"};
}

ledger::BlindSpotNote unseen_heap_spot(const std::string& module, uint64_t bytes) {
  return {"unseen_heap",
          fmt::format("an allocator in {} grew by about {} of resident memory through calls that were not observed",
                      program_name(module), format_bytes(bytes)),
          fmt::format("{}; name its two functions with --pool; {}", give_debug_file, rank_mappings)};
}

ledger::BlindSpotNote unseen_frees_spot(uint64_t count) {
  return {"unseen_frees",
          fmt::format("{} blocks were freed by calls that were not observed, so they count as live until their "
                      "addresses were used again",
                      count),
          "the peak and the leaks may be too high; free each block through the family of calls that made it"};
}

ledger::BlindSpotNote seccomp_loss_spot(const std::string& program) {
  return {"seccomp",
          fmt::format("the seccomp filter of {} forbids system calls which the agent needs, so some of its events or "
                      "callers were not observed",
                      program_name(program)),
          seccomp_remedy};
}

ledger::BlindSpotNote not_attached_spot(const std::string& cause) {
  return {"not_attached", cause, "to record only the others, name each with --attach and give --no-children"};
}

ledger::BlindSpotNote refusal_spot(protocol::Refusal why, uint32_t processes) {
  using protocol::Refusal;
  const auto unrecorded = [&](const char* cause) {
    return processes == 1 ? fmt::format("a process was not recorded: {}", cause)
                          : fmt::format("{} processes were not recorded: {}", processes, cause);
  };
  switch (why) {
    case Refusal::no_ring:
      return {"no_ring", unrecorded("there was no room to map a ring"),
              "raise the limit on address space, `ulimit -v`"};
    case Refusal::seccomp:
      return {"seccomp_child", unrecorded("a seccomp filter forbids the system calls that map a ring"), seccomp_remedy};
    case Refusal::no_fork_guard:
      return {"no_wipe_on_fork", unrecorded("the kernel refuses both MADV_WIPEONFORK and MADV_DONTFORK"),
              "allow one of them"};
    case Refusal::unknown_filter:
      return {"seccomp_unread",
              unrecorded("a seccomp filter was installed without libc, and might kill for the agent's system calls"),
              "if the filter lets programs be started, set TINYPROF_TRUST_SECCOMP=1"};
    default:
      return {"ring_gone", "a process found its ring overwritten or taken away, and was not recorded from then on",
              "look for a wild write in the program"};
  }
}

ledger::BlindSpotNote unknown_python_spot(const protocol::PythonMessage& python, const std::string& program) {
  using protocol::PythonSupport;
  const bool is_early = protocol::is_alpha_or_beta(python.version);
  const std::string version = fmt::format("{}Python {}.{}", is_early ? "an alpha or beta of " : "",
                                          python.version >> 24, protocol::minor_version(python.version));
  const std::string what =
      python.support == PythonSupport::other_version ? version + ", which tinyprof does not know"
      : python.support == PythonSupport::other_layout
          ? fmt::format("a build of {} that tinyprof does not know, such as a free-threaded one", version)
          : "a Python whose symbols were stripped";
  return {
      unknown_python_code,
      fmt::format("{} runs {}, so its Python frames and small objects were not observed", program_name(program), what),
      python.support == PythonSupport::no_symbols ? "use an unstripped build, or link it with -rdynamic"
                                                  : "use a standard build of CPython 3.9 to 3.14"};
}

ledger::BlindSpotNote scope_limit_spot() {
  return {"scope_limit",
          "there were more than a million scopes, or a path of more than 4096 bytes; those past the "
          "limit count as their parents",
          "use fewer distinct labels, and leave each scope that is entered"};
}

// The second list is of what was missed in other processes.
bool hides_heap_calls(const ledger::BlindSpotNote& spot) {
  for (const char* code : {"files_unseen", "scope_limit", unknown_python_code, unseen_pool_code}) {
    if (spot.code == code) return false;
  }
  for (const char* code : {"no_ring", "seccomp_child", "no_wipe_on_fork", "seccomp_unread"}) {
    if (spot.code == code) return false;
  }
  return true;
}

}  // namespace tinyprof::runner
