/* launch [--no-stderr] PROGRAM [ARG...]
   Prints the program's whole exit code, of which Wine would hand the host only one byte. */
#include "common.h"

/* What follows the first argument of a command line. */
static wchar_t *rest(wchar_t *line) {
    for (int quoted = 0; *line && (quoted || *line != L' '); line++) quoted ^= *line == L'"';
    return line + wcsspn(line, L" ");
}

int main(int argc, char **argv) {
    wchar_t *line = rest(GetCommandLineW());
    STARTUPINFOW start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
    start.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    start.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    DWORD flags = 0, code;
    if (argc > 1 && !strcmp(argv[1], "--no-stderr")) {
        line = rest(line);
        flags = DETACHED_PROCESS;
        SetEnvironmentVariableA("LOCALAPPDATA", getenv("LAUNCH_LOCALAPPDATA"));
    } else {
        start.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    }
    PROCESS_INFORMATION child;
    require(CreateProcessW(NULL, line, NULL, NULL, TRUE, flags, NULL, NULL, &start, &child), "CreateProcess");
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    printf("exit code %08lx\n", code);
    return 0;
}
