/* What the crashing programs share. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef WITH_BAREWALK
#include <barewalk.h>
#endif

/* A function that stays one frame, and whose callers cannot tell that it never returns. */
#define FRAME __attribute__((noipa))
/* The status for a test that could not set its scene. */
#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), _exit(90)))

static int *volatile nowhere;

FRAME void crash(void) { *nowhere = 1; }

static inline void say(const char *line) { MUST(write(1, line, strlen(line)) >= 0); }

static inline void no_core(void) { setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); }

static inline size_t stack_bytes(void) { return getenv("STACK_KB") ? atoi(getenv("STACK_KB")) << 10 : 8 << 20; }

static inline pthread_t spawn(void *(*routine)(void *)) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes());
    MUST(pthread_create(&thread, &attributes, routine, NULL) == 0);
    return thread;
}

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    MUST(sigaction(number, &action, NULL) == 0);
}

struct named {
    const char *name;
    void (*run)(void);
};
#define NAMED(function) {#function, function}

static inline void (*find(const struct named *table, const char *name))(void) {
    while (table->name && strcmp(table->name, name) != 0) table++;
    return table->run;
}
