/* Bad states for a process to crash in. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static char **arguments;

static void forbid(int call, unsigned action) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
}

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

static void deleted(void) { MUST(unlink(arguments[0]) == 0); }

static void files_limited(void) { MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){512, 512}) == 0); }

static const struct named surroundings[] = {
    NAMED(no_descriptors), NAMED(stderr_closed), NAMED(stderr_full), NAMED(stderr_broken),
    NAMED(no_proc),        NAMED(sandboxed),     NAMED(deleted),     NAMED(files_limited),
    NAMED(first_process), {0},
};
