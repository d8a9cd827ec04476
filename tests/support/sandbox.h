// A scratch folder in which a test runs shell commands as a user would.
#pragma once

#include <filesystem>
#include <string>

namespace tinyprof::test {

struct Outcome {
  int status = 0;  // As the shell reports it: 128 plus the signal for a death by signal.
  std::string out;
  std::string err;
};

class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  // Runs `script` with bash in the folder, with no standard input. The built programs are first on PATH, and
  // $SOURCE, $FIXTURES and $BUILD name those folders.
  [[nodiscard]] Outcome run(const std::string& script) const;
  // The same for a step that must succeed: gives its output, or throws with its standard error.
  std::string must(const std::string& script) const;  // NOLINT(modernize-use-nodiscard)

  void write(const std::string& name, const std::string& content) const;
  [[nodiscard]] std::string read(const std::string& name) const;
  [[nodiscard]] const std::filesystem::path& path() const { return work_; }

 private:
  std::filesystem::path root_;
  std::filesystem::path work_;
};

// After this line of a script, `cc` and `c++` build programs that run on Debian 11's libc, which scripts/old-root
// fetches.
inline constexpr const char* on_glibc_2_31 =
    "export SYSROOT=${SYSROOT:-$BUILD/debian-11/sysroot} PATH=$FIXTURES/portable/sysroot-compilers:$PATH\n";

std::filesystem::path source_dir();
std::filesystem::path build_dir();

}  // namespace tinyprof::test
