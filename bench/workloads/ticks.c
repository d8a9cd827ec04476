// ticks LIFETIME PAUSE: allocates a block every PAUSE milliseconds, and crashes after LIFETIME. Prints the time of each
// block, and then that of the crash.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void* volatile kept;
static char buffer[64];

static long now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
  const long end = now_ms() + atol(argv[1]);
  for (long next = now_ms(); now_ms() < end; usleep(200)) {
    if (now_ms() < next) continue;
    kept = malloc(1000);
    printf("%ld\n", now_ms());
    next += atol(argv[2]);
  }
  printf("%ld\n", now_ms());
  __builtin_trap();
}
