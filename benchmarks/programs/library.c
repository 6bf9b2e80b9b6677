// A library through which the workload calls itself back.
void (*callback)(void);

void through_library(void (*inner)(void)) {
  inner();
  __asm__ volatile("");
}

// An IFUNC's resolver runs inside the loader's lazy binding, as a profiler's handler may.
static void nothing(void) {}
static void (*resolve(void))(void) { return callback(), nothing; }
void bound_lazily(void) __attribute__((ifunc("resolve")));
