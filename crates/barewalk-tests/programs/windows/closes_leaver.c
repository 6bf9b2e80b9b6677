/* closes_leaver DLL: lets the library of leaver.c unload itself. */
#include "common.h"

/* It keeps no frame pointer, so the register still points at the frame of one of its callers. */
FRAME void close_library(const char *path) {
    int (*leave)(HMODULE) = (int (*)(HMODULE))function_of(path, "leave");
    sink = leave(GetModuleHandleA(path));
}

int main(int argc, char **argv) {
    close_library(argv[argc - 1]);
    return sink;
}
