/* unload DLL: installs barewalk from a library, frees that, and crashes. */
#include "common.h"

int main(int argc, char **argv) {
    HMODULE library = LoadLibraryA(argv[argc - 1]);
    require(library != NULL, "LoadLibrary");
    require(((int (*)(void *))(Function)GetProcAddress(library, "barewalk_install"))(NULL) == 0, "install");
    require(FreeLibrary(library), "FreeLibrary");
    fault();
    return 0;
}
