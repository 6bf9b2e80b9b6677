/* Divides by zero, three conventional frames deep, and prints each one's frame pointer first.
   With an argument, a filter that was there before barewalk's has the last word. */
#include "common.h"

/* In Microsoft's x64 code, the frame pointer may point anywhere in the frame. */
#ifdef _MSC_VER
void *_AddressOfReturnAddress(void);
#define OWN_FRAME ((void **)_AddressOfReturnAddress() - 1)
#else
#define OWN_FRAME __builtin_frame_address(0)
#endif
#define SHOW_FRAME() (printf("%s %p\n", __func__, OWN_FRAME), fflush(stdout))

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
