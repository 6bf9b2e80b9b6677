/* Watches the handler from within, through the C library's functions that this program replaces:
 * inside CASE */
#include "common.h"
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/syscall.h>

static volatile int crashed;
/* Done when the handler is about to read this page of the stack. */
static void (*sabotage)(void);
static uintptr_t trapped_page;
static char *report_stack;
static long deadline_timer, deadline_seconds;
static int stderr_is_choked, renames_are_plain;

#ifndef __GLIBC__
/* musl has no second name for its allocator, and lets a program replace it whole. */
static void *__libc_memalign(size_t alignment, size_t size) {
    char *pages = mmap(NULL, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(pages != MAP_FAILED && alignment <= 4096);
    *(size_t *)pages = size;
    return pages + 4096;
}
static void *__libc_malloc(size_t size) { return __libc_memalign(1, size); }
static void *__libc_calloc(size_t count, size_t size) { return __libc_malloc(count * size); }
static void __libc_free(void *block) { (void)block; }
static void *__libc_realloc(void *block, size_t size) {
    size_t old = block ? *(size_t *)((char *)block - 4096) : 0;
    return memcpy(__libc_malloc(size), block, old < size ? old : size);
}
#endif

#define NO_HEAP(result, name, parameters, arguments) \
    result __libc_##name parameters;                 \
    result name parameters {                         \
        if (crashed) _exit(91);                      \
        return __libc_##name arguments;              \
    }
NO_HEAP(void *, malloc, (size_t size), (size))
NO_HEAP(void *, calloc, (size_t count, size_t size), (count, size))
NO_HEAP(void *, realloc, (void *block, size_t size), (block, size))
NO_HEAP(void *, memalign, (size_t alignment, size_t size), (alignment, size))
NO_HEAP(void, free, (void *block), (block))

int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = memalign(alignment, size)) == NULL;
}

long syscall(long number, ...) {
    static long (*real)(long, ...);
    long given[6];
    va_list list;
    va_start(list, number);
    for (int index = 0; index < 6; index++) given[index] = va_arg(list, long);
    va_end(list);
    if (number == SYS_write) report_stack = __builtin_frame_address(0);
    if (number == SYS_futex && sabotage && (uintptr_t)given[0] == trapped_page) sabotage();
    if (number == SYS_timer_settime) deadline_timer = given[0], deadline_seconds = *(long *)given[2];
    if (number == SYS_write && given[0] == 2 && stderr_is_choked) {
        if (stderr_is_choked++ % 2) return errno = EAGAIN, -1;
        if (given[2] > 100) given[2] = 100;
    }
    if (renames_are_plain && number == SYS_renameat2 && given[4] != 0) return errno = EINVAL, -1;
    if (renames_are_plain && number == SYS_linkat) return errno = EPERM, -1;
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

FRAME void inner(void) {
    volatile char far_from_outer[3 * 4096];
    crashed = far_from_outer[0] = 1;
    crash();
}

FRAME void outer(void) {
    volatile char far_from_main[3 * 4096];
    far_from_main[0] = 0;
    inner();
    far_from_main[0]++;
}

FRAME void allocation(void) {
    spawn(idle);
    barewalk_set_note("key", "value");
    outer();
}

/* Never returns, and winds the handler's clock forward meanwhile. */
static void spin(void) {
    MUST(deadline_seconds == 5);
    for (;; usleep(50000)) {
        MUST(syscall(SYS_timer_settime, deadline_timer, 0, (long[]){5, 0, 0, 1000000}, 0) == 0);
    }
}

FRAME void sabotaged(void) {
#ifdef __arm__
    /* Thumb's frame pointer lies below the locals. */
    trapped_page = ((uintptr_t)__builtin_dwarf_cfa() - 4) & ~4095;
#else
    trapped_page = (uintptr_t)__builtin_frame_address(0) & ~4095;
#endif
    volatile char within_that_page[2 * 4096];
    within_that_page[0] = 0;
    outer();
    within_that_page[0]++;
}

static void fault(void) { sabotage = abort, sabotaged(); }
static void bad_access(void) { sabotage = crash, sabotaged(); }
static void hang(void) { sabotage = spin, sabotaged(); }
static void choked_stderr(void) { stderr_is_choked = 1, outer(); }
static void plain_renames(void) { renames_are_plain = 1, outer(); }

static char signal_stack[256 << 10];

/* Both stacks start out as zeros. */
static long used(const char *bottom, const char *top) {
    while (*bottom == 0) bottom++;
    return top - bottom;
}

static void measure(int number, siginfo_t *info, void *context) {
    char line[256];
    unsigned long start, end;
    (void)number;
    barewalk_report(info, context);
    long on_signal_stack = used(signal_stack, __builtin_frame_address(0));
    uintptr_t inside = (uintptr_t)report_stack;
    crashed = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx", &start, &end) == 2 && start <= inside && inside < end) break;
    }
    /* The report's stack starts within 64 KB above its last write. */
    char *top = (char *)inside + (inside + 65536 < end ? 65536 : end - inside);
    while (top[-1] == 0) top--;
    printf("%ld %ld\n", on_signal_stack, used((char *)start, top));
    exit(0);
}

static void stack_use(void) {
    MUST(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL) == 0);
    handle(SIGSEGV, measure, SA_ONSTACK);
    allocation();
}

int main(int count, char **given) {
    static const struct named cases[] = {
        NAMED(allocation), NAMED(stack_use), NAMED(fault), NAMED(bad_access), NAMED(hang),
        NAMED(choked_stderr), NAMED(plain_renames), {0},
    };
    no_core();
    MUST(count == 2 && barewalk_install(NULL) == 0);
    find(cases, given[1])();
    return 0;
}
