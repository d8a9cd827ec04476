/* A server to attach to and to start in rounds. It serves a thousand requests a second, and leaks on one in ten. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static char* volatile last_error;

__attribute__((noinline)) static void log_error(const char* request) { last_error = strdup(request); }

__attribute__((noinline)) static void serve(unsigned number) {
  char request[1000];
  snprintf(request, sizeof request, "GET /%0990u", number);
  if (number % 10 == 0) log_error(request);
  usleep(1000);
}

int main(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* So that attaching needs no sudo where Yama is on. */
  fputs("TINYPROF_METRIC {\"event\":\"listening\"}\n", stderr);
  for (unsigned number = 0;; number++) serve(number);
}
