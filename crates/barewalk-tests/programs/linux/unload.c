/* Loads barewalk, installs it and unloads it, with a prepared thread that ends afterwards. */
#include "common.h"
#include <dlfcn.h>

static pthread_barrier_t step;
static int (*thread_init)(void);

static void *prepared(void *unused) {
    MUST(thread_init() == 0);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return unused;
}

int main(int count, char **given) {
    no_core();
    void *library = dlopen(given[count - 1], RTLD_NOW);
    MUST(library && ((int (*)(void *))dlsym(library, "barewalk_install"))(NULL) == 0);
    thread_init = dlsym(library, "barewalk_thread_init");
    pthread_barrier_init(&step, NULL, 2);
    pthread_t thread = spawn(prepared);
    pthread_barrier_wait(&step);
    MUST(dlclose(library) == 0);
    pthread_barrier_wait(&step);
    pthread_join(thread, NULL);
    crash();
    return 0;
}
