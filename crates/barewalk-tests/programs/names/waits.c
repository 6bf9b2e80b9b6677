/* Waits until its input ends. */
#include <stdio.h>

int main(void) {
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
