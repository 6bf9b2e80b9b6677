/* soak SEED PLUGIN: crashes in a way, on a thread and at a moment that the seed picks, while other
   threads use the heap and the loader, and start threads. */
#include "common.h"

static const char *plugin;
static unsigned kind;

FRAME DWORD WINAPI does_nothing(void *unused) { return unused != NULL; }

FRAME DWORD WINAPI keeps_busy(void *job) {
    for (;; SwitchToThread()) {
        if ((size_t)job == 0) free(malloc(1 + sink++ % 70000));
        if ((size_t)job == 1) FreeLibrary(LoadLibraryA(plugin));
        if ((size_t)job == 2) {
            HANDLE thread = start_thread(does_nothing);
            WaitForSingleObject(thread, INFINITE), CloseHandle(thread);
        }
    }
}

FRAME int recurse(int depth) {
    volatile char room[200] = {(char)depth};
    return zero ? 0 : recurse(depth + 1) + room[0];
}

FRAME DWORD WINAPI crashes(void *unused) {
    if (kind == 0) fault();
    if (kind == 1) sink = sink / zero;
    if (kind == 2) __builtin_trap();
    if (kind == 3) abort();
    if (kind == 4) RaiseException(0xe0001234, EXCEPTION_NONCONTINUABLE, 0, NULL);
    if (kind == 5) ((Function)(size_t)zero)();
    return recurse(unused != NULL);
}

/* Wine's own ending waits for the loader's lock. */
FRAME LONG WINAPI ends(EXCEPTION_POINTERS *exception) {
    return TerminateProcess(GetCurrentProcess(), exception->ExceptionRecord->ExceptionCode);
}

int main(int argc, char **argv) {
    require(argc == 3, "a seed and a plugin");
    SetUnhandledExceptionFilter(ends);
    install();
    kind = atoi(argv[1]) % 7, plugin = argv[2], srand(atoi(argv[1]));
    for (int count = 1 + rand() % 4; count--;) CreateThread(NULL, 0, keeps_busy, (void *)(size_t)(rand() % 3), 0, NULL);
    Sleep(rand() % 8);
    if (rand() % 2) WaitForSingleObject(start_thread(crashes), INFINITE);
    return crashes(NULL);
}
