/* crash CASE [EARLIER_HANDLER | SURROUNDINGS] */
#include "common.h"
#include "handlers.h"
#include "surroundings.h"
#include <assert.h>
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <sys/stat.h>
#include <sys/wait.h>

static volatile int zero, sink;
static sem_t ready;

FRAME void divide(void) { sink = sink / zero; }
FRAME void bad_read(void) { sink = *(nowhere + 4); }
FRAME void bad_write(void) { crash(); }
FRAME void bad_jump(void) { ((void (*)(void))(nowhere + 0x1000))(); }
FRAME void null_call(void) { ((void (*)(void))nowhere)(); }
FRAME void aborting(void) { abort(); }
FRAME void asserting(void) { assert(zero == 1); }
FRAME void sent(void) { kill(getpid(), SIGSYS); }

FRAME void forbidden_call(void) {
    forbid(SYS_getppid, SECCOMP_RET_TRAP);
    getppid();
}

#ifdef __aarch64__
#define ILLEGAL "udf 0"
#define BREAKPOINT "brk 0"
#define PRIVILEGED "hvc 0"
#define MISALIGNED "mov x0, sp; add x0, x0, 15; ldxr x0, [x0]"
#define LOSE_SP "mov x0, 0x1230; mov sp, x0; str x0, [sp]"
/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret */
static const unsigned stub[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#elif defined __arm__
#define ILLEGAL "udf 0"
#define BREAKPOINT "udf 1"
#define PRIVILEGED "mcr p15, 0, r0, c1, c0, 0"
#define MISALIGNED "mov r0, sp; add r0, 15; ldrex r0, [r0]"
#define LOSE_SP "movw r0, 0x1230; mov sp, r0; str r0, [sp]"
/* In A32, between two Thumb functions: push {r4, lr}; blx r0; pop {r4, pc} */
static const unsigned stub[] = {0xe92d4010, 0xe12fff30, 0xe8bd8010};
#else
#define ILLEGAL "ud2"
#define BREAKPOINT "int3"
#define PRIVILEGED "hlt"
#ifdef __x86_64__
#define MISALIGNED "pushf; btsl $18, (%rsp); popf; cmpl $0, 1(%rsp)"
#define LOSE_SP "mov $0x1230, %rsp; xor %ebp, %ebp; push %rax"
/* sub rsp, 24; call rdi; add rsp, 24; ret */
static const unsigned char stub[] = {0x48, 0x83, 0xec, 24, 0xff, 0xd7, 0x48, 0x83, 0xc4, 24, 0xc3};
#else
#define MISALIGNED "pushf; btsl $18, (%esp); popf; cmpl $0, 1(%esp)"
#define LOSE_SP "mov $0x1230, %esp; xor %ebp, %ebp; push %eax"
/* sub esp, 12; call [esp+16]; add esp, 12; ret */
static const unsigned char stub[] = {0x83, 0xec, 12, 0xff, 0x54, 0x24, 16, 0x83, 0xc4, 12, 0xc3};
#endif
#endif

FRAME void illegal(void) { __asm__ volatile(ILLEGAL); }
FRAME void breakpoint(void) { __asm__ volatile(BREAKPOINT); }
FRAME void privileged(void) { __asm__ volatile(PRIVILEGED); }
FRAME void misaligned(void) { __asm__ volatile(MISALIGNED); }
FRAME void garbage_sp(void) { __asm__ volatile(LOSE_SP); }

FRAME void truncated_mapping(void) {
    int file = memfd_create("mapped", 0);
    MUST(ftruncate(file, 4096) == 0);
    int *mapped = mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0);
    MUST(ftruncate(file, 0) == 0);
    sink = *mapped;
}

FRAME void recurse(void) {
    if (!zero) recurse();
    sink++;
}

FRAME void overflow(void) { recurse(); }

FRAME void *overflowing(void *unused) {
    recurse();
    return unused;
}

FRAME void overflow_in_thread(void) { pthread_join(spawn(overflowing), NULL); }

FRAME void use(volatile char *bytes) { bytes[0] = 1; }

/* The stack-clash probes of this frame run into the guard page. */
FRAME void huge_frame(void) {
    volatile char bytes[64 << 20];
    use(bytes);
}

FRAME void overflow_in_probe(void) { huge_frame(); }

FRAME void smash(volatile char *bytes) {
    for (int index = 0; index < 512; index++) bytes[index] = 0x41;
    crash();
}

FRAME void smashed(void) {
    volatile char bytes[16];
    smash(bytes);
}

/* What is done while a lock is held. */
static void (*locked)(void);

FRAME void hold(void) {
    sem_post(&ready);
    for (;;) pause();
}

FRAME ssize_t on_write(void *cookie, const char *bytes, size_t count) {
    (void)cookie, (void)bytes;
    locked();
    return count;
}

/* malloc_stats prints while it holds the arena's lock. */
FRAME void *lock_allocator(void *unused) {
#ifdef __GLIBC__
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = on_write});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
#endif
    return unused;
}

FRAME int on_module(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    locked();
    return 0;
}

FRAME void *lock_loader(void *unused) {
    dl_iterate_phdr(on_module, NULL);
    return unused;
}

static void *nothing(void *unused) { return unused; }

