/* kill_half_way COMMAND PID
   Starts COMMAND, and kills it as soon as it is seen to hold the process PID. */
#include "common.h"

#include <winternl.h>

int main(int argc, char **argv) {
    require(argc == 3, "arguments");
    HANDLE target = OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ, FALSE, atoi(argv[2]));
    PROCESS_BASIC_INFORMATION basics;
    require(!NtQueryInformationProcess(target, ProcessBasicInformation, &basics, sizeof basics, NULL), "the PEB");
    for (int attempt = 0; attempt < 20; attempt++) {
        STARTUPINFOA start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
        PROCESS_INFORMATION child;
        BYTE held = 0;
        require(CreateProcessA(NULL, argv[1], NULL, NULL, FALSE, 0, NULL, NULL, &start, &child), "CreateProcess");
        while (!held && WaitForSingleObject(child.hProcess, 0) == WAIT_TIMEOUT)
            ReadProcessMemory(target, &basics.PebBaseAddress->BeingDebugged, &held, 1, NULL);
        TerminateProcess(child.hProcess, 1);
        WaitForSingleObject(child.hProcess, INFINITE);
        if (held) return 0;
    }
    return 1;
}
