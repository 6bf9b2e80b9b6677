/* A library that unloads itself while it runs, so that FreeLibrary returns to no code. */
#include "common.h"

__declspec(dllexport) int leave(HMODULE self) {
    FreeLibrary(self);
    return sink;
}
