// Preloaded, it samples the main thread a thousand times a second, and prints its counts at the end.
#define _GNU_SOURCE
#include <barewalk.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static volatile long samples, with_callers;

static void sample(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info;
  void *pcs[128];
  with_callers += barewalk_capture_from(context, pcs, 128) > 2;
  samples++;
}

// A timer on CPU time would tick no faster than the kernel does.
__attribute__((constructor)) static void start(void) {
  sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = sample, .sa_flags = SA_SIGINFO | SA_RESTART}, 0);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF, ._sigev_un._tid = gettid()};
  timer_t timer;
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, 0);
}

__attribute__((destructor)) static void finish(void) { printf("%ld %ld\n", samples, with_callers); }
