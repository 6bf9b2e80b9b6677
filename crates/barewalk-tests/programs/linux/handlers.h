/* Handlers that a program has before barewalk's, and the faults that meet them. */
#include <setjmp.h>
#include <sys/syscall.h>

static sigjmp_buf recovery;
static char *volatile locked_page;

#define HANDLER(name, body)                                       \
    FRAME void name(int number, siginfo_t *info, void *context) { \
        (void)number, (void)info, (void)context;                  \
        say("earlier handler\n");                                 \
        body;                                                     \
    }

HANDLER(returns, )
HANDLER(gives_up, signal(number, SIG_DFL))
HANDLER(raises_again, signal(number, SIG_DFL); raise(number))
HANDLER(steps_back, handle(number, gives_up, 0))
HANDLER(raises, raise(number))
HANDLER(aborts, abort())
HANDLER(exits, _exit(7))
HANDLER(jumps, siglongjmp(recovery, 1))
HANDLER(unlocks, mprotect(locked_page, 1, PROT_WRITE))
HANDLER(unlocks_and_retires, mprotect(locked_page, 1, PROT_WRITE); signal(number, SIG_DFL))

static const struct {
    const char *name;
    int number;
    void (*handler)(int, siginfo_t *, void *);
    int flags;
} handlers[] = {
    {"gives_up", SIGSEGV, gives_up, 0},
    {"steps_back", SIGSEGV, steps_back, 0},
    {"one_shot", SIGSEGV, returns, SA_RESETHAND},
    {"raises_again", SIGSEGV, raises_again, 0},
    {"raises_at_once", SIGSEGV, raises, SA_RESETHAND | SA_NODEFER},
    {"aborts", SIGSEGV, aborts, 0},
    {"exits", SIGSEGV, exits, 0},
    {"jumps", SIGSEGV, jumps, 0},
    {"unlocks", SIGSEGV, unlocks, 0},
    {"unlocks_on_stack", SIGSEGV, unlocks, SA_ONSTACK},
    {"unlocks_and_retires", SIGSEGV, unlocks_and_retires, 0},
    {"returns_from_abort", SIGABRT, returns, 0},
    {"ignores_trap", SIGTRAP, (void *)SIG_IGN, 0},
    {"ignores_bus", SIGBUS, (void *)SIG_IGN, 0},
};

/* With glibc this runs before any library's constructor, and so before a preloaded barewalk. */
static void install_earlier(int count, char **given) {
    for (size_t index = 0; count > 2 && index < sizeof handlers / sizeof *handlers; index++) {
        if (strcmp(handlers[index].name, given[2]) == 0) {
            handle(handlers[index].number, handlers[index].handler, handlers[index].flags);
        }
    }
}
#ifdef __GLIBC__
__attribute__((section(".preinit_array"), used)) static void (*early)(int, char **) = install_earlier;
#endif

FRAME void survive_by_jump(void) {
    for (volatile int round = 0; round < 3; round++) {
        if (sigsetjmp(recovery, 1) == 0) crash();
    }
}

FRAME void survive_by_unlock(void) {
    locked_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *locked_page = 1;
}

FRAME void survive_twice(void) { survive_by_unlock(), survive_by_unlock(); }

FRAME void survive_sent_abort(void) {
    void (*volatile on_failure)(void) = abort;
    if (raise(SIGABRT) != 0) on_failure();
}

FRAME void survive_sent_trap(void) { raise(SIGTRAP); }

/* As when the kernel finds a faulty page that nothing is using. */
FRAME void survive_notice(void) {
    siginfo_t info = {.si_signo = SIGBUS, .si_code = BUS_MCEERR_AO};
    MUST(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGBUS, &info) == 0);
}

FRAME void survive_then_abort(void) {
    survive_by_jump();
    abort();
}
