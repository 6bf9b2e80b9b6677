/* A thread that goes down two deep chains in turn, on a stack within a larger mapping. */
#include "common.h"
#include <sys/mman.h>

#define CHAIN(name)                                               \
  FUNCTION int name(int depth) {                                  \
    volatile char room[2000];                                     \
    room[0] = depth;                                              \
    for (volatile int spins = 0; !depth && spins < 20000;) spins++; \
    return (depth ? name(depth - 1) : 0) + room[0];               \
  }
CHAIN(left)
CHAIN(right)

static void *work(void *unused) {
  for (;;) left(400), right(400);
  return unused;
}

int main(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, mmap(NULL, 16 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 2 << 20);
  CHECK(pthread_create(&(pthread_t){0}, &attributes, work, NULL) == 0);
  say("ready"), await_end_of_input();
  return 0;
}
