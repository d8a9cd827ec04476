// Does nothing but allocate and free. usage: allocate MODE COUNT THREADS; the threads share COUNT.
//   cycle    COUNT calls of malloc and free, which replace blocks at random in a set of 1,024
//   ballast  the same, beside 32 MiB that stay resident
//   hold     allocates COUNT blocks, then frees them all
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { slots = 1024, max_threads = 1024, ballast_bytes = 32 << 20 };

static long share;
static char* volatile ballast;

static uint32_t next_random(uint32_t* state) { return (*state = *state * 1664525 + 1013904223) >> 8; }

static void* cycle(void* seed) {
  uint32_t state = (uint32_t)(uintptr_t)seed;
  void* volatile blocks[slots] = {0};
  for (long calls = 0; calls < share; calls += 2) {
    const uint32_t random = next_random(&state);
    free(blocks[random % slots]);
    blocks[random % slots] = malloc(16 + 16 * (random / slots % 16));
  }
  for (int slot = 0; slot < slots; slot++) free(blocks[slot]);
  return NULL;
}

static void* hold(void* seed) {
  uint32_t state = (uint32_t)(uintptr_t)seed;
  void** newest = NULL;
  for (long blocks = 0; blocks < share; blocks++) {
    void** block = malloc(16 + 16 * (next_random(&state) / slots % 4));
    *block = newest;
    newest = block;
  }
  while (newest != NULL) {
    void** older = *newest;
    free(newest);
    newest = older;
  }
  return NULL;
}

int main(int argc, char** argv) {
  const long threads = argc == 4 ? atol(argv[3]) : 0;
  if (threads < 1 || threads > max_threads) return 2;
  share = atol(argv[2]) / threads;
  void* (*work)(void*) = strcmp(argv[1], "hold") == 0 ? hold : cycle;
  if (strcmp(argv[1], "ballast") == 0) ballast = memset(malloc(ballast_bytes), 1, ballast_bytes);

  pthread_t others[max_threads];
  for (long i = 1; i < threads; i++) {
    if (pthread_create(&others[i], NULL, work, (void*)i) != 0) return 1;
  }
  work(NULL);
  for (long i = 1; i < threads; i++) pthread_join(others[i], NULL);
  return 0;
}
