// Captures through hard frames on Linux, with barewalk's system calls counted.
// The walker asks the kernel about each page that it reads, so a capture that makes no call has not run it.
#include "truth.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef SYS_mmap2
#undef SYS_mmap
#define SYS_mmap SYS_mmap2
#endif

static long (*real_syscall)(long, ...);
static volatile long calls, pipes;
// Memory that has gone, though the kernel said a moment ago that it could be read.
static char *gone;
static size_t gone_bytes;
// What another thread does just after a pipe is made.
static void (*after_pipe)(const int *ends);

long syscall(long number, ...) {
  // What docs/limits.md tells a sandbox to allow.
  static const long allowed[] = {SYS_futex, SYS_mmap, SYS_madvise, SYS_munmap, SYS_getpid, SYS_gettid,
                                 SYS_sigaltstack, SYS_pipe2, SYS_write, SYS_read, SYS_close, SYS_fcntl,
                                 SYS_rt_sigprocmask, SYS_rt_sigtimedwait};
  size_t index = 0;
  while (index < sizeof allowed / sizeof *allowed && allowed[index] != number) index++;
  REQUIRE(index < sizeof allowed / sizeof *allowed);
  va_list list;
  va_start(list, number);
  long words[6];
  for (int word = 0; word < 6; word++) words[word] = va_arg(list, long);
  va_end(list);
  REQUIRE(number != SYS_write || (int)words[0] > STDERR_FILENO);
  calls++, pipes += number == SYS_pipe2;
  if (number == SYS_futex && (size_t)((char *)words[0] - gone) < gone_bytes) return errno = EAGAIN, -1;
  long result = real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  if (number == SYS_pipe2 && !result && after_pipe) after_pipe((int *)words[0]);
  return result;
}

// Neither function has a table or returns, and their bodies lie far from their entries.
// interpret(inner, bytes) has a frame whose size only a register gives. dispatch(inner) has a fixed one.
#ifdef __arm__
// A branch in Thumb reaches 16 MB.
#define APART ".fill 6000000, 1, 0\n.balign 16\n"
#else
#define APART ".fill 24000000, 1, 0\n.balign 16\n"
#endif
__asm__(".pushsection .text\n.balign 16\n"
#if defined __x86_64__
        "interpret: push %rbp; mov %rsp, %rbp; sub %rsi, %rsp; lea 1f(%rip), %rcx; bswap %rcx; bswap %rcx; jmp *%rcx\n"
        ".balign 16\ndispatch: sub $24, %rsp; movq $0, (%rsp); movq $0, 8(%rsp); movq $0, 16(%rsp); lea 2f(%rip), %rax; jmp *%rax\n" APART
        "1: call *%rdi; ud2\n.balign 16\n2: call *%rdi; ud2\n"
#elif defined __i386__
        "interpret: push %ebp; mov %esp, %ebp; mov 8(%ebp), %eax; sub 12(%ebp), %esp; and $-16, %esp\n"
        "call 3f\n3: pop %ecx; add $1f - 3b, %ecx; bswap %ecx; bswap %ecx; jmp *%ecx\n"
        ".balign 16\ndispatch: mov 4(%esp), %eax; push $0; push $0; push $0\n"
        "call 4f\n4: pop %ecx; add $2f - 4b, %ecx; jmp *%ecx\n" APART
        "1: call *%eax; ud2\n.balign 16\n2: call *%eax; ud2\n"
#elif defined __arm__
        ".type interpret, %function\n.type dispatch, %function\n.thumb_func\ninterpret: sub sp, sp, r1; mov r11, 1; b.w 1f\n"
        ".balign 16\n.thumb_func\ndispatch: push {r4, lr}; b.w 2f\n" APART "1: blx r0; udf 0\n2: blx r0; udf 0\n"
#else
        "interpret: sub sp, sp, x1; mov x29, #1; b 1f\n"
        "dispatch: stp x29, x30, [sp, -16]!; mov x29, sp; ldr w1, [x30, -4]; tbz w1, 30, 3f; mov x29, #1\n3: b 2f\n" APART "1: blr x0; brk 0\n2: blr x0; brk 0\n"
#endif
        ".popsection");
__attribute__((visibility("hidden"))) void interpret(void (*inner)(void), long bytes), dispatch(void (*inner)(void));

static jmp_buf back;
static const struct truth *volatile outer;
static size_t frames;
static long first_calls, repeated_calls;

static NOINLINE void capture_often(void) {
  static void *pcs[ROOM];
  long before = calls;
  for (volatile int round = 0; round <= 100; round++) {
    size_t count = barewalk_capture(pcs, ROOM), skipped = 0;
    if (round == 0) frames = count, first_calls = calls - before, before = calls;
    REQUIRE(count == frames && count >= 2 && pcs[1] == UNMARKED(__builtin_return_address(0)));
    while (outer && skipped < count && pcs[skipped] != outer->pc) skipped++;
    REQUIRE(holds(pcs + skipped, count - skipped, outer));
  }
  repeated_calls = (calls - before + 99) / 100;
}

