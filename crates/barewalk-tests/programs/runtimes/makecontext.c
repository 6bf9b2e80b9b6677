/* Crashes in a fiber. Arguments: where its stack lies, and whether it has a successor. */
#include "fiber.h"
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

static char static_stack[STACK_BYTES];

FUNCTION void begin(void) { outer(); }

int main(int count, char **arguments) {
  char local_stack[STACK_BYTES];
  ucontext_t fiber, successor;
  if (count != 3 || getcontext(&fiber) != 0) return 99;
  fiber.uc_stack.ss_sp = strcmp(arguments[1], "static") == 0 ? static_stack
                         : strcmp(arguments[1], "heap") == 0 ? malloc(STACK_BYTES)
                                                             : local_stack;
  fiber.uc_stack.ss_size = STACK_BYTES;
  fiber.uc_link = strcmp(arguments[2], "linked") == 0 ? &successor : NULL;
  makecontext(&fiber, begin, 0);
  return swapcontext(&successor, &fiber);
}
