// `longjmp` out of recursion and callbacks, through frames with `alloca`, arrays of variable length and realignment.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OWN_FRAME __attribute__((noinline))

static jmp_buf *handler;
static volatile int sink, comparisons_left;

static OWN_FRAME void give_up(const char *format, ...) {
  char message[80];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  longjmp(*handler, (int)strlen(message));
}

static OWN_FRAME int checksum(const char *bytes, int size) {
  int sum = 0;
  while (size--) sum = sum * 31 + bytes[size];
  return sum;
}

// Each N has its own code, so each landing is an instruction that was not yet reached.
#define FAMILY(N)                                                          \
  static OWN_FRAME int compare_##N(const void *left, const void *right) {  \
    if (--comparisons_left == 0) give_up("%s %d %g", "sort", N, N / 3.0);  \
    return *(const int *)left - *(const int *)right;                       \
  }                                                                        \
  static OWN_FRAME int sort_##N(int count) {                               \
    int values[count];                                                     \
    for (int i = 0; i < count; i++) values[i] = (i * 7 + N) % count;       \
    comparisons_left = N % 3 ? 5 : -1;                                     \
    qsort(values, count, sizeof *values, compare_##N);                     \
    return values[1];                                                      \
  }                                                                        \
  static OWN_FRAME int aligned_##N(int count) {                            \
    _Alignas(32 << N % 3) char block[40 + 700 * N];                        \
    char *extra = N % 2 ? __builtin_alloca(count + 9) : block;             \
    snprintf(extra, 9, "%x", count);                                       \
    return sort_##N(count + checksum(extra, 1) % 3) + checksum(extra, 2);  \
  }                                                                        \
  static OWN_FRAME int descend_##N(int depth) {                            \
    int sum = 0;                                                           \
    for (int i = 0; i <= N % 3; i++) {                                     \
      int size = 16 + depth * 24 + i * N * 300;                            \
      sum += checksum(memset(__builtin_alloca(size), depth, size), 8);     \
    }                                                                      \
    sum += depth ? descend_##N(depth - 1) : aligned_##N(8 + N);            \
    if (N % 6 == 0 && depth == 1) give_up("depth %d", sum);                \
    return sum ^ sink;                                                     \
  }                                                                        \
  static OWN_FRAME void start_##N(void) { sink = descend_##N(1 + N % 4); } \
  static OWN_FRAME void protect_##N(void) {                                \
    jmp_buf here, *outer = handler;                                        \
    handler = &here;                                                       \
    if (!setjmp(here)) start_##N();                                        \
    else printf("%d: %ld\n", N, strtol("12", NULL, 8 + N));                \
    handler = outer;                                                       \
    if (N % 4 == 1) give_up("again %c", 'a' + N);                          \
  }                                                                        \
  static OWN_FRAME void run_##N(void) {                                    \
    jmp_buf here;                                                          \
    handler = &here;                                                       \
    if (!setjmp(here)) protect_##N();                                      \
    sink = checksum((const char *)here, N);                                \
  }

#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define RUN(N) run_##N();

EACH(FAMILY)

int main(void) {
  EACH(RUN)
  return 0;
}