static void capture_and_leave(void) { capture_often(), longjmp(back, 1); }

static void unprovable(void) {
  if (!setjmp(back)) interpret(capture_and_leave, 64);
  REQUIRE(frames == 3 && first_calls > 0 && repeated_calls == 0);
}

void bound_lazily(void);
#ifdef __i386__
// glibc's resolver leaves the stack less aligned than the ABI asks.
__attribute__((force_align_arg_pointer))
#endif
void in_lazy_binding(void) { capture_often(); }

static NOINLINE void lazy(void) {
  outer = HERE(0);
  bound_lazily();
  REQUIRE(first_calls > 0 && repeated_calls == 0);
}

static void on_signal(int signal) { (void)signal, capture_often(); }

static NOINLINE void in_handler(void) {
  outer = HERE(0);
  sigaltstack(&(stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20}, 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
  raise(SIGUSR1);
  printf("%ld calls each, %ld pipes in all\n", repeated_calls, pipes);
  REQUIRE(repeated_calls > 0 && repeated_calls <= 32);
}

static NOINLINE size_t called_directly(void (*inner)(void)) {
  if (!setjmp(back)) dispatch(inner);
  return frames;
}

static NOINLINE size_t called_indirectly(void (*inner)(void)) {
  void (*volatile pointer)(void (*)(void)) = dispatch;
  if (!setjmp(back)) pointer(inner);
  return frames;
}

// Only a direct call shows where `dispatch` begins. On AArch64 it makes a frame record only for a `bl`.
static void after_failures(void) {
  for (int round = 0; round < 50; round++) called_indirectly(capture_and_leave);
  REQUIRE(frames == 3);
  REQUIRE(repeated_calls == 0);
  REQUIRE(called_directly(capture_and_leave) > 3);
}

static int find_extent(struct dl_phdr_info *module, size_t size, void *base) {
  (void)size;
  for (int index = 0; (void *)module->dlpi_addr == base && index < module->dlpi_phnum; index++)
    if (module->dlpi_phdr[index].p_type == PT_LOAD) gone_bytes = module->dlpi_phdr[index].p_vaddr + module->dlpi_phdr[index].p_memsz;
  return 0;
}

static void among_stale_words(void) {
  void *volatile words[32];
  for (int index = 0; index < 32; index++) words[index] = in_library;
  if (!setjmp(back)) interpret(capture_and_leave, 64);
  (void)words[0];
}

// `dlclose` unmaps a library before it takes it off its lists.
static void half_unloaded(const char *path) {
  relay *through = dlsym(dlopen(path, RTLD_NOW), "through");
  through(note_caller, 0);
  Dl_info library;
  REQUIRE(dladdr(in_library, &library));
  dl_iterate_phdr(find_extent, library.dli_fbase);
  REQUIRE(gone_bytes && !mprotect(gone = library.dli_fbase, gone_bytes, PROT_NONE));
  long before = pipes;
  among_stale_words();
  REQUIRE(returning_to(in_library) >= 2 && returning_to((char *)in_library + 4) >= 2);
  gone = mmap(0, gone_bytes = 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(returning_to(gone + 64) == 2 && pipes > before);
}

static void descriptors(const char *path, int are_used_up) {
  relay *through = dlsym(dlopen(path, RTLD_NOW), "through");
  int lowest_free = dup(1);
  close(lowest_free);
  if (are_used_up) REQUIRE(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
  REQUIRE(through(check, HERE(0)) > 4 && pipes > 0);
  REQUIRE(returning_to(malloc(64) + 32) == 2);
  REQUIRE(dup(1) == (are_used_up ? -1 : lowest_free));
}

static int log_ends[2];
static void leave_alone(const int *ends) { (void)ends; }
static void redirect(const int *ends) { (void)ends, dup2(log_ends[1], 1); }
static void print(const int *ends) { (void)!write(ends[1], "stray", 5); }
static void close_reader(const int *ends) { close(ends[0]); }

// The program has closed its standard input and output, except where it closes the pipe itself.
static void meddled_with(const char *path, void (*meddle)(const int *)) {
  relay *through = dlsym(dlopen(path, RTLD_NOW), "through");
  REQUIRE(!pipe2(log_ends, O_NONBLOCK));
  int output = dup(1);
  if (meddle != close_reader) close(0), close(1);
  after_pipe = meddle;
  size_t count = through(check, HERE(0));
  int has_output = fcntl(1, F_GETFD) != -1;
  dup2(output, 1);
  REQUIRE(count > 4 && pipes > 0 && read(log_ends[0], &(char){0}, 1) == -1);
  REQUIRE(has_output == (meddle == redirect || meddle == close_reader));
}

// Its saved registers lie pages above its stack pointer.
static NOINLINE void large_frame(const struct truth *caller) {
#ifdef __x86_64__
  // The frame pointer is then saved 16 bytes or more below the return address.
  __asm__ volatile("" ::: "rbp", "r12", "r13");
#endif
  volatile char large[3 * 4096];
  large[0] = check(HERE(caller));
  (void)large[0];
}

static NOINLINE void needs_frame_pointer(size_t bytes, const struct truth *caller) {
  volatile char shift[bytes];
  shift[0] = 0;
  large_frame(HERE(caller));
  (void)shift[0];
}

static void at_every_offset(void) {
  for (volatile size_t bytes = 16; bytes <= 4096; bytes += 16) needs_frame_pointer(bytes, 0);
}

static void on_coroutine(void) {
#ifdef __GLIBC__
  static ucontext_t home, away;
  getcontext(&away);
  away.uc_stack = (stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20};
  away.uc_link = &home;
  makecontext(&away, at_every_offset, 0);
  swapcontext(&home, &away);
#endif
}

static char *generated;
static void *from_generated[ROOM];

static void on_trap(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info;
  frames = barewalk_capture_from(context, from_generated, ROOM);
  siglongjmp(back, 1);
}

// The code puts its argument where a call leaves the return address, and traps.
static NOINLINE void trap_in_generated_code(void) {
#if defined __x86_64__
  static const unsigned char code[] = {0x57, 0x0f, 0x0b};  // push %rdi; ud2
#elif defined __i386__
  static const unsigned char code[] = {0xff, 0x74, 0x24, 0x04, 0x0f, 0x0b};  // push 4(%esp); ud2
#elif defined __arm__
  static const uint32_t code[] = {0xe1a0e000, 0xe7f000f0};  // mov lr, r0; udf 0
#else
  static const uint32_t code[] = {0xaa0003fe, 0};  // mov x30, x0; udf 0
#endif
  generated = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(generated += 64, code, sizeof code);
  __builtin___clear_cache(generated, generated + sizeof code);
  sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, 0);
  size_t (*volatile note)(const struct truth *) = note_caller;
  note(0);
  if (!sigsetjmp(back, 1)) ((void (*)(void *))generated)(in_library);
  REQUIRE(frames >= 1);
}

static void in_generated_code(void) {
  REQUIRE(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
  trap_in_generated_code();
  REQUIRE(frames == 1 || from_generated[1] != UNMARKED(in_library));
}

static volatile long lookups;
#ifdef __GLIBC__
static int (*real_find_object)(void *, struct dl_find_object *);

// Before glibc 2.35, each of these is a copy of the loader's whole list.
int _dl_find_object(void *address, struct dl_find_object *found) {
  lookups += generated && (uintptr_t)address / 4096 == (uintptr_t)generated / 4096;
  return real_find_object(address, found);
}
#endif

static void few_lookups(void) {
  trap_in_generated_code();
  printf("%ld lookups\n", lookups);
  // A failure's hash also asks about each register and word that points there.
  REQUIRE(lookups > 0 && lookups <= 6);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3);
  real_syscall = dlsym(RTLD_NEXT, "syscall");
#ifdef __GLIBC__
  real_find_object = dlsym(RTLD_NEXT, "_dl_find_object");
#endif
  if (!strcmp(argv[1], "unprovable")) unprovable();
  else if (!strcmp(argv[1], "lazy")) lazy();
  else if (!strcmp(argv[1], "handler")) in_handler();
  else if (!strcmp(argv[1], "after-failures")) after_failures();
  else if (!strcmp(argv[1], "half-unloaded")) half_unloaded(argv[2]);
  else if (!strcmp(argv[1], "descriptors")) descriptors(argv[2], 0);
  else if (!strcmp(argv[1], "no-descriptors")) descriptors(argv[2], 1);
  else if (!strcmp(argv[1], "closed")) meddled_with(argv[2], leave_alone);
  else if (!strcmp(argv[1], "redirected")) meddled_with(argv[2], redirect);
  else if (!strcmp(argv[1], "stray")) meddled_with(argv[2], print);
  else if (!strcmp(argv[1], "broken-pipe")) meddled_with(argv[2], close_reader);
  else if (!strcmp(argv[1], "coroutine")) on_coroutine();
  else if (!strcmp(argv[1], "generated")) in_generated_code();
  else if (!strcmp(argv[1], "lookups")) few_lookups();
  else return 2;
  puts("checked");
  fflush(stdout);
  // A library that has gone cannot run its destructors.
  _exit(0);
}
