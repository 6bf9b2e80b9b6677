// An IFUNC's resolver runs inside the loader's lazy binding, as a profiler's handler may.
void in_lazy_binding(void);

static void nothing(void) {}
static void (*resolve(void))(void) { return in_lazy_binding(), nothing; }
void bound_lazily(void) __attribute__((ifunc("resolve")));
