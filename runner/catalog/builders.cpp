#include "runner/catalog/builders.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "shared/base/digest.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

Words mode_options(const BuildSettings& settings, BuildMode mode, const Words& by_default) {
  const auto replaced = settings.modes.find(mode);
  return replaced == settings.modes.end() ? by_default : replaced->second;
}

// CMake's own types either drop debug information or assertions, so each mode gives its flags.
Words cmake_mode(BuildMode mode) {
  struct Type {
    std::string name;
    std::string suffix;
    std::string flags;
  };
  const Type type = mode == BuildMode::debug  ? Type{"Debug", "DEBUG", "-g"}
                    : mode == BuildMode::safe ? Type{"RelWithDebInfo", "RELWITHDEBINFO", "-O2 -g"}
                    : mode == BuildMode::fast ? Type{"Release", "RELEASE", "-O3 -g -DNDEBUG"}
                                              : Type{"MinSizeRel", "MINSIZEREL", "-Os -g -DNDEBUG"};
  return {"-DCMAKE_BUILD_TYPE=" + type.name, "-DCMAKE_C_FLAGS_" + type.suffix + "=" + type.flags,
          "-DCMAKE_CXX_FLAGS_" + type.suffix + "=" + type.flags};
}

Build with_cmake(const BuildSettings& settings, const BuildRequest& request) {
  Words options = mode_options(settings, request.mode, cmake_mode(request.mode));
  append(options, request.options);
  // CMake remembers an option after it has been dropped, so each set of options has its own folder.
  constexpr size_t digest_length = 8;
  std::string name = "tinyprof-" + std::string(name_of(request.mode));
  if (options != cmake_mode(request.mode))
    name += "-" + to_hex(digest_of(shell_command(options))).substr(0, digest_length);
  const fs::path directory = settings.directory.empty() ? fs::path("build") / name : settings.directory;

  Build build;
  build.binaries = (request.project / directory).lexically_normal().lexically_proximate(request.cwd);
  Words configure{"cmake", "-S", request.project.lexically_proximate(request.cwd), "-B", build.binaries};
  append(configure, options);
  build.preparation = {configure};
  build.step = {"cmake", "--build", build.binaries};
  append(build.step, settings.flags.value_or(Words()));
  append(build.step, {"--target", request.step});
  return build;
}

// Zig has no flag that keeps symbols, but many projects declare this option.
bool has_strip_option(const fs::path& project) {
  std::ifstream file(project / "build.zig");
  std::string code;
  for (std::string line; std::getline(file, line);) code += line.substr(0, line.find("//"));
  std::erase_if(code, [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; });
  return code.find(R"(.option(bool,"strip",)") != std::string::npos;
}

Build with_zig(const BuildSettings& settings, const BuildRequest& request) {
  constexpr std::array zig_modes{"Debug", "ReleaseSafe", "ReleaseFast", "ReleaseSmall"};  // By BuildMode.
  const char* zig = std::getenv("TINY_PROFILE_ZIG");

  Build build;
  build.step_runs_program = true;
  build.binaries = request.project.lexically_proximate(request.cwd);
  build.step = {zig != nullptr && *zig != '\0' ? zig : "zig", "build"};
  // A relative path means the same file in whichever folder the build runs.
  if (build.step[0].find('/') != std::string::npos) build.step[0] = fs::absolute(build.step[0]);
  append(build.step, settings.flags.value_or(Words{"-fno-incremental"}));
  if (request.project != request.cwd) append(build.step, {"--build-file", request.project / "build.zig"});
  build.step.push_back(request.step);
  append(build.step, mode_options(settings, request.mode,
                                  {std::string("-Doptimize=") + zig_modes[static_cast<size_t>(request.mode)]}));
  append(build.step, request.options);

  const auto is_about_stripping = [](const std::string& word) {
    return word.starts_with("-D") && word.find("strip") != std::string::npos;
  };
  if (std::ranges::any_of(build.step, is_about_stripping)) return build;
  if (has_strip_option(request.project)) {
    build.step.emplace_back("-Dstrip=false");
  } else if (request.mode == BuildMode::small) {
    build.notice = "Zig drops symbols in this mode unless build.zig sets .strip = false, or has an option 'strip'";
  }
  return build;
}

}  // namespace

bool is_project(Builder builder, const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(folder / (builder == Builder::zig ? "build.zig" : "CMakeLists.txt"), unreadable);
}

Build build_with(Builder builder, const BuildSettings& settings, const BuildRequest& request) {
  return builder == Builder::zig ? with_zig(settings, request) : with_cmake(settings, request);
}

}  // namespace tinyprof::runner
