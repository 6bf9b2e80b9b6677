/* Says whether the CPU signs pointers, prints a capture's callers, and crashes. */
#include "common.h"

FRAME void inner(void) {
    void *pcs[16];
    int is_signed = 0;
    /* A signature has few bits, which may all be zero by chance. */
    for (unsigned long plain = 0x1000; plain < 0x1100; plain += 4) {
        register unsigned long link __asm__("x30") = plain;
        __asm__("hint 25 /* paciasp */" : "+r"(link));
        is_signed |= link != plain;
    }
    dprintf(1, is_signed ? "signed" : "plain");
    for (size_t index = 1, count = barewalk_capture(pcs, 16); index < count; index++) dprintf(1, " %p", pcs[index]);
    say("\n");
    crash();
}

FRAME void outer(void) { inner(); }

int main(void) {
    MUST(barewalk_install(NULL) == 0);
    outer();
    return 0;
}
