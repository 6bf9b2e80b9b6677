// Times breadcrumbs and heartbeats or, given an argument, a fixed amount of work 32 frames deep.
#include <barewalk.h>
#include <stdio.h>
#include <time.h>

enum { CALLS = 5000000 };

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

// It takes about a second, so that a sampler's rate counts for more than its start.
__attribute__((noipa)) static unsigned work(int depth) {
  volatile unsigned value = depth ? work(depth - 1) : 0;
  for (long turn = 0; !depth && turn < 1500000000; turn++) value = value * 3 + 1;
  return value;
}

int main(int count, char **words) {
  double start = nanoseconds();
  if (count > 1 && words[1]) {
    work(32);
    return printf("work %f\n", nanoseconds() - start) < 0;
  }
  for (int call = 0; call < CALLS; call++) barewalk_add_breadcrumb("http", "GET /orders/4711 answered 200 in 12 ms");
  printf("breadcrumb %f\n", (nanoseconds() - start) / CALLS);
  start = nanoseconds();
  for (int call = 0; call < CALLS; call++) barewalk_heartbeat(60000);
  printf("heartbeat %f\n", (nanoseconds() - start) / CALLS);
}
