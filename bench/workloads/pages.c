// `pages touch GIB` fills that much with blocks and rereads them. `pages reserve GIB` maps that much, and works in a
// few places of it.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { page = 4096, mib = 1 << 20 };

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const size_t bytes = (size_t)(atof(argv[2]) * 1024) * mib;
  if (strcmp(argv[1], "touch") == 0) {
    const size_t size = 64 << 10;
    char* volatile* blocks = malloc(bytes / size * sizeof *blocks);
    for (size_t i = 0; i < bytes / size; ++i) blocks[i] = memset(malloc(size), 1, size);
    for (size_t i = 0; i < bytes / size; ++i) memset(blocks[i], 2, size);
    return 0;
  }
  char* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return 1;
  for (int round = 0; round < 60; ++round) {
    for (size_t place = 0; place < 64; ++place) memset(memory + bytes / 64 / page * page * place, round, 4 * mib);
  }
  return 0;
}
