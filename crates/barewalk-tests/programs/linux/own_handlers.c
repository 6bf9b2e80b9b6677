/* A program that installs handlers once it is running, and so after barewalk. */
#include "common.h"
#include <setjmp.h>
#include <sys/wait.h>

static sigjmp_buf recovery;
static volatile int is_probing;
static char small_stack[16384];

static void use_small_stack(void) { MUST(sigaltstack(&(stack_t){small_stack, 0, sizeof small_stack}, NULL) == 0); }

static void set(int number, void (*handler)(int), int flags, int blocks_all) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    if (blocks_all) sigfillset(&action.sa_mask);
    MUST(sigaction(number, &action, NULL) == 0);
}

static void gives_up(int number) { signal(number, SIG_DFL); }
static void raises_again(int number) { signal(number, SIG_DFL), raise(number); }
static void jumps(int number) { siglongjmp(recovery, number); }
static void aborts(int number) { (void)number, abort(); }

FRAME void real_fault(void) { *(volatile int *)0x2222 = 1; }

static void show(int number) {
    struct sigaction action;
    MUST(sigaction(number, NULL, &action) == 0);
    const char *name = action.sa_handler == SIG_DFL ? "default" : action.sa_handler == SIG_IGN ? "ignored"
                     : action.sa_handler == gives_up ? "ours" : "another";
    dprintf(1, "%s %x %d\n", name, action.sa_flags, sigismember(&action.sa_mask, SIGINT));
}

static void shown_actions(void) {
    show(SIGSEGV), show(SIGABRT);
    set(SIGSEGV, gives_up, SA_RESTART | SA_NODEFER, 1), show(SIGSEGV);
    dprintf(1, "%d\n", signal(SIGSEGV, SIG_IGN) == gives_up), show(SIGSEGV);
    signal(SIGSEGV, SIG_DFL), show(SIGSEGV);
    real_fault();
}

static void changed_in_vfork_child(void) {
    set(SIGSEGV, gives_up, 0, 0);
    if (vfork() == 0) signal(SIGSEGV, SIG_DFL), _exit(0);
    wait(NULL), show(SIGSEGV), real_fault();
}

static void ignored_across_exec(void) {
    signal(SIGBUS, SIG_IGN);
    execl("/proc/self/exe", "own_handlers", "sends_itself_bus", NULL);
}

static void sends_itself_bus(void) { kill(getpid(), SIGBUS), say("alive\n"); }

FRAME void needs_a_megabyte(int number) {
    volatile char room[1 << 20];
    for (size_t index = sizeof room; index--;) room[index] = 0;
    say("had room\n"), gives_up(number);
}

static void large_handler(void) { set(SIGSEGV, needs_a_megabyte, 0, 0), real_fault(); }
static void raising_again(void) { set(SIGSEGV, raises_again, SA_NODEFER, 0), real_fault(); }
static void aborting(void) { set(SIGSEGV, aborts, 0, 0), real_fault(); }

static void aborting_with_all_blocked(void) { set(SIGSEGV, aborts, SA_SIGINFO, 1), real_fault(); }

FRAME void deep_probe(void) {
    volatile char room[12000];
    room[0] = *(volatile char *)0x1111, (void)room[0];
}

/* Its buffer keeps whatever the probe's signal left on the stack. */
FRAME void recovers_or_aborts(int number) {
    if (is_probing) jumps(number);
    volatile char buffer[32768];
    buffer[0] = 0, (void)buffer[0], abort();
}

static void probe(void) {
    set(SIGSEGV, recovers_or_aborts, 0, 0);
    is_probing = 1;
    if (sigsetjmp(recovery, 1) == 0) deep_probe();
    is_probing = 0;
}

static void aborting_after_a_probe(void) { probe(), real_fault(); }

/* The timer mostly finds the thread in a page fault that the kernel mends. */
static void watchdog(void) {
    enum { BYTES = 64 << 20 };
    set(SIGALRM, aborts, 0, 1), ualarm(30000, 0);
    for (;;) {
        char *volatile memory = malloc(BYTES);
        memset(memory, 1, BYTES), free(memory);
    }
}

static void watchdog_after_a_probe(void) { probe(), watchdog(); }

static void *wait_for_ever(void *unused) {
    for (;;) pause();
    return unused;
}

/* Another thread takes the spare signal stack, so a new mapping would fill the hole. */
static void use_after_unmap(void) {
    enum { BYTES = 8 << 20 };
    for (int count = atoi(getenv("THREADS")); count > 0; count--) spawn(wait_for_ever);
    use_small_stack(), set(SIGSEGV, gives_up, SA_ONSTACK, 0);
    volatile char *memory = mmap(NULL, BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap((void *)memory, BYTES), memory[BYTES - 50000] = 1;
}

static void read_only_stack(void) {
    char *sp = (char *)mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + (1 << 19);
    set(SIGSEGV, gives_up, 0, 0);
#ifdef __x86_64__
    __asm__ volatile("mov %0, %%rsp; push %0" ::"r"(sp));
#else
    __asm__ volatile("mov %0, %%esp; push %0" ::"r"(sp));
#endif
}

static void *recover_on_small_stack(void *unused) {
    use_small_stack();
    if (sigsetjmp(recovery, 1) == 0) crash();
    return unused;
}

static long pages(void) {
    long count;
    FILE *file = fopen("/proc/self/statm", "r");
    MUST(fscanf(file, "%ld", &count) == 1);
    return fclose(file), count;
}

static void many_threads_recover(void) {
    long before = 0;
    set(SIGSEGV, jumps, SA_ONSTACK, 0);
    for (int round = 0; round < 200; round++) {
        pthread_join(spawn(recover_on_small_stack), NULL);
        if (round == 10) before = pages();
    }
    say(pages() - before < 100 ? "steady\n" : "growing\n");
}

static const struct named cases[] = {
    NAMED(shown_actions), NAMED(changed_in_vfork_child), NAMED(ignored_across_exec),
    NAMED(large_handler), NAMED(raising_again), NAMED(aborting), NAMED(aborting_with_all_blocked),
    NAMED(aborting_after_a_probe), NAMED(watchdog), NAMED(watchdog_after_a_probe),
    NAMED(use_after_unmap), NAMED(read_only_stack), NAMED(many_threads_recover),
    NAMED(sends_itself_bus), {0},
};

int main(int count, char **given) {
    no_core();
#ifdef WITH_BAREWALK
    MUST(barewalk_install(NULL) == 0);
#endif
    MUST(count == 2 && find(cases, given[1]));
    find(cases, given[1])();
    return 0;
}
