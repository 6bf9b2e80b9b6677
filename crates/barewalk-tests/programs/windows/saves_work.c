/* saves_work [filter]: leaves it to the system whether its __except block runs. It needs clang. */
#include <windows.h>

int *volatile nowhere;

__attribute__((noinline)) static void work(void) { *nowhere = 1; }

static LONG WINAPI passes(EXCEPTION_POINTERS *exception) { return (void)exception, EXCEPTION_CONTINUE_SEARCH; }

int main(int argc, char **argv) {
    (void)argv;
    SetUnhandledExceptionFilter(argc > 1 ? passes : NULL);
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    __try {
        work();
    } __except (UnhandledExceptionFilter((EXCEPTION_POINTERS *)__exception_info())) {
        return 42;
    }
    return 0;
}
