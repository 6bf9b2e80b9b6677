/* A library that is loaded after the handler is installed. */
#include <pthread.h>
#include <stdlib.h>

static int *volatile nowhere;

__attribute__((noipa)) void plugin_crash(void) { *nowhere = 1; }

static void *nothing(void *unused) { return unused; }

__attribute__((constructor)) void plugin_loading(void) {
    pthread_t thread;
    if (getenv("JOIN_WHILE_LOADING") && pthread_create(&thread, NULL, nothing, NULL) == 0) {
        pthread_join(thread, NULL);
    }
    if (getenv("CRASH_WHILE_LOADING")) plugin_crash();
}