static inline __attribute__((always_inline)) void crash_holding(void *(*lock)(void *)) {
    /* A process that never had a second thread takes no locks. */
    pthread_join(spawn(nothing), NULL);
    locked = crash;
    lock(NULL);
}

static inline __attribute__((always_inline)) void crash_beside(void *(*lock)(void *)) {
    locked = hold;
    spawn(lock);
    while (sem_wait(&ready) != 0) continue;
    crash();
}

FRAME void allocator_held(void) { crash_holding(lock_allocator); }
FRAME void allocator_held_by_other(void) { crash_beside(lock_allocator); }
FRAME void loader_held(void) { crash_holding(lock_loader); }
FRAME void loader_held_by_other(void) { crash_beside(lock_loader); }

FRAME void corrupt_heap(void) {
    pthread_join(spawn(nothing), NULL);
    static char *volatile block;
    block = malloc(50000);
    for (int index = 0; index < 50100; index++) block[index] = 0x41;
    block = malloc(60000);
}

static pthread_barrier_t together;

FRAME void *crashing(void *unused) {
    pthread_barrier_wait(&together);
    crash();
    return unused;
}

FRAME void eight_threads(void) {
    pthread_barrier_init(&together, NULL, 8);
    for (int index = 0; index < 8; index++) spawn(crashing);
    for (;;) pause();
}

/* Returns as soon as the report has begun, or has disturbed its sleep. */
FRAME void main_returns(void) {
    struct stat written;
    pthread_barrier_init(&together, NULL, 1);
    spawn(crashing);
    while (fstat(2, &written) == 0 && written.st_size == 0 && usleep(10) == 0) continue;
}

/* A main thread that has ended takes most of /proc/self with it. */
FRAME void *outliving(void *unused) {
    char path[64], state = 0;
    sprintf(path, "/proc/self/task/%d/stat", getpid());
    while (state != 'Z') {
        FILE *status = fopen(path, "r");
        MUST(status && fscanf(status, "%*d %*s %c", &state) == 1 && fclose(status) == 0);
    }
    crash();
    return unused;
}

FRAME void main_ends_first(void) {
    spawn(outliving);
    pthread_exit(NULL);
}

#ifdef WITH_BAREWALK
/* What a capture could not open must be tried again. */
FRAME void after_starved_capture(void) {
    no_descriptors();
    MUST(barewalk_capture((void *[8]){0}, 8) > 0);
    crash();
}
#endif

FRAME void forked(void) {
    int status;
    pthread_join(spawn(nothing), NULL);
    if (fork() == 0) crash();
    wait(&status);
    exit(WTERMSIG(status));
}

FRAME void on_user_signal(int number) {
    (void)number;
    crash();
}

FRAME void in_signal_handler(void) {
    signal(SIGUSR1, on_user_signal);
    raise(SIGUSR1);
}

FRAME int compare(const void *one, const void *other) {
    crash();
    return one < other;
}

FRAME void in_callback(void) { qsort((int[]){2, 1}, 2, sizeof(int), compare); }

FRAME void in_generated_code(void) {
    int everything = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *code = mmap(NULL, sizeof stub, everything, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, stub, sizeof stub);
    __builtin___clear_cache(code, code + sizeof stub);
    ((void (*)(void (*)(void)))code)(crash);
}

FRAME void in_plugin(void) {
    ((void (*)(void))dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "plugin_crash"))();
}

FRAME void while_loading(void) {
    setenv("CRASH_WHILE_LOADING", "1", 1);
    dlopen(getenv("PLUGIN"), RTLD_NOW);
}

static const struct named cases[] = {
    NAMED(divide), NAMED(illegal), NAMED(breakpoint), NAMED(bad_read), NAMED(bad_write),
    NAMED(bad_jump), NAMED(null_call), NAMED(truncated_mapping), NAMED(aborting), NAMED(asserting),
    NAMED(sent), NAMED(forbidden_call), NAMED(overflow), NAMED(overflow_in_thread),
    NAMED(overflow_in_probe), NAMED(smashed), NAMED(garbage_sp), NAMED(allocator_held),
    NAMED(allocator_held_by_other), NAMED(loader_held), NAMED(loader_held_by_other),
    NAMED(corrupt_heap), NAMED(eight_threads), NAMED(main_returns), NAMED(forked),
    NAMED(in_signal_handler), NAMED(in_callback), NAMED(in_generated_code), NAMED(in_plugin),
    NAMED(while_loading), NAMED(survive_by_jump), NAMED(survive_by_unlock), NAMED(survive_twice),
    NAMED(survive_sent_abort), NAMED(survive_sent_trap), NAMED(survive_then_abort),
    NAMED(survive_notice), NAMED(main_ends_first), NAMED(privileged), NAMED(misaligned),
#ifdef WITH_BAREWALK
    NAMED(after_starved_capture),
#endif
    {0},
};

int main(int count, char **given) {
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    setrlimit(RLIMIT_STACK, &(struct rlimit){stack_bytes(), stack.rlim_max});
    no_core();
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
#else
    install_earlier(count, given);
#endif
#ifdef WITH_BAREWALK
    if (!getenv("JOIN_WHILE_LOADING")) MUST(barewalk_install(NULL) == 0);
#endif
    arguments = given;
    if (count > 2 && find(surroundings, given[count - 1])) find(surroundings, given[count - 1])();
    MUST(find(cases, given[1]));
    find(cases, given[1])();
    return 0;
}
