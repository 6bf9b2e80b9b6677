/* A busy threaded program, one of whose threads crashes at a random instruction: soak SEED PLUGIN */
#include "common.h"
#include <dlfcn.h>
#include <sys/wait.h>

static const char *plugin;

static void *nothing(void *unused) { return unused; }

static void *allocates(void *unused) {
    for (size_t size = 1;; size = size * 7 % 300007) {
        void *volatile block = malloc(size);
        free(block);
    }
    return unused;
}

static void *loads(void *unused) {
    for (;;) dlclose(dlopen(plugin, RTLD_NOW));
    return unused;
}

static void *spawns(void *unused) {
    for (;;) pthread_join(spawn(nothing), NULL);
    return unused;
}

static void *forks(void *unused) {
    for (;; wait(NULL)) {
        if (fork() == 0) _exit(0);
    }
    return unused;
}

static void *notes(void *unused) {
    for (unsigned count = 0;; count++) {
        char text[32];
        void *pcs[16];
        snprintf(text, sizeof text, "%u=%u", count, count);
        barewalk_set_note("count", text);
        barewalk_capture(pcs, 16);
    }
    return unused;
}

int main(int count, char **given) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    no_core();
    MUST(count == 3 && barewalk_install(NULL) == 0);
    int seed = atoi(given[1]);
    plugin = given[2];
    srand(seed);
    pthread_t threads[] = {spawn(allocates), spawn(loads), spawn(spawns), spawn(notes), spawn(forks)};
    usleep(rand() % 4000);
#if defined __arm__ || defined __aarch64__
    /* QEMU copies a pending signal into a forked child, which then crashes too. */
    const int targets = 4;
#else
    const int targets = 5;
#endif
    pthread_kill(threads[rand() % targets], fatal[seed % 7]);
    for (;;) pause();
}
