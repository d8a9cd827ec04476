// server_heap BLOCKS CALLS: keeps BLOCKS live, and replaces one at random with every two of its CALLS.
#include <stdint.h>
#include <stdlib.h>

static uint32_t next_random(uint64_t* state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(*state >> 32);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long count = atol(argv[1]);
  void* volatile* blocks = calloc(count, sizeof *blocks);
  uint64_t state = 1;
  for (long index = 0; index < count; ++index) blocks[index] = malloc(16 + 16 * (next_random(&state) % 8));
  // Most calls are for a few hot blocks, as in a server.
  for (long calls = atol(argv[2]); calls > 0; calls -= 2) {
    const uint32_t random = next_random(&state);
    const long index = random / 128 % (random % 16 == 0 ? count : 1024);
    free(blocks[index]);
    blocks[index] = malloc(16 + 16 * (random / 16 % 8));
  }
  return 0;
}
