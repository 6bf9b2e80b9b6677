/* Divides by zero, three conventional frames deep, and prints each one's frame pointer first.
   With an argument, a filter that was there before barewalk's has the last word. */
#include "common.h"

#define SHOW_FRAME() (printf("%s %p\n", __func__, __builtin_frame_address(0)), fflush(stdout))

FRAME int divide(int by) { return SHOW_FRAME(), sink / by; }
FRAME int middle(void) { return SHOW_FRAME(), divide(zero) + 1; }
FRAME int outer(void) { return SHOW_FRAME(), middle() + 1; }

FRAME LONG WINAPI earlier_filter(EXCEPTION_POINTERS *exception) {
    fprintf(stderr, "earlier filter: %lx\n", exception->ExceptionRecord->ExceptionCode);
    fflush(stderr);
    return EXCEPTION_EXECUTE_HANDLER;
}

int main(int argc, char **argv) {
    (void)argv;
    SetUnhandledExceptionFilter(argc > 1 ? earlier_filter : NULL);
    install();
    return outer() + 1;
}
