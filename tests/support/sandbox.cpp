#include "tests/support/sandbox.h"

#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace tinyprof::test {
namespace {

std::string content_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

}  // namespace

std::filesystem::path source_dir() { return SOURCE_DIR; }
std::filesystem::path build_dir() { return BINARY_DIR; }

Sandbox::Sandbox() {
  std::string pattern = std::filesystem::temp_directory_path() / "tinyprof-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  root_ = pattern;
  work_ = root_ / "work";
  std::filesystem::create_directory(work_);
  // Some tests go on as another user.
  std::filesystem::permissions(root_, std::filesystem::perms::others_exec, std::filesystem::perm_options::add);
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

Outcome Sandbox::run(const std::string& script) const {
  std::ofstream(root_ / "script") << "export SOURCE=" << source_dir() << " BUILD=" << build_dir() << "\n"
                                  << "export FIXTURES=\"$SOURCE/fixtures\" PATH=\"$BUILD/bin:$PATH\"\n"
                                  << script << "\n";
  std::ostringstream command;
  command << "cd " << work_ << " && bash ../script </dev/null >../out 2>../err";
  const int status = std::system(command.str().c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), content_of(root_ / "out"),
          content_of(root_ / "err")};
}

std::string Sandbox::must(const std::string& script) const {
  const Outcome outcome = run("set -eo pipefail\n" + script);
  if (outcome.status != 0) {
    throw std::runtime_error(script + "\nexit status " + std::to_string(outcome.status) + "\n" + outcome.err);
  }
  return outcome.out;
}

void Sandbox::write(const std::string& name, const std::string& content) const {
  std::filesystem::create_directories((work_ / name).parent_path());
  std::ofstream(work_ / name, std::ios::binary) << content;
}

std::string Sandbox::read(const std::string& name) const { return content_of(work_ / name); }

}  // namespace tinyprof::test
