/* What a fiber does: it crashes. If barewalk is linked in, it first prints what `capture` gives. */
#include <stdio.h>
#ifdef WITH_BAREWALK
#include <barewalk.h>
#endif

#define FUNCTION __attribute__((noipa))
#define STACK_BYTES (256 << 10)

static int *volatile bad_pointer = (int *)0x45;

FUNCTION void inner(void) {
#ifdef WITH_BAREWALK
  /* The second capture takes the shortcuts that the first one left. */
  for (int round = 0; round < 2; round++) {
    void *pcs[32];
    size_t count = barewalk_capture(pcs, 32);
    printf("captured");
    for (size_t index = 0; index < count; index++) printf(" %p", pcs[index]);
    printf("\n");
  }
  fflush(stdout);
  barewalk_install(NULL);
#endif
  *bad_pointer = 1;
}

FUNCTION void outer(void) { inner(); }
