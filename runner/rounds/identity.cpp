#include "runner/rounds/identity.h"

#include <fmt/core.h>
#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <fstream>

#include "runner/base/exit_status.h"
#include "runner/rounds/homes.h"
#include "runner/rounds/round.h"
#include "runner/supervise/unmeasured.h"
#include "shared/base/bundle.h"
#include "shared/base/digest.h"
#include "shared/base/error.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

constexpr const char* unavailable = "unavailable";

std::optional<std::string> answer_of(const Command& question, Duration grace, const InheritedState& inherited) {
  const ScratchFolder scratch;
  const std::filesystem::path path = scratch.path() / "answer";
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::trunc);
  const auto [exit_code, stop_signal] = run_unmeasured(question, path, "/dev/null", grace, inherited);
  if (stop_signal != 0) throw RoundFailure{"interrupted", exit_signal_base + stop_signal};
  if (exit_code != 0) return std::nullopt;
  std::string answer(16 << 10, '\0');
  file.read(answer.data(), static_cast<std::streamsize>(answer.size()));
  answer.resize(file.gcount());
  return std::string(trim(answer));
}

}  // namespace

void Identity::add_file(const std::string& key, const std::filesystem::path& file) {
  std::error_code missing;
  facts[key] = std::filesystem::weakly_canonical(file, missing);
  try {
    facts[key + "_sha256"] = to_hex(digest_of_file(file));
  } catch (const Error&) {
    facts[key + "_sha256"] = unavailable;
  }
}

Identity identify(const Options& options, const Command& command, const InheritedState& inherited) {
  const auto ask = [&](std::vector<std::string> argv) {
    return answer_of({std::move(argv), command.cwd, {}}, options.grace, inherited);
  };
  Identity identity;
  identity.facts["git_commit"] = ask({"git", "rev-parse", "HEAD"}).value_or(unavailable);
  identity.git_dirty = !ask({"git", "--no-optional-locks", "status", "--porcelain"}).value_or("").empty();
  utsname system{};
  uname(&system);
  // The tarball's own glibc is not the machine's. getconf answers "glibc 2.28".
  std::string libc = bundled_folder() ? ask({"getconf", "GNU_LIBC_VERSION"}).value_or("unknown-libc")
                                      : fmt::format("glibc{}", gnu_get_libc_version());
  std::erase(libc, ' ');
  identity.facts["platform"] = fmt::format("{}-{}-{}-with-{}", system.sysname, system.release, system.machine, libc);
  identity.facts["display"] = variable_of(command, "DISPLAY");
  identity.facts["wayland_display"] = variable_of(command, "WAYLAND_DISPLAY");
  for (const std::string& setting : options.startup.identity) {
    const size_t equals = setting.find('=');
    identity.facts[setting.substr(0, equals)] =
        ask({"/bin/sh", "-c", setting.substr(equals + 1)}).value_or(unavailable);
  }
  return identity;
}

}  // namespace tinyprof::runner
