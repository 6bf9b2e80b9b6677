/* Bad states for a process to crash in. */
#include "forbid.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static char **arguments;

static void no_descriptors(void) {
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0) continue;
}

static void stderr_closed(void) { close(2); }

static void stderr_full(void) {
    int ends[2];
    MUST(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], 2) == 2);
    while (write(2, "12345678", 8) > 0) continue;
    MUST(fcntl(2, F_SETFL, 0) == 0);
}

static void stderr_broken(void) {
    int ends[2];
    MUST(pipe(ends) == 0 && dup2(ends[1], 2) == 2 && close(ends[0]) == 0);
}

/* The working folder becomes the root. */
static void no_proc(void) {
    MUST(chroot(".") == 0 || (unshare(CLONE_NEWUSER) == 0 && chroot(".") == 0));
}

static void sandboxed(void) {
    forbid(SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
    forbid(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    forbid(SYS_timer_create, SECCOMP_RET_TRAP);
}

/* Carries on as the first process of a container, whose parent exits with its signal. */
static void first_process(void) {
    int status;
    MUST(unshare(CLONE_NEWPID) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    if (fork() == 0) return;
    wait(&status);
    _exit(WTERMSIG(status));
}

/* Carries on as a child, whose parent prints the last signal's number and code as a core has them. */
static void traced(void) {
    siginfo_t last = {0};
    pid_t child = fork();
    if (child == 0) {
        MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
        return;
    }
    for (int status; wait(&status) > 0 && WIFSTOPPED(status);) {
        MUST(ptrace(PTRACE_GETSIGINFO, child, NULL, &last) == 0);
        MUST(ptrace(PTRACE_CONT, child, NULL, (long)WSTOPSIG(status)) == 0);
    }
    dprintf(1, "%d %d\n", last.si_signo, last.si_code);
    _exit(0);
}

/* These two put the handlers back without SA_SIGINFO. */
static void restored(void) {
    signal(SIGSEGV, signal(SIGSEGV, SIG_IGN));
    signal(SIGSYS, signal(SIGSYS, SIG_IGN));
}

#ifndef __GLIBC__
static sighandler_t sysv_signal(int number, sighandler_t handler) {
    struct sigaction old, new = {.sa_handler = handler, .sa_flags = SA_RESETHAND | SA_NODEFER};
    MUST(sigaction(number, &new, &old) == 0);
    return old.sa_handler;
}
#endif

static void restored_for_once(void) { sysv_signal(SIGSEGV, sysv_signal(SIGSEGV, SIG_IGN)); }

static sighandler_t replaced;

/* The other arguments stand for whatever a call with one leaves there. */
static void passes_number_on(int number) {
    if (replaced == SIG_DFL) signal(number, SIG_DFL);
    else ((void (*)(int, long, long))(void *)replaced)(number, 8, 8);
}

static void chained(void) { replaced = signal(SIGSEGV, passes_number_on); }

static void passes_all_on(int number, siginfo_t *info, void *context) {
    static long unrelated[128];
    (void)context;
    /* What a handler between us that takes one argument may leave of the other two. */
    if (replaced == SIG_DFL) signal(number, SIG_DFL);
    else ((void (*)(int, void *, void *))(void *)replaced)(number, info, unrelated);
}

static void chained_twice(void) { chained(), handle(SIGSEGV, passes_all_on, 0); }

static void chained_for_once(void) { chained(), handle(SIGSEGV, passes_all_on, SA_RESETHAND); }

static void passes_own_on(int number, siginfo_t *info, void *context) {
    if (replaced == SIG_DFL) signal(number, SIG_DFL);
    else ((void (*)(int, void *, void *))(void *)replaced)(number, info, context);
}

static void chained_without_probes(void) {
    chained(), handle(SIGSEGV, passes_own_on, 0);
    forbid(SYS_futex, SECCOMP_RET_ERRNO | EPERM);
}

static void actions_fixed(void) { forbid(SYS_rt_sigaction, SECCOMP_RET_ERRNO | EPERM); }

static void restored_and_fixed(void) { restored(), actions_fixed(); }

static void probes_fatal(void) { forbid(SYS_futex, SECCOMP_RET_KILL_PROCESS); }

static void deleted(void) { MUST(unlink(arguments[0]) == 0); }

static void files_limited(void) { MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){512, 512}) == 0); }

static const struct named surroundings[] = {
    NAMED(no_descriptors), NAMED(stderr_closed), NAMED(stderr_full), NAMED(stderr_broken),
    NAMED(no_proc),        NAMED(sandboxed),     NAMED(deleted),     NAMED(files_limited),
    NAMED(first_process),  NAMED(traced),        NAMED(restored),    NAMED(restored_for_once),
    NAMED(chained),        NAMED(chained_twice), NAMED(chained_for_once),
    NAMED(chained_without_probes), NAMED(actions_fixed), NAMED(restored_and_fixed),
    NAMED(probes_fatal), {0},
};
