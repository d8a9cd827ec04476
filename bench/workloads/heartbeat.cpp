// A program that measures what an attach does to it. usage: heartbeat IDLE_THREADS BUSY_THREADS
// It answers each line of input with a number of seconds:
//   g  the longest time without a heartbeat since the last line
//   s  the time that a fixed batch of malloc, new, free and delete takes
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

std::atomic<double> longest_gap;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void beat() {
  for (double last = now();; usleep(500)) {
    const double time = now();
    longest_gap = std::max(longest_gap.load(), time - last);
    last = time;
  }
}

double time_batch() {
  const double start = now();
  for (unsigned call = 0; call < 100'000; ++call) {
    void* volatile block = malloc(16 + call % 512);
    char* volatile object = new char[16 + call % 128];
    free(block);
    delete[] object;
  }
  return now() - start;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  std::thread(beat).detach();
  for (int count = atoi(argv[1]); count > 0; --count) std::thread(pause).detach();
  for (int count = atoi(argv[2]); count > 0; --count) {
    std::thread([] {
      for (;;) time_batch();
    }).detach();
  }
  for (char line[8]; fgets(line, sizeof line, stdin) != nullptr; fflush(stdout)) {
    printf("%f\n", line[0] == 'g' ? longest_gap.exchange(0) : time_batch());
  }
  _exit(0);
}
