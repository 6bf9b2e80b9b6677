// The parts of capture.c that depend on Linux.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define load(path) dlopen(path, RTLD_NOW)
#define symbol dlsym
#define unload dlclose
#define map_code() mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define unmap_code(code) munmap(code, 4096)
static pthread_t thread;
#define start_thread(body, argument) pthread_create(&thread, 0, (void *)body, argument)
#define join_thread() pthread_join(thread, 0)
#if defined __arm__ || defined __aarch64__
// An emulator translates the library anew each time.
enum { UNLOADS = 200, ROUNDS = 100 };
#else
enum { UNLOADS = 2000, ROUNDS = 1000 };
#endif

// What docs/rust.md promises that a capture needs at most.
enum { CAPTURE_STACK_BYTES = 48 << 10, STACK_BYTES = 1 << 20, PAINT = 0xa5 };

#ifdef __GLIBC__
static atomic_long allocations;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
#endif

static char *guarded_stack(void) {
  char *pages = mmap(0, 3 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(!mprotect(pages + STACK_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE));
  return memset(pages + STACK_BYTES, PAINT, STACK_BYTES);
}

#ifdef __GLIBC__
static void shallow(void) {
  void *pcs[8];
  REQUIRE(barewalk_capture(pcs, 8) >= 1);
}

static void deep(void) { REQUIRE(descend(7, 30, 0) < 66); }

static size_t stack_used_by(void (*body)(void)) {
  static ucontext_t home, away;
  char *stack = guarded_stack();
  getcontext(&away);
  away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
  away.uc_link = &home;
  makecontext(&away, body, 0);
  swapcontext(&home, &away);
  size_t unused = 0;
  while ((unsigned char)stack[unused] == PAINT) unused++;
  munmap(stack, STACK_BYTES);
  return STACK_BYTES - unused;
}

static void on_coroutine(void) {
  long before = allocations;
  errno = EDOM;
  size_t used = stack_used_by(shallow);
  stack_used_by(deep);
  REQUIRE(allocations == before && errno == EDOM);
  printf("a first capture used %zu bytes of stack\n", used);
  REQUIRE(used < CAPTURE_STACK_BYTES);
}
#else
#define on_coroutine abort
#endif

static _Thread_local const struct truth *volatile interrupted;

// Captures both ways: from the context, and through the signal frame.
static void on_signal(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info;
  void *from[ROOM], *through[ROOM];
  size_t count = barewalk_capture_from(context, from, ROOM), whole = barewalk_capture(through, ROOM);
  REQUIRE(whole == count + 2 && !memcmp(through + 2, from, count * sizeof *from));
  size_t skipped = 0;
  while (interrupted && skipped < count && from[skipped] != interrupted->pc) skipped++;
  REQUIRE(holds(from + skipped, count - skipped, interrupted));
}

static void handle_on_another_stack(void) {
  sigaltstack(&(stack_t){.ss_sp = guarded_stack(), .ss_size = STACK_BYTES}, 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK}, 0);
}

static NOINLINE void from_context(void) {
  interrupted = HERE(0);
  handle_on_another_stack();
  for (int round = 0; round < 2; round++) raise(SIGUSR1);
}

static atomic_int busy_threads, ready_threads;
static atomic_long signals;

// Stacks that a signal cuts into at any instruction may end early, but are never wrong.
static void on_storm_signal(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info, (void)context;
  check(0);
  signals++;
}

static void *busy(void *unused) {
  ready_threads++;
  while (signals < 300) shapes();
  busy_threads--;
  return unused;
}

static void storm(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_storm_signal, .sa_flags = SA_SIGINFO}, 0);
  pthread_t threads[3];
  busy_threads = 3;
  // musl's default is too small for these frames.
  pthread_attr_t roomy;
  pthread_attr_init(&roomy);
  pthread_attr_setstacksize(&roomy, 8 * STACK_BYTES);
  for (int index = 0; index < 3; index++) pthread_create(&threads[index], &roomy, busy, 0);
  for (int round = 0; busy_threads; round++, usleep(100))
    if (ready_threads == 3 && signals < 300) pthread_kill(threads[round % 3], SIGUSR1);
}
