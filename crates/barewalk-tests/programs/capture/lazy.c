// An IFUNC's resolver runs inside the loader's lazy binding, as a profiler's handler may.
#include <stdlib.h>

void in_lazy_binding(void);

static void nothing(void) {}
static void (*resolve(void))(void) { return in_lazy_binding(), nothing; }
#ifdef __GLIBC__
void bound_lazily(void) __attribute__((ifunc("resolve")));
#else
// musl has neither.
void bound_lazily(void) { resolve(); }
#endif
