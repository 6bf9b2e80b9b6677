/* damaged MODE BYTES: overwrites a part of its own stack, as common bugs do, and then faults. */
#include "common.h"

#include <alloca.h>

#ifndef NOPS
#define NOPS 0
#endif

static int *volatile nowhere;
static void *in_recursion;

/* Leaves a chain of dead frame records below its caller's frame. */
FUNCTION static int recurse(int depth) {
  in_recursion = __builtin_return_address(0);
  return depth ? recurse(depth - 1) + 1 : 0;
}

/* As a string that is one byte too long, whose last byte lands on the saved frame pointer. */
FUNCTION static int off_by_one(void) {
  void ***record = __builtin_frame_address(0);
  /* That is 0 on x86-64. On i386 a frame record lies 8 bytes off the alignment. */
  *(char *)record = (unsigned long)record % 16;
  if (record[0][1] == in_recursion) say("at a dead record");
  return *nowhere;
}

/* The damaged frame pointer is its own, and now points into the buffer that the dead records fill. */
FUNCTION static int with_buffer(void) {
  char unused[200];
  __asm__ volatile("" : : "r"(unused));
  return off_by_one() + 1;
}

FUNCTION static int after_recursion(void) {
  recurse(24);
  return with_buffer() + 1;
}

static void nothing(void) {}
static void (*volatile hook)(void) = nothing;

/* Leaves return addresses behind, one of them after an indirect call. */
FUNCTION static void earlier(void) {
  hook();
  STAY();
}

/* Its last argument is pushed, and the block that pushes it could pass for a function's start. */
FUNCTION static void fill(char *buffer, long length, long c, long d, long e, long f, long g) {
  memset(buffer, 'A', length);
  *nowhere = c + d + e + f + g;
}

FUNCTION static int overflowed(long length) {
  char buffer[64];
  earlier();
  /* Moves that block, since an aligned one looks more like a function. */
  __asm__ volatile(".rept %c0; nop; .endr" : : "i"(NOPS));
  fill(buffer, length, 1, 2, 3, 4, 5);
  return buffer[1];
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  long bytes = atol(argv[2]);
  if (!strcmp(argv[1], "overflow")) return overflowed(bytes) + 1;
  /* Puts the frames so far above a multiple of 256, wherever the stack is. */
  char *top = __builtin_frame_address(0);
  __asm__ volatile("" : : "r"(alloca(((unsigned long)top - bytes) % 256)));
  return after_recursion() + 1;
}
