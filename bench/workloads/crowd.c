// crowd threads|processes COUNT: has that many alive at once, each with one block, and ends them after two seconds.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int gate[2];
static void* volatile kept;

static void* wait_at_gate(void* unused) {
  char none = 0;
  kept = malloc(100);
  return read(gate[0], &none, 1) == 0 ? unused : kept;
}

int main(int argc, char** argv) {
  if (argc != 3 || pipe(gate) != 0) return 2;
  const int count = atoi(argv[2]);
  const int as_threads = strcmp(argv[1], "threads") == 0;
  pthread_t* threads = calloc(count, sizeof *threads);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  for (int i = 0; i < count; i++) {
    const pid_t child = as_threads ? -pthread_create(&threads[i], &small, wait_at_gate, NULL) : fork();
    if (child < 0) return 1;
    if (as_threads || child != 0) continue;
    close(gate[1]);
    _exit(wait_at_gate(NULL) != NULL);
  }
  sleep(2);  // Longer than a ledger waits to be flushed, so that this is the same at every size.
  close(gate[1]);
  for (int i = 0; i < count; i++) as_threads ? pthread_join(threads[i], NULL) : wait(NULL);
  return 0;
}
