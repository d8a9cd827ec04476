/* An arena in C. Try: tinyprof-analyze RECORDING, for what was asked of it beside what it cost. */
#include <stdio.h>
#include <stdlib.h>
#include <tinyprof.h>

enum { chunk_bytes = 64 * 1024 };

struct chunk {
  struct chunk* previous;
  char bytes[chunk_bytes - sizeof(struct chunk*)];
};

struct arena {
  tinyprof_allocator reports;
  struct chunk* newest;
  size_t used;
};

static void* arena_allocate(struct arena* arena, size_t size) {
  if (arena->newest == NULL || arena->used + size > sizeof arena->newest->bytes) {
    tinyprof_begin(&arena->reports); /* The malloc becomes a child of this request. */
    struct chunk* chunk = malloc(sizeof *chunk);
    if (chunk == NULL) abort();
    chunk->previous = arena->newest;
    arena->newest = chunk;
    arena->used = 0;
  }
  void* block = arena->newest->bytes + arena->used;
  arena->used += size;
  tinyprof_allocated(&arena->reports, block, size, 1);
  return block;
}

/* Ends every block, and keeps one chunk for the next use. */
static void arena_reset(struct arena* arena) {
  tinyprof_begin(&arena->reports);
  while (arena->newest != NULL && arena->newest->previous != NULL) {
    struct chunk* chunk = arena->newest;
    arena->newest = chunk->previous;
    free(chunk);
  }
  arena->used = 0;
  tinyprof_reset(&arena->reports);
}

static void arena_destroy(struct arena* arena) {
  arena_reset(arena);
  tinyprof_begin(&arena->reports);
  free(arena->newest);
  tinyprof_destroyed(&arena->reports);
}

int main(void) {
  struct arena arena = {TINYPROF_ALLOCATOR("requests", TINYPROF_ARENA), NULL, 0};
  for (int request = 0; request < 3; request++) {
    for (int field = 0; field < 1000; field++) sprintf(arena_allocate(&arena, 500), "field %d", field);
    arena_reset(&arena);
  }
  arena_destroy(&arena);
  return puts("3 requests") < 0;
}
