/* Uses of barewalk.h: api CASE */
#include "common.h"
#include <errno.h>
#if defined __GLIBC__ && !defined __arm__
#include <execinfo.h>
#else
/* musl has none, and glibc's finds no frame on Arm. The capture must then agree with itself. */
#define backtrace barewalk_capture
#endif
#include <setjmp.h>
#include <sys/syscall.h>

static barewalk_options options = BAREWALK_OPTIONS_INIT;
static sigjmp_buf recovery;
static sem_t ready;

FRAME void with_options(void) {
    options.report_dir = "deep/er földer";
    options.version = "1.2 \"β\"";
    options.max_reports = 3;
    options.flags = BAREWALK_MINIDUMP;
    MUST(barewalk_install(NULL) == 0 && barewalk_install(&options) == 0);
    barewalk_set_note("kept", "first");
    barewalk_set_note("removed", "soon");
    barewalk_set_note("kept", "second\n\x1b[2J");
    barewalk_set_note("removed", NULL);
    MUST(chdir("/") == 0);
    crash();
}

static void show(const char *path, void *prefix) { printf("%s%s\n", (char *)prefix, path); }

static void list(void) {
    options.report_dir = "deep/er földer";
    MUST(barewalk_install(&options) == 0 && barewalk_earlier_reports(show, "> ") == 0);
}

static void refusals(void) {
    static char long_path[5000];
    struct { barewalk_options known; void *later; } newer = {{.size = sizeof newer}, &newer};
    MUST(barewalk_install(&newer.known) == 0);
    MUST(barewalk_install(&(barewalk_options){sizeof(size_t), (char *)1, (char *)1, 0, 99}) == 0);
    MUST(barewalk_install(&(barewalk_options){0}) == EINVAL);
    MUST(barewalk_install(&(barewalk_options){.size = sizeof options, .flags = 64}) == EINVAL);
    options.report_dir = memset(long_path, 'x', sizeof long_path - 1);
    MUST(unsetenv("BAREWALK_REPORT_DIR") == 0 && barewalk_install(&options) == EINVAL);
    MUST(barewalk_set_note(NULL, "") == EINVAL && barewalk_earlier_reports(NULL, NULL) == EINVAL);
    MUST(barewalk_capture(NULL, 8) == 0);
    for (int index = 0; index <= 128; index++) {
        char key[16];
        sprintf(key, "%d", index);
        MUST(barewalk_set_note(key, long_path) == (index < 128 ? 0 : ENOSPC));
    }
    crash();
}

static void exits(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    _exit(7);
}

static void uninstalled(void) {
    struct sigaction found;
    handle(SIGBUS, exits, 0);
    MUST(barewalk_install(NULL) == 0 && barewalk_install(NULL) == 0);
    barewalk_uninstall();
    barewalk_uninstall();
    MUST(sigaction(SIGBUS, NULL, &found) == 0 && found.sa_sigaction == exits);
    crash();
}

static void returns(int number) { (void)number; }

__attribute__((visibility("hidden"))) void restorer(void);
#if defined __aarch64__
__asm__(".pushsection .text; .balign 4; restorer: mov x8, 139; svc 0; .popsection");
#elif defined __arm__
__asm__(".pushsection .text; .balign 4; .thumb_func; restorer: movs r7, 119; svc 0; .popsection");
#elif defined __x86_64__
__asm__(".pushsection .text; restorer: mov $15, %eax; syscall; .popsection");
#else
__asm__(".pushsection .text; restorer: pop %eax; mov $119, %eax; int $0x80; .popsection");
#endif

/* Runtimes such as Go's ask the kernel directly, and bring their own code to return to. */
static void uninstalled_over_restorer(void) {
    struct { void (*handler)(int); long flags; void (*restorer)(void); char mask[8]; } action = {
        returns, 0x04000000 /* SA_RESTORER */, restorer, {0}};
    MUST(syscall(SYS_rt_sigaction, SIGBUS, &action, NULL, 8) == 0 && barewalk_install(NULL) == 0);
    barewalk_uninstall();
    MUST(syscall(SYS_rt_sigaction, SIGBUS, NULL, &action, 8) == 0 && action.handler == returns);
    MUST(raise(SIGBUS) == 0);
}

