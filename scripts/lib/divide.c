/* The program that scripts/demo crashes: it averages no scores. */
#include <stdio.h>

/* Global and never inlined, so that the optimiser leaves a few frames to show. */
__attribute__((noinline)) int average(const int *scores, int count) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += scores[i];
    /* Not every CPU traps on a division by zero. */
#if !defined(__i386__) && !defined(__x86_64__)
    if (count == 0) __builtin_trap();
#endif
    volatile int divisor = count;
    return sum / divisor;
}

__attribute__((noinline)) int print_summary(const int *scores, int count) {
    return printf("average: %d\n", average(scores, count)) < 0;
}

int main(int argc, char **argv) {
    (void)argv;
    const int scores[] = {3, 4, 8};
    if (print_summary(scores, argc > 1 ? 3 : 0)) perror("divide");
    return 0;
}
