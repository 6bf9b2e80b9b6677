/* What the Windows test programs share. */
#include <windows.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef WITH_BAREWALK
#include "barewalk.h"
#endif

/* A function that keeps its own frame and its own name. */
#define FRAME __attribute__((noipa, unused)) static

static volatile int zero, sink;

/* Takes no lock and next to no stack. */
FRAME void say(const char *text) {
    DWORD written;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, strlen(text), &written, NULL);
}

FRAME void require(int condition, const char *what) {
    if (condition) return;
    say("FAILED: "), say(what), say("\n");
    TerminateProcess(GetCurrentProcess(), 99);
}

FRAME void fault(void) { *(volatile int *)(size_t)(zero + 16) = 1; }

FRAME void install(void) {
#ifdef WITH_BAREWALK
    require(barewalk_install(NULL) == 0, "install");
#endif
}

FRAME HANDLE start_thread(LPTHREAD_START_ROUTINE routine) {
    HANDLE thread = CreateThread(NULL, 0, routine, NULL, 0, NULL);
    require(thread != NULL, "CreateThread");
    return thread;
}

typedef void (*Function)(void);

FRAME Function function_of(const char *library, const char *name) {
    Function function = (Function)GetProcAddress(LoadLibraryA(library), name);
    require(function != NULL, name);
    return function;
}

/* Waits for a line on standard input, or for its end. */
FRAME void wait_for_input(void) {
    char byte = 0;
    DWORD count;
    while (ReadFile(GetStdHandle(STD_INPUT_HANDLE), &byte, 1, &count, NULL) && count && byte != '\n') {}
}
