// A library's failed assertion, in a thread that blocks every signal as the runner's do.
#include "shared/base/out_of_memory.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <csignal>

namespace tinyprof {
namespace {

void fail_an_assertion_after(int error) {
  prepare_for_out_of_memory(125);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  // The function that a shared library's call is bound to.
  auto* fail =
      reinterpret_cast<void (*)(const char*, const char*, unsigned, const char*)>(dlsym(RTLD_DEFAULT, "__assert_fail"));
  errno = error;
  fail("table", "hash.c", 266, "resize");
}

TEST(FailedAssertion, AfterAFailedAllocationIsOnlyALackOfMemory) {
  EXPECT_EXIT(fail_an_assertion_after(ENOMEM), testing::ExitedWithCode(125), "^units_test: OutOfMemory: ");
}

TEST(FailedAssertion, OtherwiseAbortsAndSaysWhere) {
  EXPECT_EXIT(fail_an_assertion_after(0), testing::KilledBySignal(SIGABRT), "hash.c:266: resize: .*table");
}

}  // namespace
}  // namespace tinyprof
