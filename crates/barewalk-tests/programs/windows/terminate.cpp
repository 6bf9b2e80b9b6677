// terminate main|thread|noexcept: lets a C++ exception end the program.
#include "common.h"

FRAME void throws() { throw 1; }
FRAME void promises() noexcept { throws(); }
FRAME DWORD WINAPI throwing_thread(void *) { return throws(), 0; }

int main(int, char **argv) {
    install();
    try {
        throws();
    } catch (int) {
        say("caught\n");
    }
    if (!strcmp(argv[1], "main")) throws();
    if (!strcmp(argv[1], "noexcept")) promises();
    if (!strcmp(argv[1], "thread")) WaitForSingleObject(start_thread(throwing_thread), INFINITE);
    return 0;
}
