// The part of workload.c that puts one hard frame above its levels.
#include <ucontext.h>

extern void (*callback)(void) __attribute__((weak));
__attribute__((weak)) void bound_lazily(void);

static void levels_below(void) { descend(NULL); }
static void in_handler(int signal) { (void)signal, descend(NULL); }

// An interpreter's loop without tables. No path returns, and only a register gives the frame's size.
__asm__(".pushsection .text\n.p2align 4\n"
        "interpret: push %rbp; mov %rsp, %rbp; sub %rsi, %rsp; jmp *%rdx\n.p2align 4\n"
        "call_operation: call *%rdi; ud2\n.popsection");
void interpret(void (*)(void), long, void (*)(void)), call_operation(void);

static void through_hard_frame(const char *kind, const char *library) {
  static ucontext_t coroutine;
  if (!strcmp(kind, "unprovable")) {
    interpret(levels_below, 64, call_operation);
  } else if (!strcmp(kind, "lazy")) {
    callback = levels_below;
    bound_lazily();
  } else if (!strcmp(kind, "signal")) {
    signal(SIGUSR1, in_handler);
    raise(SIGUSR1);
  } else if (!strcmp(kind, "plugin")) {
    ((void (*)(void (*)(void)))dlsym(dlopen(library, RTLD_NOW), "through_library"))(levels_below);
  } else if (!strcmp(kind, "coroutine")) {
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20};
    makecontext(&coroutine, levels_below, 0);
    setcontext(&coroutine);
  }
  exit(2);
}

static void first_and_repeated(void) {
  enum { REPEATS = 5000 };
  void *pcs[512];
  microseconds();
  double start = microseconds();
  size_t frames = barewalk_capture(pcs, 512);
  double first = microseconds() - start;
  start = microseconds();
  for (int round = 0; round < REPEATS; round++)
    if (barewalk_capture(pcs, 512) != frames) exit(1);
  printf("first %f\nrepeated %f\nframes %zu\n", first, (microseconds() - start) / REPEATS, frames);
  exit(0);
}
