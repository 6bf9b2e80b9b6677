/* Three named threads wait in one place. The main thread waits, or with an argument crashes. */
#include "common.h"
#include <semaphore.h>

static sem_t arrived;
static int *volatile bad_pointer = (int *)0x45;

FUNCTION void parked(void) {
  sem_post(&arrived);
  for (;;) pause();
}

FUNCTION void *worker(void *name) {
  pthread_setname_np(pthread_self(), name);
  parked();
  STAY();
  return NULL;
}

FUNCTION void inner(int crashes) {
  if (crashes) *bad_pointer = 1;
  say("ready");
  await_end_of_input();
  STAY();
}

FUNCTION void outer(int crashes) {
  inner(crashes);
  STAY();
}

int main(int count, char **arguments) {
  (void)arguments;
  char *names[] = {"first", "second", "th\033[2Jird"};
  sem_init(&arrived, 0, 0);
  for (int index = 0; index < 3; index++) {
    start(worker, names[index]);
    sem_wait(&arrived);
  }
  outer(count > 1);
  STAY();
  return 0;
}
