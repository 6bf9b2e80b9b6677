/* Linked into a program, or loaded with one that cannot be linked anew, this installs barewalk. */
#include <barewalk.h>
#include <stdlib.h>

__attribute__((constructor)) static void install(void) {
  if (barewalk_install(NULL) != 0) abort();
}
