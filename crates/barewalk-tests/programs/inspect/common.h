/* Shared by the programs that are dumped, sampled and watched. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")
#define CHECK(condition)                                                                          \
  ((condition) ? (void)0 : (dprintf(1, "failed: %s (%s)\n", #condition, strerror(errno)), _exit(99)))

static inline void say(const char *line) { dprintf(1, "%s\n", line); }

/* The test closes standard input when it has seen enough. */
static inline void await_end_of_input(void) {
  char byte;
  ssize_t count;
  while ((count = read(0, &byte, 1)) > 0) {}
  CHECK(count == 0);
}

static inline pthread_t start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  /* A small stack makes a small core. */
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  CHECK(pthread_create(&thread, &attributes, function, argument) == 0);
  return thread;
}