FRAME void report_first(void) {
    handle(SIGSEGV, exits, 0);
    options.flags = BAREWALK_REPORT_FIRST;
    MUST(barewalk_install(&options) == 0);
    crash();
}

static struct sigaction replaced;

static void chains(int number, siginfo_t *info, void *context) {
    replaced.sa_sigaction(number, info, context);
}

/* The later handler keeps calling ours, whatever we do afterwards. */
FRAME void under_later_handler(void) {
    MUST(barewalk_install(NULL) == 0 && sigaction(SIGSEGV, NULL, &replaced) == 0);
    handle(SIGSEGV, chains, 0);
    barewalk_uninstall();
    MUST(barewalk_install(NULL) == 0);
    crash();
}

static void reports_and_aborts(int number, siginfo_t *info, void *context) {
    (void)number;
    barewalk_report(info, context);
    abort();
}

FRAME void own_handler(void) {
    handle(SIGSEGV, reports_and_aborts, 0);
    crash();
}

FRAME void own_handler_and_ours(void) {
    handle(SIGSEGV, reports_and_aborts, 0);
    MUST(barewalk_install(NULL) == 0);
    crash();
}

static void reports_and_recovers(int number, siginfo_t *info, void *context) {
    (void)number;
    barewalk_report(info, context);
    siglongjmp(recovery, 1);
}

FRAME void *deaf(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), "deaf one");
    sem_post(&ready);
    for (int number;;) sigwait(&all, &number), _exit(92);
    return unused;
}

FRAME void reports_twice(void) {
    options.flags = BAREWALK_NO_HANDLERS;
    MUST(barewalk_install(&options) == 0 && signal(SIGABRT, SIG_DFL) == SIG_DFL);
    handle(SIGSEGV, reports_and_recovers, 0);
    spawn(deaf);
    sem_wait(&ready);
    for (volatile int round = 0; round < 2; round++) {
        if (sigsetjmp(recovery, 1) == 0) crash();
    }
    /* This needs every thread to run, and glibc's own handler of the signal that stopped them. */
    MUST(setgid(getgid()) == 0);
}

static void *from_handler[64];
static size_t from_handler_count;

FRAME void captures(int number, siginfo_t *info, void *context) {
    void *ours[64], *glibcs[64];
    (void)number, (void)info;
    size_t count = barewalk_capture(ours, 64);
    MUST(count == (size_t)backtrace(glibcs, 64) && count > 5);
    MUST(memcmp(ours + 1, glibcs + 1, (count - 1) * sizeof *ours) == 0);
    MUST((size_t)((char *)ours[0] - (char *)captures) < 256);
    MUST(barewalk_capture(ours, 2) == 2 && ours[1] == glibcs[1]);
    /* Without this frame and the one that the handler returns to. */
    from_handler_count = barewalk_capture_from(context, from_handler, 64);
    MUST(from_handler_count == count - 2);
    MUST(memcmp(from_handler, glibcs + 2, from_handler_count * sizeof *ours) == 0);
}

static void capture(void) {
    handle(SIGUSR1, captures, 0);
    raise(SIGUSR1);
    MUST(from_handler_count > 0);
}

static long mappings(void) {
    long lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; (letter = fgetc(maps)) != EOF;) lines += letter == '\n';
    fclose(maps);
    return lines;
}

static void *leaves(void *unused) {
    stack_t stack;
    MUST(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == 0 && barewalk_thread_init() == 0);
    pthread_exit(&ready);
    return unused;
}

static void many_threads(void) {
    long before = 0;
    for (int index = 0; index < 200; index++) {
        void *result;
        MUST(pthread_join(spawn(leaves), &result) == 0 && result == &ready);
        if (index == 10) before = mappings();
    }
    MUST(mappings() < before + 20);
}

int main(int count, char **given) {
    static const struct named cases[] = {
        NAMED(with_options), NAMED(list), NAMED(refusals), NAMED(uninstalled), NAMED(report_first),
        NAMED(under_later_handler), NAMED(own_handler), NAMED(own_handler_and_ours),
        NAMED(reports_twice), NAMED(capture), NAMED(many_threads), NAMED(uninstalled_over_restorer),
        {0},
    };
    no_core();
    MUST(count == 2);
    find(cases, given[1])();
    return 0;
}
