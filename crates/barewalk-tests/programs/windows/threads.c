/* threads [churn]
   Prints its id once its threads are in place, and answers each line of input with their state. */
#include "common.h"

static volatile LONG ready, spins;

FRAME void nap(void) { InterlockedIncrement(&ready), Sleep(INFINITE); }
FRAME DWORD WINAPI sleeper(void *unused) { return (void)unused, nap(), 0; }

FRAME void spin(void) {
    InterlockedIncrement(&ready);
    while (!zero) spins++, Sleep(1);
}
FRAME DWORD WINAPI spinner(void *unused) { return (void)unused, spin(), 0; }

FRAME DWORD WINAPI mayfly(void *unused) { return (void)unused, 0; }
FRAME DWORD WINAPI churner(void *unused) {
    for ((void)unused; !zero;) {
        HANDLE thread = start_thread(mayfly);
        WaitForSingleObject(thread, INFINITE), CloseHandle(thread);
    }
    return 0;
}

FRAME HANDLE named(LPTHREAD_START_ROUTINE routine, const wchar_t *name) {
    HANDLE thread = start_thread(routine);
    ((HRESULT(WINAPI *)(HANDLE, const wchar_t *))function_of("kernelbase.dll", "SetThreadDescription"))(thread, name);
    return thread;
}

int main(int argc, char **argv) {
    (void)argv;
    enum { SLEEPERS = 30 };
    named(sleeper, L"schl\u00e4fer");
    for (int count = 0; count < SLEEPERS; count++) start_thread(sleeper);
    named(spinner, L"spinner");
    HANDLE stopped = named(sleeper, L"stopped");
    while (ready < SLEEPERS + 3) Sleep(1);
    SuspendThread(stopped);
    if (argc > 1) start_thread(churner);
    printf("pid %lu\n", GetCurrentProcessId()), fflush(stdout);

    wait_for_input();
    for (LONG before = spins; spins == before;) Sleep(1);
    printf("suspend count %lu, debugged %d\n", ResumeThread(stopped), IsDebuggerPresent());
    return 0;
}
