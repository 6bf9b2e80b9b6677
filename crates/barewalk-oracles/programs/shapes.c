// Every shape of frame that a C compiler makes, and some of the C library.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mark.h"

#ifdef __i386__
#define FIRST __attribute__((stdcall))
#define SECOND __attribute__((fastcall))
#define THIRD __attribute__((thiscall))
#define FOURTH __attribute__((regparm(3)))
#else
#define FIRST __attribute__((ms_abi))
#define SECOND __attribute__((sysv_abi))
#define THIRD
#define FOURTH
#endif

static volatile int sink;
static NOINLINE int leaf(int value) { return sink += value; }
static NOINLINE int touch(volatile char *bytes) { return leaf(bytes[0] = 1); }

static NOINLINE FIRST int first(int a, int b, int c, double d) { return leaf(a) + leaf(b + c) + (int)d; }
static NOINLINE SECOND int second(int a, int b, int c, long long d) { return first(a, b, c, d) + 1; }
static NOINLINE THIRD int third(void *self, int a) { return second(!self, a, 2, 3) + leaf(a); }
static NOINLINE FOURTH int fourth(int a, int b, int c, int d) { return third(0, a + b) * c + d; }

// The caller cannot know what these pop.
static FIRST int (*volatile first_pointer)(int, int, int, double) = first;
static SECOND int (*volatile second_pointer)(int, int, int, long long) = second;
static THIRD int (*volatile third_pointer)(void *, int) = third;
static int (*volatile leaf_pointer)(int) = leaf;

static NOINLINE int through_pointers(int n) {
  int sum = first_pointer(n, leaf_pointer(n), 3, 4.5);
  sum += leaf_pointer(second_pointer(sum, n, 1, 2));
  return sum + third_pointer(&sum, fourth(n, sum, 1, 2));
}

struct wide { int parts[6]; };
static NOINLINE struct wide widen(int n) { return (struct wide){{n, leaf(n), 3}}; }
static struct wide (*volatile widen_pointer)(int) = widen;
static NOINLINE int narrow(struct wide value) { return leaf(value.parts[1]); }
static NOINLINE int structures(int n) { return narrow(widen(n)) + narrow(widen_pointer(n)); }

static NOINLINE int dynamic_frame(int n) {
  int sum = 0;
  for (int round = 1; round < 3; round++) {
    char bytes[n * round + 1];
    sum += touch(bytes);
  }
  return sum + (n > 1 ? touch(__builtin_alloca(n * 1500)) : 0);
}

static NOINLINE int realigned(int n) {
  _Alignas(64) char bytes[64];
  return touch(bytes) + leaf(n);
}

static NOINLINE int realigned_and_dynamic(int n, ...) {
  _Alignas(32) char bytes[32];
  va_list rest;
  va_start(rest, n);
  int sum = touch(bytes) + touch(__builtin_alloca(va_arg(rest, int)));
  va_end(rest);
  return sum + n;
}

static NOINLINE int probed(int n) {
  char pages[40000];
  return touch(pages) + n;
}

static NOINLINE int shrink_wrapped(int n) {
  if (n < 2) return n;
  return shrink_wrapped(n - 1) * leaf(n) + shrink_wrapped(n - 2);
}

static NOINLINE __attribute__((cold)) int rarely(int n) { return leaf(-n) + 1; }
static NOINLINE int hot_and_cold(int n) {
  int kept = leaf(n);
  if (n == 2) kept += rarely(kept) * rarely(n);
  return kept + leaf(kept);
}

static NOINLINE int table(int n) {
  switch (n) {
    case 0: return dynamic_frame(3) + 1;
    case 1: return realigned(n);
    case 2: return hot_and_cold(n) + 2;
    case 3: return probed(n) + 3;
    case 4: return leaf_pointer(n);
    case 5: return structures(n) + 5;
    case 6: return realigned_and_dynamic(n, 24) + 6;
    case 7: return shrink_wrapped(n - 4) + 7;
    default: return through_pointers(n);
  }
}

static NOINLINE int interpret(const unsigned char *code) {
  static const void *const steps[] = {&&add, &&call, &&stop};
  int sum = 0;
  goto *steps[*code++];
add:
  sum += *code++;
  goto *steps[*code++];
call:
  sum += table(*code++);
  goto *steps[*code++];
stop:
  return sum;
}

static jmp_buf escape;
static NOINLINE _Noreturn void leave(int n) { longjmp(escape, leaf(n) | 1); }
static NOINLINE _Noreturn void never_returns(int n) {
  for (char bytes[8];; n--)
    if (touch(bytes), n == 0) leave(n);
}
static NOINLINE int escapes(void) {
  if (setjmp(escape)) return leaf(1);
  never_returns(2);
}

static int compare(const void *a, const void *b) { return leaf(0), *(const int *)a - *(const int *)b; }
static NOINLINE int library(int n) {
  int numbers[] = {3, n, 1};
  qsort(numbers, 3, sizeof *numbers, compare);
  char *text = malloc(64);
  snprintf(text, 64, "%d %s %x", numbers[0], "and", n);
  n = strtol(text, 0, 10) + strlen(text);
  free(text);
  return n;
}

static NOINLINE int everything(void) {
  static const unsigned char code[] = {0, 5, 1, 0, 1, 1, 1, 2, 1, 3, 1, 4, 1, 5, 1, 6, 1, 7, 1, 8, 2};
  const unsigned char *volatile unknown = code;
  return interpret(unknown) + escapes() + library(sink);
}
static int (*volatile everything_pointer)(void) = everything;

int main(void) {
  mark();
  everything_pointer();
  mark();
}
