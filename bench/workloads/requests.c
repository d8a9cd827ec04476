// requests fork|thread|steady COUNT: a server that handles each request in a new process, in a new thread, or itself
// once a millisecond. It handles COUNT, prints a line and waits for one, and then does the same again.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void* volatile block;

static void* handle(void* unused) {
  block = malloc(1000);
  free(block);
  return unused;
}

static void serve(const char* how) {
  if (strcmp(how, "fork") == 0) {
    if (fork() == 0) _exit(handle(NULL) != NULL);
    wait(NULL);
  } else if (strcmp(how, "thread") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, handle, NULL);
    pthread_join(thread, NULL);
  } else {
    handle(NULL);
    usleep(1000);
  }
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  for (int half = 0; half < 2; ++half) {
    for (int left = atoi(argv[2]); left > 0; --left) serve(argv[1]);
    puts("");
    fflush(stdout);
    getchar();
  }
}
