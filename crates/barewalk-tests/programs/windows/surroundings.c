/* Prints what a program inherits, and what a crash reporter might have changed.
   `surroundings parent LINE` starts LINE in unusual surroundings. */
#include "common.h"

#include <signal.h>

static int parent(char *line) {
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    char number[24];
    sprintf(number, "%u", (unsigned)(size_t)CreateEventA(&inherited, TRUE, TRUE, NULL));
    SetEnvironmentVariableA("EVENT", number);
    SetErrorMode(SEM_NOOPENFILEERRORBOX);
    STARTUPINFOA start = {.cb = sizeof start};
    PROCESS_INFORMATION child;
    require(CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, "C:\\windows", &start, &child), "CreateProcess");
    return WaitForSingleObject(child.hProcess, INFINITE);
}

static DWORD WINAPI answer(void *unused) { return (void)unused, 42; }

int main(int argc, char **argv) {
    if (argc > 2 && !strcmp(argv[1], "parent")) return parent(argv[2]);
    install();
    char text[MAX_PATH];
    GetCurrentDirectoryA(sizeof text, text);
    printf("folder %s\nerror mode %u\n", text, GetErrorMode());
    printf("priority %lu %d\n", GetPriorityClass(GetCurrentProcess()), GetThreadPriority(GetCurrentThread()));
    for (DWORD stream = STD_ERROR_HANDLE; stream <= STD_INPUT_HANDLE; stream++)
        printf("stream of type %lu\n", GetFileType(GetStdHandle(stream)));
    printf("inherited event %lu\n", WaitForSingleObject((HANDLE)(size_t)atoi(getenv("EVENT")), 0));
    for (char *entry = GetEnvironmentStringsA(); *entry; entry += strlen(entry) + 1) printf("variable %s\n", entry);
    for (int index = 1; index < argc; index++) printf("argument [%s]\n", argv[index]);
    printf("handler of SIGSEGV %d\n", signal(SIGSEGV, SIG_DFL) != SIG_DFL);
    HANDLE thread = start_thread(answer);
    DWORD code;
    WaitForSingleObject(thread, INFINITE);
    GetExitCodeThread(thread, &code);
    SetLastError(1234);
    BOOL is_bad = IsBadReadPtr((void *)16, 1);
    printf("thread %lu, caught fault %d, last error %lu\n", code, is_bad, GetLastError());
    return 0;
}
