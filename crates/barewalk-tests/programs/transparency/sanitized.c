/* A healthy program with threads and a handler of its own. With an argument, it ends in a fault. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static int *volatile nowhere;
static volatile sig_atomic_t handled;

static void count(int number) { handled += number; }

static void *work(void *given) {
  long *cell = malloc(sizeof *cell);
  *cell = (long)given;
  return cell;
}

__attribute__((noinline)) static void crash(void) { *nowhere = 1; }

int main(int arguments, char **given) {
  long sum = 0;
  signal(SIGUSR1, count), raise(SIGUSR1);
  for (long round = 0; round < 20; round++) {
    pthread_t threads[4];
    void *cell;
    for (long index = 0; index < 4; index++) pthread_create(threads + index, NULL, work, (void *)(round + index));
    for (long index = 0; index < 4; index++) pthread_join(threads[index], &cell), sum += *(long *)cell, free(cell);
  }
  printf("%ld %d\ndone\n", sum, handled), fflush(stdout);
  if (getchar() == EOF && arguments > 1 && given[1]) crash();
}
