// desktop CASE: what Windows programs do that others do not.
#include "common.h"

#include <assert.h>
#include <signal.h>
#include <stdexcept>

extern "C" int late(void);

namespace app {
struct Full : std::runtime_error {
    Full() : runtime_error("disk is full") {}
};
}

FRAME void throws() { throw app::Full(); }
FRAME void promises() noexcept { throws(); }
FRAME void CALLBACK completed(ULONG_PTR) { fault(); }

FRAME LRESULT CALLBACK procedure(HWND window, UINT message, WPARAM first, LPARAM second) {
    if (message == WM_CREATE) abort();
    return DefWindowProcA(window, message, first, second);
}

FRAME void opens_window() {
    WNDCLASSA kind = {};
    kind.lpfnWndProc = procedure, kind.lpszClassName = "kind";
    RegisterClassA(&kind);
    sink = !CreateWindowA("kind", "", 0, 0, 0, 0, 0, HWND_MESSAGE, NULL, NULL, NULL);
}

// One of them gets the number that standard error had.
FRAME void opens_documents() {
    for (char name[] = "a.txt"; name[0] <= 'p'; name[0]++) sink = !fopen(name, "w");
    fault();
}

int main(int, char **argv) {
    auto is = [&](const char *name) { return !strcmp(argv[1], name); };
    if (getenv("SPARE")) SetEnvironmentVariableA("LOCALAPPDATA", getenv("SPARE"));
    if (is("frees-console")) FreeConsole(), AllocConsole();
    install();
    if (is("borrows-console")) FreeConsole(), AllocConsole();
    if (is("frees-console") || is("borrows-console")) FreeConsole(), opens_documents();
    if (is("closes-stderr")) CloseHandle(GetStdHandle(STD_ERROR_HANDLE)), opens_documents();
#ifdef WITH_BAREWALK
    if (is("asks-without-stderr")) CloseHandle(GetStdHandle(STD_ERROR_HANDLE)), sink = barewalk_report_now(NULL);
#endif
    if (is("reopens-stderr")) freopen("log", "w", stderr), install(), opens_documents();
    if (is("sets-stderr"))
        SetStdHandle(STD_ERROR_HANDLE, CreateFileA("log", GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL)), opens_documents();
    if (is("throws")) throws();
    if (is("promises")) promises();
    if (is("asserts")) assert(zero > 0);
    if (is("raises")) raise(SIGSEGV);
    if (is("delay-loads")) sink = late();
    if (is("apc")) QueueUserAPC(completed, GetCurrentThread(), 0), sink = SleepEx(100, TRUE);
    if (is("window")) opens_window();
    if (is("parameters")) {
        const ULONG_PTR values[] = {1, 0x8007000e, 3};
        RaiseException(0xe0001234, EXCEPTION_NONCONTINUABLE, 3, values);
    }
    if (is("calls-unloaded")) {
        HMODULE library = LoadLibraryA(argv[2]);
        Function gone = (Function)GetProcAddress(library, "leave");
        FreeLibrary(library), gone();
    }
    if (is("line")) say(GetCommandLineA());
    return sink;
}
