// workload WORK DEPTH [COUNT [FOLDER]]: does WORK below DEPTH frames of 32 different functions.
// workload hard DEPTH 0 KIND LIBRARY: times captures there, with a hard frame of KIND further out.
// Figures come out as lines of a name and a number.
#define _GNU_SOURCE
#include <barewalk.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Each build links the library that its work needs.
#pragma weak barewalk_capture
#pragma weak barewalk_install
__attribute__((weak)) int unw_backtrace(void **, int);
__attribute__((weak)) void time_repeated_stack(void);

static void (*work)(void);
static int depth, count;
static unsigned long long choices;
static double started;
static pthread_barrier_t parked;

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static long kilobytes(const char *field) {
  char text[4096] = {0};
  FILE *status = fopen("/proc/self/status", "r");
  fread(text, 1, sizeof text - 1, status);
  fclose(status);
  return atol(strstr(text, field) + strlen(field));
}

// The function of the next level: always the same one, unless `choices` seeds a sequence.
static int next(int left) {
  if (!choices) return left % 32;
  choices = choices * 6364136223846793005 + 1442695040888963407;
  return choices >> 59;
}

typedef int level(int);
static level *const levels[32];
#define LEVEL(n)                                               \
  static __attribute__((noinline)) int level##n(int left) {    \
    volatile char locals[8 + n * 40 % 200];                    \
    locals[0] = left;                                          \
    if (left > 1) levels[next(left)](left - 1); else work();   \
    return locals[0];                                          \
  }
#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define ALL(each) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4)
#define NAME(n) level##n,
ALL(LEVEL)
static level *const levels[32] = {ALL(NAME)};

static void *descend(void *unused) { return levels[0](depth), unused; }

#include "hard_frames.h"

// A preloaded tracker captures there.
static void allocate(void) {
  void *volatile block = malloc(1);
  free(block);
}

static void different_stacks(void) {
  enum { STACKS = 4096, ROUNDS = 40 };
  for (int index = 0; index < STACKS * ROUNDS; index++) choices = 1 + index % STACKS, descend(NULL);
  exit(0);
}

static void first_capture(void) {
  void *pcs[512];
  microseconds();
  double start = microseconds();
  int frames = unw_backtrace ? unw_backtrace(pcs, 512) : (int)barewalk_capture(pcs, 512);
  printf("microseconds %f\nframes %d\n", microseconds() - start, frames);
}

static void install(void) {
  long before = kilobytes("VmRSS:");
  double start = microseconds();
  int failed = barewalk_install(NULL);
  double took = microseconds() - start;
  if (!failed) printf("microseconds %f\nkilobytes %ld\n", took, kilobytes("VmRSS:") - before);
}

static void after_report(int signal) {
  double took = microseconds() - started;
  printf("microseconds %f\nkilobytes %ld\n", took, kilobytes("VmHWM:"));
  exit(signal != SIGSEGV);
}

static void crash(void) {
  started = microseconds();
  *(volatile int *)8 = 0;
}

static void prepare_crash(const char *libraries) {
  for (int index = 0; index < count; index++) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.so", libraries, index);
    if (!dlopen(path, RTLD_NOW)) exit(1);
  }
  count = 0;
  signal(SIGSEGV, after_report);
  barewalk_options options = BAREWALK_OPTIONS_INIT;
  options.flags = BAREWALK_REPORT_FIRST;
  barewalk_install(&options);
}

// Until standard input closes.
static void park(void) {
  if (pthread_barrier_wait(&parked)) puts("parked"), fflush(stdout);
  exit(read(0, &(char){0}, 1));
}

static void compute(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  for (int round = 0; round < 100000; round++) {
    volatile unsigned *cell = calloc(1, 64 + round % 999);
    for (int step = 0; step < 3000; step++) *cell = *cell * 31 + step;
    pthread_mutex_lock(&lock);
    getppid();
    pthread_mutex_unlock(&lock);
    free((void *)cell);
  }
}

static void *end_at_once(void *unused) { return unused; }
static void *sleep_on(void *unused) { return pause(), unused; }

// The time to start and join a thread, while COUNT others sleep.
static void start_threads(void) {
  enum { ROUNDS = 2000 };
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
  double first = microseconds();
  for (int index = 0; index < count; index++)
    if (pthread_create(&thread, &small, sleep_on, NULL)) exit(1);
  double start = microseconds();
  for (int round = 0; round < ROUNDS; round++) pthread_create(&thread, NULL, end_at_once, NULL), pthread_join(thread, NULL);
  printf("microseconds %f\nsleeper %f\n", (microseconds() - start) / ROUNDS, (start - first) / (count + !count));
  exit(0);
}

int main(int argc, char **argv) {
  const struct { const char *name; void (*work)(void); } works[] = {
      {"repeat", time_repeated_stack}, {"first", first_capture}, {"install", install},
      {"crash", crash}, {"park", park}, {"compute", compute}, {"varied", allocate},
      {"hard", first_and_repeated}, {"threads", start_threads}};
  for (size_t index = 0; argc > 2 && index < sizeof works / sizeof *works; index++)
    if (!strcmp(argv[1], works[index].name)) work = works[index].work;
  if (!work) return 2;
  depth = atoi(argv[2]);
  count = argc > 3 ? atoi(argv[3]) : 0;
  if (work == crash) prepare_crash(argv[argc - 1]);
  if (work == start_threads) start_threads();
  if (work == allocate) different_stacks();
  if (work == first_and_repeated) through_hard_frame(argv[argc - 2], argv[argc - 1]);

  pthread_t *threads = calloc(count + 1, sizeof *threads);
  pthread_barrier_init(&parked, NULL, count + 1);
  for (int index = 0; index < count; index++) pthread_create(&threads[index], NULL, descend, NULL);
  levels[0](depth);
  for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}
