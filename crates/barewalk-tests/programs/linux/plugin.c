/* A library that is loaded after the handler is installed. */
#include <stdlib.h>

static int *volatile nowhere;

__attribute__((noipa)) void plugin_crash(void) { *nowhere = 1; }

__attribute__((constructor)) void plugin_loading(void) {
    if (getenv("CRASH_WHILE_LOADING")) plugin_crash();
}
