// An interactive bash on a pseudo-terminal, typed at as a person would.
#include <gtest/gtest.h>
#include <poll.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>

#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

class Terminal : public testing::Test, protected Sandbox {
 protected:
  void SetUp() override {
    write("echoer", "echo started; while read -r line; do echo \"got [$line]\"; done");
    write("rc", "PS1='prompt> '; unset HISTFILE; stty -echo; PATH=" + (build_dir() / "bin").native() + ":$PATH");
    shell_ = forkpty(&terminal_, nullptr, nullptr, nullptr);
    ASSERT_GE(shell_, 0);
    if (shell_ == 0) {
      std::filesystem::current_path(path());
      execlp("env", "env", "--default-signal", "LC_ALL=C", "TERM=dumb", "bash", "--noediting", "--rcfile", "rc", "-i",
             nullptr);
      _exit(127);
    }
    await("prompt> ");
  }

  void TearDown() override {
    close(terminal_);  // The hang-up ends the shell and its jobs.
    waitpid(shell_, nullptr, 0);
  }

  void type(const std::string& keys) const { ASSERT_EQ(::write(terminal_, keys.data(), keys.size()), keys.size()); }

  // Gives what came before the text.
  std::string await(const std::string& text) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (screen_.find(text) == std::string::npos) {
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no '" + text + "' in:\n" + screen_);
      pollfd output{terminal_, POLLIN, 0};
      std::array<char, 4096> bytes{};
      if (poll(&output, 1, 100) <= 0) continue;
      screen_.append(bytes.data(), std::max<ssize_t>(0, ::read(terminal_, bytes.data(), bytes.size())));
    }
    std::string before = screen_.substr(0, screen_.find(text));
    screen_.erase(0, before.size() + text.size());
    return before;
  }

  void expect_echo(const std::string& word) {
    type(word + "\n");
    await("got [" + word + "]");
  }

  std::string status() {
    await("prompt> ");
    type("echo status=$?.\n");
    await("status=");
    return await(".");
  }

 private:
  int terminal_ = -1;
  pid_t shell_ = 0;
  std::string screen_;
};

TEST_F(Terminal, TheProgramReadsTheKeyboard) {
  type("tinyprof-run --preload -- sh echoer\n");
  await("started");
  expect_echo("hello");
  type("\x04");
  await("tinyprof-analyze");
  EXPECT_EQ(status(), "0");
}

TEST_F(Terminal, CtrlCEndsTheProgramAndTheLoopAroundIt) {
  write("loop", "for i in 1 2; do tinyprof-run --preload -o r$i -- sh echoer; done");
  type("bash loop\n");
  await("started");
  type("\x03");
  EXPECT_EQ(status(), "130");
  EXPECT_NE(read("r1/run.json").find("\"exit_code\": 130"), std::string::npos);
  EXPECT_FALSE(exists(path() / "r2"));
}

TEST_F(Terminal, AProgramThatCatchesCtrlCGetsItOnceAndGoesOn) {
  write("catcher",
        "n=0; trap 'n=$((n+1)); echo caught' INT; echo started; until read -r line; do :; done; exit $((10+n))");
  type("tinyprof-run --preload -- sh catcher\n");
  await("started");
  type("\x03");
  await("caught");
  type("done\n");
  EXPECT_EQ(status(), "11");
}

TEST_F(Terminal, CtrlZAndFgSuspendAndResume) {
  type("tinyprof-run --preload -- sh echoer\n");
  await("started");
  for (const std::string word : {"once", "twice"}) {
    type("\x1a");
    await("Stopped");
    EXPECT_EQ(status(), "148");
    type("fg\n");
    await("echoer");
    expect_echo(word);
  }
  type("\x04");
  EXPECT_EQ(status(), "0");
}

TEST_F(Terminal, ABackgroundJobStopsWhenItReadsAndGoesOnInTheForeground) {
  type("set -b; tinyprof-run --preload -- sh echoer &\n");
  await("Stopped");
  await("echoer");
  type("fg\n");
  await("echoer");
  expect_echo("hello");
  type("\x04");
  EXPECT_EQ(status(), "0");
}

TEST_F(Terminal, APagerAfterThePipeKeepsTheKeyboard) {
  type("tinyprof-run --preload -- sh -c 'echo first; exec sleep 600' | { read -r line; sh echoer </dev/tty; }\n");
  await("started");
  expect_echo("hello");
  type("\x03");
  EXPECT_EQ(status(), "130");
}

TEST_F(Terminal, AProgramBeforeAPipeReadsTheKeyboard) {
  type("tinyprof-run --preload -- sh echoer | cat\n");
  await("started");
  expect_echo("hello");
  type("\x1a");
  await("Stopped");
  await("prompt> ");
  type("fg\n");
  await("echoer");
  expect_echo("again");
  type("\x04");
  EXPECT_EQ(status(), "0");
}

TEST_F(Terminal, CtrlCEndsTheWaitForADaemon) {
  type("tinyprof-run -o r -- sh -c 'setsid sleep 600 & echo $! >daemon; exit 6'\n");
  await("waiting for");
  type("\x03");
  EXPECT_EQ(status(), "6");
  EXPECT_EQ(kill(std::stoi(read("daemon")), SIGKILL), 0);
}

}  // namespace
}  // namespace tinyprof::test
