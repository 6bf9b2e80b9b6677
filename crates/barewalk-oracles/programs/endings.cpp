// The ways in which programs really die. Each runs through frames that never return.
#undef NDEBUG
#include <assert.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mark.h"

static volatile int sink;
static void (*volatile null_function)(void);
static jmp_buf escape;

static NOINLINE int leaf(int value) { return sink = sink + value; }
static NOINLINE void by_abort(void) { if (leaf(1)) abort(); leaf(2); }
static NOINLINE void by_assert(void) { assert(leaf(1) == 0); leaf(2); }
static NOINLINE void by_null_call(void) { null_function(); leaf(2); }
static NOINLINE void by_trap(void) { if (leaf(1)) __builtin_trap(); leaf(2); }
static NOINLINE void jump_back(void) { longjmp(escape, leaf(1)); }

static NOINLINE void after_longjmp(void) {
  if (setjmp(escape)) by_abort();
  jump_back();
}

static NOINLINE void in_endless_loop(void) {
  for (int round = 0;; round++)
    if (leaf(round) > 2) by_null_call();
}

static NOINLINE void through_jit(void) {
#ifdef __i386__
  // push ebx; sub esp, 8; call [esp + 16]; add esp, 8; pop ebx; ret
  static const char code[] = "\x53\x83\xec\x08\xff\x54\x24\x10\x83\xc4\x08\x5b\xc3";
#else
  // push rbx; sub rsp, 32; call rdi; add rsp, 32; pop rbx; ret
  static const char code[] = "\x53\x48\x83\xec\x20\xff\xd7\x48\x83\xc4\x20\x5b\xc3";
#endif
  void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, code, sizeof code);
  ((void (*)(void (*)(void)))page)(by_abort);
  leaf(2);
}

#ifdef __cpp_exceptions
static NOINLINE void by_throw(void) { if (leaf(1)) throw 1; leaf(2); }

struct Aborts { NOINLINE ~Aborts() { by_abort(); } };
static NOINLINE void cleans_up(void) {
  try {
    Aborts guard;
    by_throw();
  } catch (int) {
    leaf(3);
  }
}
static NOINLINE void in_cleanup(void) { cleans_up(); leaf(2); }
#endif

int main(int argc, char **argv) {
  static const struct { const char *name; void (*run)(void); } endings[] = {
      {"abort", by_abort}, {"assert", by_assert}, {"null", by_null_call}, {"trap", by_trap},
      {"longjmp", after_longjmp}, {"loop", in_endless_loop}, {"jit", through_jit},
#ifdef __cpp_exceptions
      {"throw", by_throw}, {"cleanup", in_cleanup},
#endif
  };
  for (unsigned index = 0; argc == 2 && index < sizeof endings / sizeof *endings; index++) {
    if (strcmp(argv[1], endings[index].name) != 0) continue;
    mark();
    endings[index].run();
  }
  exit(1);
}
