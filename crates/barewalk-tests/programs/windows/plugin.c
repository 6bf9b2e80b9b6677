/* A library that crashes, or holds the loader's lock, where the variable PLUGIN says. */
#include "common.h"

__declspec(dllexport) __attribute__((noipa)) void plugin_crash(void) { fault(); }

static int told(const char *wanted) {
    char value[32] = "";
    GetEnvironmentVariableA("PLUGIN", value, sizeof value);
    return !strcmp(value, wanted);
}

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_ATTACH && told("hold")) {
        SetEnvironmentVariableA("PLUGIN", "held");
        Sleep(INFINITE);
    }
    /* The loader catches exceptions, so these are aborts. */
    if (reason == DLL_PROCESS_ATTACH && told("install-and-abort")) install(), abort();
    if (reason == DLL_PROCESS_ATTACH && told("abort")) abort();
    if (reason == DLL_PROCESS_DETACH && told("abort-at-exit")) abort();
    return TRUE;
}
