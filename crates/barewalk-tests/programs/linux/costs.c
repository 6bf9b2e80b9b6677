/* Prints the microseconds and resident kilobytes that installing takes, then the microseconds
 * from a fault under 64 different frames to the end of its report. */
#include "common.h"
#include <time.h>

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec % 1000 * 1000000 + now.tv_nsec / 1000;
}

static long resident_kilobytes(void) {
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    MUST(fscanf(statm, "%*d %ld", &pages) == 1 && fclose(statm) == 0);
    return pages * getpagesize() / 1024;
}

static volatile long start;

#define CALL(name, callee) FRAME void name(void) { callee(); }
#define FOUR(name, callee) CALL(name##a, callee) CALL(name##b, name##a) CALL(name##c, name##b) CALL(name, name##c)
#define SIXTEEN(name, callee) FOUR(name##A, callee) FOUR(name##B, name##A) FOUR(name##C, name##B) FOUR(name, name##C)
SIXTEEN(first, crash) SIXTEEN(second, first) SIXTEEN(third, second) SIXTEEN(fourth, third)

static void reports(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
#ifdef WITH_BAREWALK
    barewalk_report(info, context);
#endif
    printf("%ld\n", microseconds() - start);
    exit(0);
}

int main(void) {
    resident_kilobytes();
    long resident = resident_kilobytes();
    start = microseconds();
#ifdef WITH_BAREWALK
    MUST(barewalk_install(NULL) == 0);
#endif
    long took = microseconds() - start;
    printf("%ld %ld ", took, resident_kilobytes() - resident);
    handle(SIGSEGV, reports, 0);
    start = microseconds();
    fourth();
    return 1;
}
