/* Programs for `barewalk run` that do not crash. */
#include "common.h"

#include <shellapi.h>

FRAME BOOL WINAPI on_interrupt(DWORD event) { return sink = 1 + event, TRUE; }

FRAME HANDLE start(char *line, DWORD flags) {
    STARTUPINFOA start = {.cb = sizeof start};
    PROCESS_INFORMATION child;
    require(CreateProcessA(NULL, line, NULL, NULL, TRUE, flags, NULL, NULL, &start, &child), "CreateProcess");
    return child.hProcess;
}

FRAME BOOL may_debug(HANDLE token) {
    PRIVILEGE_SET wanted = {.PrivilegeCount = 1};
    BOOL is_enabled = FALSE;
    LookupPrivilegeValueA(NULL, "SeDebugPrivilege", &wanted.Privilege[0].Luid);
    require(PrivilegeCheck(token, &wanted, &is_enabled), "PrivilegeCheck");
    return is_enabled;
}

int main(int argc, char **argv) {
    require(argc > 1, "a case");
    if (!strcmp(argv[1], "echo")) {
        wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &argc);
        for (int index = 2; index < argc; index++) {
            char text[256];
            WideCharToMultiByte(CP_UTF8, 0, wide[index], -1, text, sizeof text, NULL, NULL);
            printf("[%s]", text);
        }
        for (int byte; (byte = getchar()) != EOF;) putchar(byte);
        fputs("to stderr", stderr);
        return 0x12345678;
    }
    if (!strcmp(argv[1], "interrupt")) {
        SetConsoleCtrlHandler(NULL, FALSE);
        SetConsoleCtrlHandler(on_interrupt, TRUE);
        require(GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0), "GenerateConsoleCtrlEvent");
        while (!sink) Sleep(1);
        /* Time for a barewalk that does not ignore it to die. */
        Sleep(300);
        return 5;
    }
    if (!strcmp(argv[1], "console")) {
        DWORD code;
        HANDLE child = start(argv[2], CREATE_NO_WINDOW);
        WaitForSingleObject(child, INFINITE);
        GetExitCodeProcess(child, &code);
        return code;
    }
    if (!strcmp(argv[1], "privilege")) {
        HANDLE child = start(argv[2], 0), own, childs;
        require(OpenProcessToken(child, TOKEN_QUERY, &childs) && OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &own), "tokens");
        WaitForSingleObject(child, INFINITE);
        printf("own %d, child's %d", may_debug(own), may_debug(childs));
    }
    if (!strcmp(argv[1], "parent")) WaitForSingleObject(start(argv[2], 0), argc > 3 ? INFINITE : 200);
    if (!strcmp(argv[1], "daemon")) {
        while (IsDebuggerPresent()) Sleep(10);
        /* This had a breakpoint. */
        SetUnhandledExceptionFilter(NULL);
        fclose(fopen(argv[2], "w"));
    }
    return 0;
}
