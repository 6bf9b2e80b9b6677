/* kill_half_way COMMAND PID
   Starts COMMAND, and kills it as soon as it is seen to hold the process PID. */
#include "common.h"

int main(int argc, char **argv) {
    require(argc == 3, "arguments");
    HANDLE target = OpenProcess(PROCESS_QUERY_INFORMATION, FALSE, atoi(argv[2]));
    for (int attempt = 0; attempt < 100; attempt++) {
        STARTUPINFOA start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
        PROCESS_INFORMATION child;
        BOOL held = FALSE;
        require(CreateProcessA(NULL, argv[1], NULL, NULL, FALSE, 0, NULL, NULL, &start, &child), "CreateProcess");
        while (!held && WaitForSingleObject(child.hProcess, 0) == WAIT_TIMEOUT) CheckRemoteDebuggerPresent(target, &held);
        TerminateProcess(child.hProcess, 1);
        WaitForSingleObject(child.hProcess, INFINITE);
        if (held) return 0;
    }
    return 1;
}
