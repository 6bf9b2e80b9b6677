/* Prints the offset of a return address in `caller`, from the load base. */
#include <stdio.h>

#ifdef _WIN32
extern char __ImageBase;
#define BASE (&__ImageBase)
#else
extern char __ehdr_start;
#define BASE (&__ehdr_start)
#endif

__attribute__((noipa)) static void callee(void) {
    printf("offset %x\n", (unsigned)((char *)__builtin_return_address(0) - BASE));
}

__attribute__((noipa)) static void caller(void) { callee(); }

int main(void) {
    caller();
    return 3;
}
