// Has two bugs. Arguments: the version, and "null", "again" or "assert".
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_BAREWALK
#include <barewalk.h>
#endif

#define KEPT __attribute__((noinline))

int *volatile price;
volatile int total;

KEPT void add_item(void) { total += *price; }
KEPT void scan(void) { add_item(), total++; }
KEPT void rescan(void) { add_item(), total--; }
KEPT void pay(void) { assert(total > 0); }

int main(int count, char **words) {
#ifdef WITH_BAREWALK
  barewalk_options options = BAREWALK_OPTIONS_INIT;
  options.version = words[1];
  options.flags = BAREWALK_MINIDUMP;
  barewalk_install(&options);
  barewalk_set_note("shop name", "acme\nltd");
  barewalk_set_note("home", getenv("HOME"));
  barewalk_add_breadcrumb("till", "opened");
  barewalk_attach_file("till.log");
#endif
  if (!strcmp(words[2], "null")) scan();
  if (!strcmp(words[2], "again")) rescan();
  if (!strcmp(words[2], "assert")) pay();
  return count + total;
}
