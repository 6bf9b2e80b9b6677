/* A library that unloads itself while it runs, so that FreeLibrary returns to no code. */
#include "common.h"

__declspec(dllexport) int leave(HMODULE self) {
    volatile int frame[4] = {0};
    FreeLibrary(self);
    return frame[zero];
}
